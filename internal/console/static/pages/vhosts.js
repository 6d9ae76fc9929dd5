import { create, get, path, remove } from '../api.js';
import { BacklogChart, historyQuery, RangePicker, RatesChart } from '../components/chart.js';
import { confirm, openForm } from '../components/dialog.js';
import { itemLink } from '../components/links.js';
import { List } from '../components/list.js';
import { Card, Facts, Header, Missing } from '../components/page.js';
import { countColumn, rateColumn } from '../components/table.js';
import { bytes, count, naming } from '../format.js';
import { useLive } from '../live.js';
import { html } from '../preact.js';
import { href, navigate } from '../route.js';
import { Permissions } from './permissions.js';

const addVHost = () => openForm({
  title: 'Add a vhost',
  text: 'A vhost has its own queues, exchanges and permissions.',
  submit: 'Add vhost',
  fields: [{ name: 'name', label: 'Name', required: true }, { name: 'description', label: 'Description' }],
  async run({ name, description }) {
    await create(path`vhosts/${name}`, { description });
    navigate(href(['vhosts', name]));
    return naming`Added vhost ${name}.`;
  },
});

const deleteVHost = (name) => confirm({
  title: naming`Delete ${name}?`,
  text: 'Every queue, message, exchange, policy and permission in it is deleted for good, and its connections are closed.',
  submit: 'Delete vhost',
  fields: [{ name: 'typed', label: 'Type its name to confirm', required: true }],
  async run({ typed }) {
    if (typed !== name) throw new Error(`That is not the name. Type ${name} to delete it.`);
    await remove(path`vhosts/${name}`);
    navigate(href(['vhosts']), { replace: true });
    return naming`Deleted vhost ${name}.`;
  },
});

const columns = [
  { title: 'Name', field: 'name', cell: (vhost) => itemLink('vhosts', vhost.name) },
  { title: 'Description', field: 'description', minor: true },
  countColumn('Ready', 'messages_ready'),
  countColumn('Unacked', 'messages_unacknowledged'),
  rateColumn('Publish', 'message_stats.publish'),
  rateColumn('Deliver', 'message_stats.deliver_get'),
];

export const VHosts = () => html`
  <${Header} title="Vhosts"><button class="primary" onClick=${addVHost}>Add vhost</button><//>
  <${List} noun="vhosts" load=${(signal) => get('vhosts', {}, signal)} columns=${columns} empty="There are no vhosts. Add one for clients to connect to." />`;

export function VHost({ names: [name] }) {
  const { data: vhost, error } = useLive(path`vhosts/${name}`, historyQuery('lengths', 'msg_rates'));
  if (!vhost) return html`<${Missing} title=${name} parent="Vhosts" error=${error} />`;
  return html`
    <${Header} title=${name} parent="Vhosts" detail=${vhost.description}>
      <${RangePicker} />
      <a class="button" href=${href(['queues'], { vhost: name })}>Show queues</a>
      <button class="danger" onClick=${() => deleteVHost(name)}>Delete</button>
    <//>
    <div class="columns"><${RatesChart} source=${vhost} /><${BacklogChart} source=${vhost} /></div>
    ${vhost.retained_messages > 0 && html`
      <${Card} title="MQTT">
        <${Facts} of=${{ 'Retained messages': count(vhost.retained_messages), 'Their payloads': bytes(vhost.retained_message_bytes) }} />
      <//>`}
    <${Permissions} owner=${{ vhost: name }} />`;
}
