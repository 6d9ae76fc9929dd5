import { patch, path, remove } from '../api.js';
import { BacklogChart, historyQuery, RangePicker, RatesChart } from '../components/chart.js';
import { confirm, openForm } from '../components/dialog.js';
import { exchangeLink } from '../components/links.js';
import { Card, Facts, Figures, Header, Missing, Pairs, Tabs } from '../components/page.js';
import { bytes, count, plural } from '../format.js';
import { useLive } from '../live.js';
import { html } from '../preact.js';
import { href, navigate } from '../route.js';
import { argumentsField, queueArguments } from './arguments.js';
import { QueueBindings } from './bindings.js';
import { ConsumersCard } from './consumers.js';
import { Messages } from './messages.js';
import { publishToQueue } from './publish.js';
import { queueFeatures, setting } from './queues.js';

// changeArguments sends only what differs: null removes an argument.
const changeArguments = (queue, resource) => openForm({
  title: `Change the arguments of ${queue.name}`,
  text: 'Messages and consumers stay. Clients that declare this queue must give the new arguments from now on.',
  submit: 'Save',
  fields: [argumentsField(queueArguments, queue.arguments)],
  async run({ arguments: wanted }) {
    const changes = Object.keys({ ...queue.arguments, ...wanted })
      .filter((name) => JSON.stringify(wanted[name]) !== JSON.stringify(queue.arguments[name]))
      .map((name) => [name, wanted[name] ?? null]);
    if (changes.length) await patch(resource, { arguments: Object.fromEntries(changes) });
    return `Changed ${plural(changes.length, 'argument')}.`;
  },
});

const purge = (queue, resource) => confirm({
  title: `Purge ${queue.name}?`,
  text: `Its ready messages (${count(queue.messages_ready)} now) are deleted for good. Unacked ones stay with their consumers.`,
  submit: 'Purge queue',
  async run() {
    await remove(`${resource}/contents`);
    return `Purged ${queue.name}.`;
  },
});

const deleteQueue = (queue, resource) => confirm({
  title: `Delete ${queue.name}?`,
  text: `The queue, its bindings and its ${plural(queue.messages, 'message')} are deleted for good, and its consumers are cancelled.`,
  submit: 'Delete queue',
  async run() {
    await remove(resource);
    navigate(href(['queues']), { replace: true });
    return `Deleted queue ${queue.name}.`;
  },
});

function Activity({ queue, resource }) {
  const deadLetterExchange = setting(queue, 'dead-letter-exchange');
  return html`
    <div class="actions end"><${RangePicker} /></div>
    <div class="columns"><${RatesChart} source=${queue} /><${BacklogChart} source=${queue} /></div>
    <${Card} title="Settings" actions=${html`<button onClick=${() => changeArguments(queue, resource)}>Change arguments</button>`}>
      <${Facts} of=${{
        Type: `${queue.type}, ${queue.durable ? 'durable' : 'transient'}`,
        Arguments: html`<${Pairs} of=${queue.arguments} />`,
        Policy: queue.policy,
        'Operator policy': queue.operator_policy,
        'Set by policy': (queue.policy ?? queue.operator_policy) && html`<${Pairs} of=${queue.effective_policy_definition} />`,
        'Dead letters go to': deadLetterExchange !== undefined && exchangeLink(queue.vhost, deadLetterExchange),
      }} />
    <//>
    <${ConsumersCard} consumers=${queue.consumer_details} />`;
}

export function Queue({ names: [vhost, name] }) {
  const resource = path`queues/${vhost}/${name}`;
  const { data: queue, error } = useLive(resource, historyQuery('lengths', 'msg_rates'));
  if (!queue) return html`<${Missing} title=${name} parent="Queues" error=${error} />`;
  return html`
    <${Header} title=${name} parent="Queues" detail=${html`in vhost ${vhost} ${queueFeatures(queue)}`}>
      <button class="primary" onClick=${() => publishToQueue(queue)}>Publish</button>
      <a class="button" href=${href(['routing'], { vhost, queue: name })}>Show routing</a>
      ${queue.type !== 'stream' && html`<button class="danger" onClick=${() => purge(queue, resource)}>Purge</button>`}
      <button class="danger" onClick=${() => deleteQueue(queue, resource)}>Delete</button>
    <//>
    <${Figures} of=${{
      Ready: count(queue.messages_ready),
      Unacked: count(queue.messages_unacknowledged),
      'Waiting to retry': (queue.messages_waiting > 0 || setting(queue, 'delayed-retry-min') !== undefined) && count(queue.messages_waiting),
      Consumers: count(queue.consumers),
      Size: queue.message_bytes != null && bytes(queue.message_bytes),
    }} />
    <${Tabs} panels=${{
      Activity: html`<${Activity} queue=${queue} resource=${resource} />`,
      Messages: html`<${Messages} queue=${queue} resource=${resource} />`,
      Bindings: html`<${QueueBindings} queue=${queue} />`,
    }} />`;
}
