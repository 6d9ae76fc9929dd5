import { create, get, path, post, remove, within } from '../api.js';
import { confirm, openEditor, openForm } from '../components/dialog.js';
import { exchangeLink, plainName, queueLink } from '../components/links.js';
import { List } from '../components/list.js';
import { notify, report } from '../components/notices.js';
import { Card, Header, State } from '../components/page.js';
import { actionsColumn, countColumn, Table, vhostColumn } from '../components/table.js';
import { VHostFilter, vhostField } from '../components/vhost.js';
import { naming, visible } from '../format.js';
import { formatValue, parseValue } from '../json.js';
import { changing, useLive } from '../live.js';
import { html } from '../preact.js';
import { maySetPolicies } from '../session.js';

const upstreams = 'parameters/federation-upstream';
const upstreamResource = ({ vhost, name }) => upstreams + path`/${vhost}/${name}`;

const otherKeys = {
  'max-hops': 'links that a message may cross',
  exchange: 'its name at the upstream',
  queue: 'its name at the upstream',
  'prefetch-count': 'most messages on their way',
  expires: 'milliseconds',
  'message-ttl': 'milliseconds',
  'reconnect-delay': 'seconds',
};

const valueFields = ({ uri, ...others } = {}) => [
  { name: 'uri', label: 'URI', required: true, initial: uri && formatValue(uri), placeholder: 'amqp://user:password@host/vhost' },
  { name: 'others', label: 'Other keys', type: 'pairs', noun: 'key', suggestions: otherKeys, initial: others },
];

const parameterOf = ({ uri, others }) => ({ value: { ...others, uri: parseValue(uri) } });

const addUpstream = () => openForm({
  title: 'Add an upstream',
  text: 'A policy with the key federation-upstream then chooses the exchanges and queues that take messages from it.',
  submit: 'Add upstream',
  fields: [{ name: 'name', label: 'Name', required: true, half: true }, { ...vhostField(), half: true }, ...valueFields()],
  async run(values) {
    await create(upstreamResource(values), parameterOf(values));
    return naming`Added upstream ${values.name}.`;
  },
});

const editUpstream = (upstream) => openEditor(upstreamResource(upstream), ({ value }, save) => ({
  title: naming`Edit ${upstream.name}`,
  text: 'Its links start again, with your permissions. If the URI shows no password, type it again.',
  submit: 'Save',
  fields: valueFields(value),
  async run(values) {
    await save(parameterOf(values));
    return naming`Saved upstream ${upstream.name}.`;
  },
}));

const steer = (upstream, action) =>
  changing(() => post(`${upstreamResource(upstream)}/${action}`)).then(() => notify(naming`Upstream ${upstream.name} is ${action}d.`), report);

const deleteUpstream = (upstream) => confirm({
  title: naming`Delete ${upstream.name}?`,
  text: 'Its links stop, and what they have not moved stays at the upstream.',
  submit: 'Delete upstream',
  async run() {
    await remove(upstreamResource(upstream));
    return naming`Deleted upstream ${upstream.name}.`;
  },
});

const upstreamColumns = [
  { title: 'Upstream', cell: ({ name }) => plainName(name) },
  vhostColumn,
  // An owner is sent the passwords, which are not for whoever looks over their shoulder.
  { title: 'URI', folded: true, cell: ({ value }) => visible([value.uri].flat().map((uri) => uri.replace(/\/\/[^/]*@/, '//')).join(' ')) },
  actionsColumn((upstream) => ({
    Edit: () => editUpstream(upstream),
    ...(upstream.value.paused ? { Resume: () => steer(upstream, 'resume') } : { Pause: () => steer(upstream, 'pause') }),
    Delete: () => deleteUpstream(upstream),
  })),
];

function Upstreams({ vhost }) {
  const { data } = useLive(within(upstreams, vhost));
  return data?.length > 0 && html`<${Card} title="Upstreams"><${Table} columns=${upstreamColumns} rows=${data} /><//>`;
}

const restartLink = ({ vhost, id, node, upstream }) => openForm({
  title: naming`Restart this link to ${upstream}?`,
  text: 'It connects again at once. Messages on their way may arrive twice.',
  submit: 'Restart link',
  async run() {
    await remove(path`federation-links/vhost/${vhost}/${id}/${node}/restart`);
    return 'Restarted the link.';
  },
});

const stateOf = (link) => link.blocked_status ?? link.status;

export const identifyLink = ({ id }) => id;

export const isStuck = (link) => ['error', 'blocked'].includes(stateOf(link));

export const linkColumns = [
  {
    title: 'To',
    text: (link) => `${link.type} ${link[link.type]}`,
    cell: (link) => html`<span class="muted">${link.type}</span> ${(link.queue ? queueLink : exchangeLink)(link.vhost, link[link.type])}`,
  },
  vhostColumn,
  {
    title: 'State',
    field: 'status',
    text: (link) => `${stateOf(link)} ${link.error ?? ''}`,
    cell: (link) => html`<${State} value=${stateOf(link)} /><small>${link.error}</small>`,
  },
  {
    title: 'From',
    field: 'upstream',
    folded: true,
    text: (link) => `${link.upstream} ${link[`upstream_${link.type}`]} ${link.uri}`,
    cell: (link) => html`${plainName(link.upstream)}<small>${visible(link[`upstream_${link.type}`])} at ${link.uri}</small>`,
  },
];

const columns = [
  ...linkColumns,
  { ...countColumn('Moved', 'forwarded'), folded: true },
  { ...countColumn('On their way', 'pending'), folded: true },
  actionsColumn((link) => (maySetPolicies() && link.status !== 'paused' ? { Restart: () => restartLink(link) } : {})),
];

export const Federation = ({ query }) => html`
  <${Header} title="Federation">${maySetPolicies() && html`<button class="primary" onClick=${addUpstream}>Add upstream</button>`}<//>
  <${List} noun="links" load=${(signal) => get(within('federation-links', query.vhost), {}, signal)} columns=${columns} identify=${identifyLink}
    empty="There are no links. Add an upstream, and a policy with the key federation-upstream."><${VHostFilter} /><//>
  ${maySetPolicies() && html`<${Upstreams} vhost=${query.vhost} />`}`;
