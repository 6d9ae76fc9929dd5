import { path, remove, user } from '../api.js';
import { Chart, historyQuery, RangePicker } from '../components/chart.js';
import { confirm } from '../components/dialog.js';
import { itemLink } from '../components/links.js';
import { List } from '../components/list.js';
import { Card, Facts, Header, Missing, Pairs, Pending, State } from '../components/page.js';
import { countColumn, rateColumn, Table, vhostColumn } from '../components/table.js';
import { VHostFilter } from '../components/vhost.js';
import { bytes, naming, time } from '../format.js';
import { formatValue } from '../json.js';
import { useLive } from '../live.js';
import { html } from '../preact.js';
import { listHref, navigate } from '../route.js';
import { mayAdminister } from '../session.js';
import { channelColumns, clientsIn, stateColumn } from './channels.js';

const byteRate = (value) => `${bytes(value ?? 0)}/s`;

const columns = [
  { title: 'Name', field: 'name', cell: (connection) => itemLink('connections', connection.name) },
  { title: 'Client', folded: true, cell: (connection) => connection.user_provided_name ?? connection.client_id ?? connection.container_id ?? formatValue(connection.client_properties?.product ?? 'unknown') },
  vhostColumn,
  { title: 'User', field: 'user' },
  stateColumn,
  { title: 'Protocol', field: 'protocol', folded: true },
  countColumn('Channels', 'channels', true),
  { ...rateColumn('From client', 'recv_oct'), format: byteRate },
  { ...rateColumn('To client', 'send_oct'), format: byteRate },
];

export const Connections = ({ query }) => html`
  <${Header} title="Connections" />
  <${List} noun="connections" resource=${clientsIn('connections', query.vhost)} columns=${columns}
    empty="No client is connected. Point any AMQP client at this broker, and it appears here."><${VHostFilter} /><//>`;

const close = (connection, resource) => confirm({
  title: naming`Close ${connection.name}?`,
  text: 'Its unacked messages are requeued and its exclusive queues deleted. The client may connect again.',
  submit: 'Close connection',
  async run() {
    await remove(resource);
    navigate(listHref('connections'), { replace: true });
    return 'Closed the connection.';
  },
});

const linkColumns = [
  { title: 'Link', field: 'link_name' },
  { title: 'Session', field: 'session', minor: true },
  { title: 'Client is', field: 'role', folded: true },
  { title: 'Address', field: 'address' },
  countColumn('Credit', 'credit'),
  countColumn('Delivery count', 'delivery_count', true),
  { title: 'Filters', minor: true, cell: (link) => html`<${Pairs} of=${Object.fromEntries((link.filter ?? []).map(({ name, value }) => [name, value]))} />` },
];

const linksOf = ({ channel_number: session, incoming_links: incoming, outgoing_links: outgoing }) => [
  ...incoming.map((link) => ({ ...link, session, role: 'sender', address: link.target_address ?? '(given by each message)' })),
  ...outgoing.map((link) => ({ ...link, session, role: 'receiver', address: link.source_address })),
];

// Links shows those of an AMQP 1.0 connection, whose sessions are its channels.
function Links({ resource }) {
  const { data: sessions, error } = useLive(`${resource}/sessions`);
  return html`<${Card} title="Links">
    ${sessions
      ? html`<${Table} columns=${linkColumns} rows=${sessions.flatMap(linksOf)} identify=${(link) => [link.session, link.handle]}
          empty="The client has not attached a link." />`
      : html`<${Pending} error=${error} />`}
  <//>`;
}

export function Connection({ names: [name] }) {
  const resource = path`connections/${name}`;
  const { data: connection, error } = useLive(resource, historyQuery('data_rates'));
  if (!connection) return html`<${Missing} title=${name} parent="Connections" error=${error} />`;
  const { capabilities, ...client } = connection.client_properties ?? {};
  return html`
    <${Header} title=${name} parent="Connections" detail=${html`${connection.user} in vhost ${connection.vhost} <${State} value=${connection.state} />`}>
      <${RangePicker} />
      ${(mayAdminister() || connection.user === user.get()?.name) &&
        html`<button class="danger" onClick=${() => close(connection, resource)}>Close</button>`}
    <//>
    <div class="columns">
      <${Chart} title="Traffic" source=${connection} series=${{ 'From client': 'recv_oct', 'To client': 'send_oct' }}
        format=${byteRate} axisFormat=${bytes} counters />
      <${Card} title="Details">
        <${Facts} of=${{
          Connected: time(connection.connected_at),
          Protocol: `${connection.protocol}${connection.ssl ? ' over TLS' : ''}`,
          Container: connection.container_id,
          Heartbeat: connection.timeout ? `${connection.timeout} s` : 'off',
          'Largest frame': bytes(connection.frame_max),
          Client: html`<${Pairs} of=${client} />`,
        }} />
      <//>
    </div>
    ${'container_id' in connection && html`<${Links} resource=${resource} />`}
    <${List} noun="channels" resource="${resource}/channels" columns=${channelColumns} empty="The client has not opened a channel." />`;
}
