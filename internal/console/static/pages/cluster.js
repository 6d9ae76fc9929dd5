import { post } from '../api.js';
import { openForm } from '../components/dialog.js';
import { Badge, Card, Figures, Header, Pending } from '../components/page.js';
import { actionsColumn, Table } from '../components/table.js';
import { bytes, count } from '../format.js';
import { useLive } from '../live.js';
import { html } from '../preact.js';
import { mayAdminister } from '../session.js';

const handOver = ({ name }) => openForm({
  title: `Hand the lead to ${name}?`,
  text: 'Every client is disconnected and has to reconnect. Transient messages and queues that are not durable are lost, as at a restart.',
  submit: 'Hand over',
  async run() {
    await post('cluster/hand-over', { node: name });
    return `Handing the lead to ${name}.`;
  },
});

function stateOf(node) {
  if (!node.running) return ['bad', 'not reached'];
  if (node.disk_free_alarm) return ['bad', 'disk alarm'];
  if (node.in_sync) return ['good', 'in sync'];
  return ['warn', node.votes ? 'catching up' : 'joining'];
}

function state(node) {
  const [tone, text] = stateOf(node);
  return html`<${Badge} tone=${tone}>${text}<//>${node.problem && html`<p class="reason">${node.problem}</p>`}`;
}

const columns = [
  { title: 'Node', field: 'name' },
  { title: 'Role', cell: (node) => (node.leader ? 'leader' : 'follower') },
  { title: 'State', cell: state },
  { title: 'Lag', field: 'lag_bytes', folded: true, format: bytes },
  { title: 'Address', field: 'address', folded: true },
  { title: 'Version', field: 'version', folded: true },
];

const actions = actionsColumn((node) => (node.in_sync && !node.leader ? { 'Make leader': () => handOver(node) } : {}));

const NodeTable = ({ nodes, more = [] }) => html`<${Table} columns=${[...columns, ...more]} rows=${nodes} identify=${(node) => node.name} />`;

export const needsAttention = (node) => !node.leader && stateOf(node)[0] !== 'good';

export const TroubledNodes = ({ nodes }) =>
  nodes?.length > 0 && html`<${Card} title="Nodes that need attention"><${NodeTable} nodes=${nodes} /><//>`;

export function Cluster() {
  const { data: cluster, error } = useLive('cluster');
  if (!cluster) return html`<${Header} title="Cluster" /><${Pending} error=${error} />`;
  const detail = cluster.id
    ? `A confirm means that a majority has the message on disk. You are connected to ${cluster.node}.`
    : 'This is a single broker, with one copy of its data.';
  return html`
    <${Header} title="Cluster" detail=${detail} />
    ${cluster.id && html`<${Figures} of=${{
      Leader: cluster.leader,
      'In sync': `${cluster.nodes.filter((node) => node.in_sync).length} of ${cluster.nodes.length}`,
      Term: count(cluster.term),
      'Elections seen': count(cluster.elections),
    }} />`}
    <${Card} title="Nodes"><${NodeTable} nodes=${cluster.nodes} more=${mayAdminister() && cluster.id ? [actions] : []} /><//>`;
}
