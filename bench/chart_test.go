package bench

import (
	"bytes"
	"encoding/xml"
	"slices"
	"testing"
)

func TestChartScalesBarsAndKeepsNamesAsText(t *testing.T) {
	const hostile = `<b a="&">`
	report := Report{Results: []Result{{
		Workload: Workload{Name: "confirm"},
		Outcomes: []Outcome{{Broker: "first", Median: Figures{Rate: 4000}}, {Broker: hostile, Median: Figures{Rate: 1000}}},
	}}}
	var image bytes.Buffer
	if err := report.WriteChart(&image); err != nil {
		t.Fatal(err)
	}
	var chart struct {
		Bars []struct {
			Texts []string `xml:"text"`
			Rect  struct {
				Width int `xml:"width,attr"`
			} `xml:"rect"`
		} `xml:"g"`
	}
	if err := xml.Unmarshal(image.Bytes(), &chart); err != nil {
		t.Fatal(err)
	}
	if len(chart.Bars) != 2 || chart.Bars[0].Rect.Width != 4*chart.Bars[1].Rect.Width || !slices.Equal(chart.Bars[1].Texts, []string{hostile, "1,000/s"}) {
		t.Errorf("got %+v", chart.Bars)
	}
}
