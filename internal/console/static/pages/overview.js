import { BacklogChart, Chart, historyQuery, RangePicker, RatesChart } from '../components/chart.js';
import { queueLink } from '../components/links.js';
import { Badge, Card, Figures, Header, Pending } from '../components/page.js';
import { countColumn, Table, vhostColumn } from '../components/table.js';
import { bytes, count, millis, visible } from '../format.js';
import { useLive } from '../live.js';
import { html } from '../preact.js';
import { href } from '../route.js';
import { mayMonitor, maySeeShovels } from '../session.js';
import { needsAttention, TroubledNodes } from './cluster.js';
import { identifyLink, isStuck, linkColumns } from './federation.js';
import { shovelStateColumn } from './shovels.js';

const attentionColumns = [
  { title: 'Queue', cell: (queue) => queueLink(queue.vhost, queue.name) },
  vhostColumn,
  countColumn('Messages', 'messages', true),
  { title: 'Why', cell: (queue) => queue.reasons.map(({ text }) => html`<p class="reason">${text}</p>`) },
];

function Attention({ queueCount }) {
  const { data, error } = useLive('attention');
  const empty = queueCount
    ? 'No queue is growing, without consumers, or holding an old message or an old unacked delivery.'
    : html`There are no queues yet. Connect a client, or <a href="#/queues">add a queue</a>.`;
  return html`<${Card} title="Queues that need attention">
    ${data ? html`<${Table} columns=${attentionColumns} rows=${data} empty=${empty} />` : html`<${Pending} error=${error} />`}
  <//>`;
}

const stuckColumns = [
  { title: 'Shovel', cell: ({ vhost, name }) => html`<a class="name" href=${href(['shovels'], { vhost, q: name })}>${visible(name)}</a>` },
  vhostColumn,
  shovelStateColumn,
];

function StuckShovels() {
  const { data } = useLive(maySeeShovels() && 'shovels', { columns: 'vhost,name,state,reason' });
  const stuck = data?.filter(({ state }) => state === 'blocked' || state === 'terminated') ?? [];
  return stuck.length > 0 && html`<${Card} title="Shovels that need attention"><${Table} columns=${stuckColumns} rows=${stuck} /><//>`;
}

function StuckLinks() {
  const stuck = useLive(maySeeShovels() && 'federation-links').data?.filter(isStuck) ?? [];
  return stuck.length > 0
    && html`<${Card} title="Federation links that need attention"><${Table} columns=${linkColumns} rows=${stuck} identify=${identifyLink} /><//>`;
}

const Alarms = ({ node }) => html`
  ${node.mem_alarm && html`<p class="problem" role="alert">
    <strong>Memory alarm.</strong> Clients hold all of the ${bytes(node.mem_limit)} that they may.
    Deliveries wait, and large messages and transactions are refused, until they hold less.
  </p>`}
  ${node.disk_free_alarm && html`<p class="problem" role="alert">
    <strong>Disk alarm.</strong> ${bytes(node.disk_free)} is free and ${bytes(node.disk_free_limit)} must be. Publishers are blocked until there is room.
  </p>`}`;

const isFull = ({ value, usage }) => usage['max-bytes'] >= value['max-bytes'];

const FullVHost = ({ vhost, value, usage }) => html`<p class="problem" role="alert">
  <strong>Vhost ${visible(vhost)} is full.</strong> It stores ${bytes(usage['max-bytes'])}, and its max-bytes limit is ${bytes(value['max-bytes'])}.
  Its publishers are blocked until there is room.
</p>`;

const NodeCharts = ({ node }) => html`<div class="columns narrow">
  <${Chart} title="Commit latency" source=${node} series=${{ Mean: 'io_sync_avg_time' }} format=${millis} axisFormat=${millis} />
  <${Chart} title="Memory" note="clients may hold ${bytes(node.mem_limit)}" source=${node} series=${{ Used: 'mem_used' }}
    format=${bytes} axisFormat=${bytes} />
  <${Chart} title="Disk" note="alarm below ${bytes(node.disk_free_limit)}" source=${node} series=${{ Free: 'disk_free' }}
    format=${bytes} axisFormat=${bytes} />
</div>`;

export function Overview() {
  const { data: overview, error } = useLive('overview', historyQuery('lengths', 'msg_rates'));
  const nodes = useLive(mayMonitor() && 'nodes', historyQuery('node_stats')).data;
  const node = nodes?.find(({ leader }) => leader);
  const troubled = nodes?.filter(needsAttention);
  const full = useLive('vhost-limits').data?.filter(isFull);
  if (!overview) return html`<${Header} title="Overview" /><${Pending} error=${error} />`;

  const total = (section) => html`<a href=${href([section])}>${count(overview.object_totals[section])}</a>`;
  const healthy = node && !node.mem_alarm && !node.disk_free_alarm && full?.length === 0 && troubled.length === 0;
  return html`
    <${Header} title="Overview" detail=${html`Leveret ${overview.leveret_version} on ${overview.cluster_name}
      ${healthy && html`<${Badge} tone="good">no alarms<//>`}`}><${RangePicker} totals /><//>
    ${node && html`<${Alarms} node=${node} />`}
    ${full?.map((limits) => html`<${FullVHost} ...${limits} />`)}
    <${TroubledNodes} nodes=${troubled} />
    <${Figures} of=${{
      Messages: count(overview.queue_totals.messages ?? 0),
      Queues: total('queues'),
      Exchanges: total('exchanges'),
      Connections: total('connections'),
      Channels: total('channels'),
      Consumers: total('consumers'),
    }} />
    <div class="columns"><${RatesChart} source=${overview} /><${BacklogChart} source=${overview.queue_totals} /></div>
    <${Attention} queueCount=${overview.object_totals.queues} />
    <${StuckShovels} />
    <${StuckLinks} />
    ${node && html`<${NodeCharts} node=${node} />`}`;
}
