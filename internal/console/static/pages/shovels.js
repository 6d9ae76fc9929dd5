import { get, path, put, remove, within } from '../api.js';
import { confirm, openForm } from '../components/dialog.js';
import { List } from '../components/list.js';
import { Header, State } from '../components/page.js';
import { actionsColumn, countColumn, vhostColumn } from '../components/table.js';
import { vhostField, VHostFilter } from '../components/vhost.js';
import { html } from '../preact.js';
import { maySetPolicies } from '../session.js';

// endFields describes one end of a shovel. "side" is "src" or "dest", as in the parameter's keys.
function endFields(side, title) {
  const is = (kind) => (values) => values[`${side}-kind`] === kind;
  return [
    { name: `${side}-uri`, label: `${title} URI`, placeholder: 'this vhost, or amqp://user:password@host/vhost' },
    { name: `${side}-kind`, label: `${title} kind`, options: ['queue', 'exchange'], half: true },
    { name: `${side}-queue`, label: `${title} queue`, required: true, half: true, when: is('queue') },
    { name: `${side}-exchange`, label: `${title} exchange`, required: true, half: true, when: is('exchange') },
    { name: `${side}-exchange-key`, label: `${title} routing key`, when: is('exchange') },
  ];
}

const addShovel = () => openForm({
  title: 'Add a shovel',
  text: 'A shovel moves messages, and acks each at the source only once the destination has confirmed it.',
  submit: 'Add shovel',
  fields: [
    { name: 'name', label: 'Name', required: true, half: true },
    { ...vhostField(), half: true },
    ...endFields('src', 'Source'),
    ...endFields('dest', 'Destination'),
    { name: 'once', label: 'Stop after the messages that are there now', type: 'checkbox', when: (values) => values['src-kind'] === 'queue' },
  ],
  async run({ name, vhost, once, 'src-kind': _source, 'dest-kind': _destination, ...ends }) {
    const here = path`amqp:///${vhost}`;
    const given = Object.fromEntries(Object.entries(ends).filter(([, text]) => text));
    const value = { 'src-uri': here, 'dest-uri': here, ...given, 'src-delete-after': once ? 'queue-length' : 'never' };
    await put(path`parameters/shovel/${vhost}/${name}`, { value });
    return `Added shovel ${name}.`;
  },
});

const restartShovel = ({ vhost, name }) => openForm({
  title: `Restart ${name}?`,
  text: 'It connects again at once. Messages on their way may arrive twice.',
  submit: 'Restart shovel',
  async run() {
    await remove(path`shovels/vhost/${vhost}/${name}/restart`);
    return `Restarted shovel ${name}.`;
  },
});

const deleteShovel = ({ vhost, name }) => confirm({
  title: `Delete ${name}?`,
  text: 'It stops, and what it has not moved stays at the source.',
  submit: 'Delete shovel',
  async run() {
    await remove(path`parameters/shovel/${vhost}/${name}`);
    return `Deleted shovel ${name}.`;
  },
});

const endColumn = (title, side) => ({
  title,
  minor: true,
  cell(shovel) {
    const kind = shovel[`${side}_exchange`] ? 'exchange' : 'queue';
    return html`<span class="muted">${kind}</span> ${shovel[`${side}_${kind}`]}<small>${shovel[`${side}_uri`]}</small>`;
  },
});

const columns = [
  { title: 'Name', field: 'name', cell: ({ name }) => html`<span class="name">${name}</span>` },
  vhostColumn,
  { title: 'State', field: 'state', cell: ({ state, reason }) => html`<${State} value=${state} /><small>${reason}</small>` },
  endColumn('From', 'src'),
  endColumn('To', 'dest'),
  countColumn('Moved', 'forwarded', true),
  actionsColumn((shovel) => (maySetPolicies() ? { Restart: () => restartShovel(shovel), Delete: () => deleteShovel(shovel) } : {})),
];

export const Shovels = ({ query }) => html`
  <${Header} title="Shovels">${maySetPolicies() && html`<button class="primary" onClick=${addShovel}>Add shovel</button>`}<//>
  <${List} noun="shovels" load=${(signal) => get(within('shovels', query.vhost), {}, signal)} columns=${columns}
    empty="There are no shovels. Add one to move messages between queues, here or on another broker."><${VHostFilter} /><//>`;
