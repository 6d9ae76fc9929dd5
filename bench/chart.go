package bench

import (
	"cmp"
	"fmt"
	"html/template"
	"io"

	"github.com/dustin/go-humanize"
)

// The chart's geometry, in pixels.
const (
	chartBarWidth   = 420
	chartRowHeight  = 17
	chartGroupSpace = 12
	chartTop        = 40
)

var chartColours = []string{"#0f766e", "#94a3b8", "#64748b", "#b4a58c", "#a78bba"}

var chartTemplate = template.Must(template.New("").Parse(
	`<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{{.Height}}" font-family="sans-serif" font-size="12" fill="#1e293b">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="22" font-size="13">Each workload has its own scale. Longer is better, except for latency.</text>
{{range .Bars}}<g transform="translate(0 {{.Y}})">{{with .Workload}}<text x="12" y="11" font-weight="bold">{{.}}</text>{{end -}}
<text x="232" y="11" text-anchor="end">{{.Broker}}</text><rect x="240" width="{{.Width}}" height="14" fill="{{.Colour}}"/>{{"" -}}
<text x="246" dx="{{.Width}}" y="11">{{.Label}}</text></g>
{{end}}</svg>
`))

type chartBar struct {
	Workload, Broker, Label, Colour string
	Y, Width                        int
}

// WriteChart draws the medians as an SVG image.
func (r *Report) WriteChart(w io.Writer) error {
	var bars []chartBar
	y := chartTop
	for _, result := range r.Results {
		value, unit := func(o Outcome) float64 { return o.Median.Rate }, "/s"
		if result.Workload.Rate > 0 {
			value, unit = func(o Outcome) float64 { return o.Median.P99 }, " µs at p99"
		}
		var largest float64
		for _, o := range result.Outcomes {
			largest = max(largest, value(o))
		}
		for i, o := range result.Outcomes {
			bar := chartBar{
				Broker: o.Broker, Label: fmt.Sprint(humanize.Comma(int64(value(o)+0.5)), unit), Colour: chartColours[i%len(chartColours)],
				Y: y, Width: max(1, int(chartBarWidth*value(o)/cmp.Or(largest, 1))),
			}
			if i == 0 {
				bar.Workload = result.Workload.Name
			}
			bars, y = append(bars, bar), y+chartRowHeight
		}
		y += chartGroupSpace
	}
	return chartTemplate.Execute(w, struct {
		Height int
		Bars   []chartBar
	}{y, bars})
}
