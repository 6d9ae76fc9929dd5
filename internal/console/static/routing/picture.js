// Draws a graph from left to right, laid out by dagre.
import { Graph, layout } from '../lib/dagre/dagre.js';
import { html, useMemo } from '../preact.js';

const nodeSize = { width: 176, height: 42 };
const maxLabelWidth = 130;
const titleFont = '600 13px system-ui';
const smallFont = '11px system-ui';

const ruler = new OffscreenCanvas(0, 0).getContext('2d');
const widthOf = (text, font) => Object.assign(ruler, { font }).measureText(text).width;

// fit shortens text in the middle, as generated names tend to differ at their ends.
function fit(text, font, width) {
  const letters = [...text];
  for (let kept = Math.min(letters.length >> 1, 24); kept > 0 && widthOf(text, font) > width; kept--) {
    text = [...letters.slice(0, kept), '…', ...letters.slice(-kept)].join('');
  }
  return text;
}

const labelOf = (edge) => [...edge.labels].join(', ');

function arrange({ nodes, edges }) {
  const graph = new Graph({ multigraph: true }).setGraph({ rankdir: 'LR', nodesep: 10, edgesep: 10, ranksep: 44, marginx: 16, marginy: 16 });
  nodes.forEach((node) => graph.setNode(node.id, { ...nodeSize }));
  for (const edge of edges) {
    const width = Math.min(widthOf(labelOf(edge), smallFont), maxLabelWidth);
    graph.setEdge(edge.from, edge.to, { width, height: 14, labelpos: 'c' }, edge.id);
  }
  layout(graph);
  return graph;
}

// curve runs from one node's side to the other's, level at each bend that the layout chose.
function curve(from, bends, to) {
  const side = (node, toward) => ({ x: node.x + (Math.sign(toward.x - node.x) * nodeSize.width) / 2, y: node.y });
  const points = [side(from, bends[0]), ...bends, side(to, bends.at(-1))];
  return points.map(({ x, y }, i) => {
    if (i === 0) return `M${x},${y}`;
    const middle = (x + points[i - 1].x) / 2;
    return `C${middle},${points[i - 1].y} ${middle},${y} ${x},${y}`;
  }).join('');
}

function Edge({ edge, placed }) {
  const { points, x, y, width } = placed.edge(edge.from, edge.to, edge.id);
  const [from, to] = [placed.node(edge.from), placed.node(edge.to)];
  const heading = Math.sign(to.x - from.x);
  // The line runs level under its label.
  const bends = points.slice(1, -1).flatMap((bend) =>
    width && bend.x === x ? [-1, 1].map((end) => ({ x: x + (end * heading * width) / 2, y })) : [bend]);
  return html`<g class="edge ${edge.kind}">
    <path d=${curve(from, bends, to)} marker-end="url(#arrow)" />
    ${width > 0 && html`<text x=${x} y=${y - 4}><title>${labelOf(edge)}</title>${fit(labelOf(edge), smallFont, maxLabelWidth)}</text>`}
  </g>`;
}

function Node({ node, at, reached }) {
  const { width, height } = nodeSize;
  const marks = ['node', node.kind, node.focused && 'focused', node.missing && 'missing', reached && 'reached'].filter(Boolean).join(' ');
  return html`<a href=${node.href} class=${marks}>
    <title>${node.kind === 'fold' ? '' : `${node.kind} `}${node.title}: ${node.detail}</title>
    <g transform="translate(${at.x - width / 2} ${at.y - height / 2})">
      <rect width=${width} height=${height} rx=${node.kind === 'exchange' ? height / 2 : 5} />
      <text class="title" x=${width / 2} y="18">${fit(node.title, titleFont, width - 24)}</text>
      <text x=${width / 2} y="33">${fit(node.detail, smallFont, width - 12)}</text>
    </g>
  </a>`;
}

// "reached" holds the ids of the nodes to highlight.
export function Picture({ graph, reached }) {
  const shape = JSON.stringify([graph.nodes.map((node) => node.id), graph.edges.map((edge) => [edge.id, labelOf(edge)])]);
  const placed = useMemo(() => arrange(graph), [shape]);
  const { width, height } = placed.graph();
  return html`<div class="picture">
    <svg width=${width} height=${height} role="group" aria-label="Routing picture">
      <marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" orient="auto"><path d="M0,0L8,4L0,8z" /></marker>
      ${graph.edges.map((edge) => html`<${Edge} key=${edge.id} edge=${edge} placed=${placed} />`)}
      ${graph.nodes.map((node) => html`<${Node} key=${node.id} node=${node} at=${placed.node(node.id)} reached=${reached.has(node.id)} />`)}
    </svg>
  </div>`;
}
