// Time charts of the samples that the API keeps beside each figure, drawn by uPlot.
import { bytes, compact, count, rate, valueAt } from '../format.js';
import uPlot from '../lib/uplot/uplot.js';
import { html, useLayoutEffect, useRef, useState } from '../preact.js';
import { hrefWith, route } from '../route.js';
import { theme } from '../theme.js';

const height = 160;
const ranges = [
  { name: '1m', seconds: 60, step: 5 },
  { name: '10m', seconds: 600, step: 5 },
  { name: '1h', seconds: 3600, step: 30 },
];
const chosenRange = () => ranges.find((range) => range.name === route.get().query.range) ?? ranges[0];

// historyQuery asks for samples over the chosen range, of the kinds named ("lengths", "msg_rates", …).
export function historyQuery(...kinds) {
  const { seconds, step } = chosenRange();
  const age = seconds + 2 * step; // a slope needs a sample from before the chart's edge
  return Object.fromEntries(kinds.flatMap((kind) => [[`${kind}_age`, age], [`${kind}_incr`, step]]));
}

// The broker remembers an hour of its totals, and ten minutes of anything else.
export const RangePicker = ({ totals }) => html`<nav class="segments" aria-label="Time range of the charts">
  ${ranges.slice(0, totals ? 3 : 2).map(({ name }) => html`<a href=${hrefWith({ range: name })} aria-current=${name === chosenRange().name}>${name}</a>`)}
</nav>`;

// points gives [[seconds], [values]], oldest first. A counter's samples are totals, so its rate is their slope.
function points(source, field, isCounter) {
  let samples = (valueAt(source, `${field}_details.samples`) ?? []).toSorted((a, b) => a.timestamp - b.timestamp);
  if (isCounter) {
    samples = samples.slice(1).map(({ sample, timestamp }, i) => ({
      timestamp,
      sample: (Math.max(0, sample - samples[i].sample) * 1000) / (timestamp - samples[i].timestamp),
    }));
  }
  return [samples.map(({ timestamp }) => timestamp / 1000), samples.map(({ sample }) => sample)];
}

// plotOptions takes its colours from the legend and the frame, so that the style sheet alone defines them.
function plotOptions(figure, axisFormat, onHover) {
  const { color, borderColor, fontFamily } = getComputedStyle(figure);
  const axis = { stroke: color, font: `11px ${fontFamily}`, ticks: { show: false } };
  const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString('sv').slice(0, chosenRange() === ranges[0] ? 8 : 5);
  const wholeSteps = Array.from({ length: 48 }, (_, i) => (axisFormat === bytes ? 2 ** i : [1, 2, 5][i % 3] * 10 ** Math.floor(i / 3)));
  return {
    width: figure.querySelector('.plot').clientWidth,
    height,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    hooks: { setCursor: [(plot) => onHover(plot.cursor.idx)] },
    scales: {
      x: {
        range(_plot, _oldest, newest) {
          const end = newest ?? Date.now() / 1000;
          return [end - chosenRange().seconds, end];
        },
      },
      y: { range: (_plot, _least, most) => [0, Math.max(most * 1.1, 1)] },
    },
    axes: [
      { ...axis, size: 26, space: 75, grid: { show: false }, values: (_, ticks) => ticks.map(clock) },
      { ...axis, size: 58, incrs: [0.25, 0.5, ...wholeSteps], grid: { stroke: borderColor, width: 1 }, values: (_, ticks) => ticks.map(axisFormat) },
    ],
    series: [
      {},
      ...[...figure.querySelectorAll('.swatch')].map((swatch, i) => {
        const stroke = getComputedStyle(swatch).backgroundColor;
        // The third line is dashed because acks often run exactly over deliveries.
        const look = [{ fill: stroke.replace(')', ', 0.08)') }, {}, { dash: [5, 5] }][i];
        return { stroke, width: 1.75, points: { show: false }, ...look };
      }),
    ],
  };
}

// Chart draws fields of an API object. "series" maps each line's label to its field.
export function Chart({ title, source, series, counters = false, format = count, axisFormat = compact, note }) {
  const figure = useRef();
  const plot = useRef();
  const [hovered, setHovered] = useState(null);
  const themeName = theme.use();
  const fields = Object.values(series);
  const data = uPlot.join(fields.map((field) => points(source, field, counters)));

  useLayoutEffect(() => {
    const frame = figure.current.querySelector('.plot');
    plot.current = new uPlot(plotOptions(figure.current, axisFormat, setHovered), data, frame);
    const resizing = new ResizeObserver(() => plot.current.setSize({ width: frame.clientWidth, height }));
    resizing.observe(frame);
    return () => {
      resizing.disconnect();
      plot.current.destroy();
    };
  }, [themeName, fields.join()]);
  useLayoutEffect(() => plot.current.setData(data), [source]);

  const latest = (field) => valueAt(source, counters ? `${field}_details.rate` : field) ?? 0;
  return html`<figure class="card chart" ref=${figure}>
    <figcaption>
      <h2>${title}</h2>${note && html`<span>${note}</span>`}
      <ul>
        ${Object.entries(series).map(([label, field], i) => html`<li>
          <span class="swatch"></span>${label} <strong>${format(hovered == null ? latest(field) : data[i + 1][hovered])}</strong>
        </li>`)}
      </ul>
    </figcaption>
    <div class="plot" aria-hidden="true"></div>
  </figure>`;
}

export const RatesChart = ({ title = 'Message rates', source, series = { Publish: 'publish', Deliver: 'deliver_get', Ack: 'ack' } }) =>
  html`<${Chart} title=${title} source=${source.message_stats} series=${series} format=${rate} counters />`;

export const BacklogChart = ({ source }) =>
  html`<${Chart} title="Backlog" source=${source} series=${{ Ready: 'messages_ready', Unacked: 'messages_unacknowledged' }} />`;
