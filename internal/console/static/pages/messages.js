// Browsing a queue, which leaves its messages as they are, and acting on the chosen ones.
import { get, post, remove } from '../api.js';
import { closeDialog, confirm, openDialog } from '../components/dialog.js';
import { Form } from '../components/form.js';
import { Message, preview } from '../components/message.js';
import { Empty, Pending, State } from '../components/page.js';
import { Search } from '../components/search.js';
import { bytes, plural } from '../format.js';
import { changing, usePolled } from '../live.js';
import { html, useLayoutEffect, useState } from '../preact.js';
import { route, setQuery } from '../route.js';
import { openReplay } from './replay.js';

const pageSize = 25;
const searchMillis = 5000;

// browse fills a page. The broker bounds how far one request searches, so a filter may take several.
async function browse(resource, filter, cursor, signal) {
  const items = [];
  const deadline = Date.now() + searchMillis;
  do {
    const page = await get(`${resource}/messages`, { ...filter, cursor, limit: pageSize - items.length }, signal);
    items.push(...page.items);
    cursor = page.cursor;
  } while (cursor && items.length < pageSize && Date.now() < deadline);
  return { items, cursor };
}

const deleteMessages = (resource, ids) => confirm({
  title: `Delete ${plural(ids.length, 'message')}?`,
  text: 'They are deleted for good, and are not dead-lettered.',
  submit: 'Delete messages',
  async run() {
    const { deleted } = await remove(`${resource}/messages`, { body: { ids } });
    const missed = deleted < ids.length ? ' The rest were already gone, or are with a consumer.' : '';
    return `Deleted ${plural(deleted, 'message')}.${missed}`;
  },
});

const getFields = [
  {
    name: 'ackmode',
    label: 'Afterwards',
    half: true,
    options: { ack_requeue_true: 'Put them back', ack_requeue_false: 'Remove them for good', reject_requeue_false: 'Reject them' },
  },
  { name: 'count', label: 'How many', type: 'number', initial: 1, min: 1, max: 100, required: true, half: true },
];

function Get({ queue, resource }) {
  const [messages, setMessages] = useState(null);
  const take = async (request) => setMessages(await changing(() => post(`${resource}/get`, { ...request, encoding: 'auto' })));
  return html`
    <p>This takes messages from the front as a consumer would. Those put back are marked as redelivered.</p>
    <${Form} fields=${getFields} submit="Get" onSubmit=${take}><button type="button" onClick=${closeDialog}>Close</button><//>
    ${messages?.length === 0 && html`<${Empty}>The queue has no ready messages.<//>`}
    ${messages?.map((message) => html`<${Message} vhost=${queue.vhost} message=${message} />`)}`;
}

function Row({ vhost, message, position, chosen, onChoose }) {
  const [open, setOpen] = useState(false);
  return html`<li>
    ${onChoose && html`<input type="checkbox" aria-label="Choose message ${position}" checked=${chosen} onChange=${onChoose} />`}
    <details onToggle=${(event) => setOpen(event.target.open)}>
      <summary>
        <span><${State} value=${message.state} /></span>
        <span class="key">${message.routing_key}</span>
        <code>${preview(message)}</code>
        <span class="muted minor">${bytes(message.payload_bytes)}</span>
      </summary>
      ${open && html`<${Message} vhost=${vhost} message=${message} />`}
    </details>
  </li>`;
}

function emptyText(filtered, cursor) {
  if (cursor) return 'Nothing matches so far. Next searches further.';
  return filtered ? 'No message matches. Clear a filter to see more.' : 'There are no messages here. Publish one, then refresh.';
}

export function Messages({ queue, resource }) {
  const { text, routing_key, header, cursor } = route.get().query;
  // A header is not a filter until its "=" has been typed.
  const filter = { text, routing_key, header: header?.includes('=') ? header : undefined };
  const filtered = Object.values(filter).some(Boolean);
  const view = JSON.stringify([filter, cursor]);
  const [refreshes, setRefreshes] = useState(0);
  // The list holds still, so that a message does not leave while it is being read.
  const { data, error, stale } = usePolled(view + refreshes, (signal) => browse(resource, filter, cursor, signal), 0);
  const [chosen, setChosen] = useState([]);
  useLayoutEffect(() => setChosen([]), [view]);

  const consumable = queue.type !== 'stream';
  const shownIds = data?.items.map((message) => message.id) ?? [];
  const ids = shownIds.filter((id) => chosen.includes(id));
  const allChosen = ids.length > 0 && ids.length === shownIds.length;
  const toggle = (id) => setChosen(ids.includes(id) ? ids.filter((other) => other !== id) : [...ids, id]);
  const scope = ids.length ? 'chosen' : filtered ? 'matching' : 'all';

  return html`<section class="card" aria-busy=${stale}>
    <div class="toolbar">
      <${Search} label="Search bodies" parameter="text" />
      <${Search} label="Routing key" parameter="routing_key" />
      <${Search} label="Header" parameter="header" placeholder="Header, as name=value" />
      <div class="pager">
        <button onClick=${() => setRefreshes(refreshes + 1)}>Refresh</button>
        ${cursor && html`<button onClick=${() => setQuery({ cursor: null })}>First</button>`}
        ${data?.cursor && html`<button disabled=${stale} onClick=${() => setQuery({ cursor: data.cursor })}>Next</button>`}
      </div>
    </div>
    ${consumable && html`<div class="toolbar">
      <label class="choose-all">
        <input type="checkbox" checked=${allChosen} onChange=${() => setChosen(allChosen ? [] : shownIds)} />
        ${ids.length ? `${ids.length} chosen` : 'Choose all shown'}
      </label>
      <div class="pager">
        <button onClick=${() => openDialog(`Get from ${queue.name}`, html`<${Get} queue=${queue} resource=${resource} />`)}>Get messages</button>
        <button onClick=${() => openReplay(resource, scope, ids.length ? { ids } : filter)}>Replay ${scope}</button>
        <button class="danger" disabled=${!ids.length} onClick=${() => deleteMessages(resource, ids)}>Delete chosen</button>
      </div>
    </div>`}
    ${!data && html`<${Pending} error=${error} />`}
    ${data?.items.length === 0 && html`<${Empty}>${emptyText(filtered, data.cursor)}<//>`}
    <ol class="messages">
      ${data?.items.map((message, i) => html`<${Row} key=${message.id} vhost=${queue.vhost} message=${message} position=${i + 1}
        chosen=${ids.includes(message.id)} onChoose=${consumable && (() => toggle(message.id))} />`)}
    </ol>
  </section>`;
}
