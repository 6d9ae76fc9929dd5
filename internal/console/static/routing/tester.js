// Asks the broker which queues a message would reach, without publishing it.
import { path, post } from '../api.js';
import { Form } from '../components/form.js';
import { defaultExchange, queueLink } from '../components/links.js';
import { Card } from '../components/page.js';
import { count, plural } from '../format.js';
import { headersField } from '../pages/arguments.js';
import { html } from '../preact.js';

const listedQueues = 50;

function Outcome({ vhost, queues }) {
  if (!queues.length) return html`<p class="problem">No queue would get this message.</p>`;
  return html`<div class="outcome">
    <strong>Reaches ${plural(queues.length, 'queue')}</strong>
    <ul>
      ${queues.slice(0, listedQueues).map((name) => html`<li>${queueLink(vhost, name)}</li>`)}
      ${queues.length > listedQueues && html`<li>and ${count(queues.length - listedQueues)} more</li>`}
    </ul>
  </div>`;
}

export function Tester({ vhost, exchange: initial, queues, onResult }) {
  const fields = [
    { name: 'exchange', label: 'Exchange', initial, placeholder: '(default)', half: true },
    { name: 'routing_key', label: 'Routing key', half: true },
    headersField(),
  ];
  async function test({ exchange, ...message }) {
    onResult(null);
    onResult((await post(path`exchanges/${vhost}/${exchange || defaultExchange}/route`, message)).queues);
  }
  return html`<div class="tester">
    <${Card} title="Test a route" actions=${html`<span class="muted">Nothing is published</span>`}>
      <${Form} key=${initial} fields=${fields} submit="Test route" onSubmit=${test} />
      <div role="status">${queues && html`<${Outcome} vhost=${vhost} queues=${queues} />`}</div>
    <//>
  </div>`;
}
