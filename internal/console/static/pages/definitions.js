import { post, send, within } from '../api.js';
import { download } from '../components/download.js';
import { Form } from '../components/form.js';
import { notify } from '../components/notices.js';
import { Card, Header } from '../components/page.js';
import { vhostNames } from '../components/vhost.js';
import { time } from '../format.js';
import { changing } from '../live.js';
import { html } from '../preact.js';
import { createStore } from '../store.js';

const importMillis = 300_000;

const scopeField = (label) => ({
  name: 'vhost',
  label,
  initial: '',
  options: Object.fromEntries([['', 'The whole broker'], ...vhostNames.get().map((name) => [name, `Vhost ${name}`])]),
});

async function exportDefinitions({ vhost }) {
  const response = await send('GET', within('definitions', vhost));
  download(await response.blob(), 'leveret-definitions.json');
}

const describe = (counts) => Object.entries(counts).map(([section, n]) => `${section.replace('_', ' ')}: ${n}`).join(', ') || 'nothing';

// The outcome outlives the page, because an import that changes the user's password ends their session.
const lastImport = createStore(null);

async function importDefinitions({ vhost, file }) {
  lastImport.set(null);
  await changing(async () => {
    const answer = await post(within('definitions', vhost), file, { query: { notes: true }, patience: importMillis });
    lastImport.set({ ...answer, fileName: file.name, at: Date.now() });
    notify(`Imported ${file.name}.`);
  });
}

function Import() {
  const outcome = lastImport.use();
  const fields = [scopeField('Import into'), { name: 'file', label: 'Definitions file', type: 'file', accept: '.json', required: true }];
  return html`<${Card} title="Import">
    <p class="prose">Adds what a file from Leveret or RabbitMQ defines. Users, permissions and policies of the same name are replaced.</p>
    <${Form} fields=${fields} submit="Import" onSubmit=${importDefinitions} />
    <div role="status">
      ${outcome && html`<div class="outcome">
        Imported ${outcome.fileName} at ${time(outcome.at)} (${describe(outcome.imported)}).
        <ul>${outcome.notes.map((note) => html`<li>${note}</li>`)}</ul>
      </div>`}
    </div>
  <//>`;
}

export const Definitions = () => html`
  <${Header} title="Definitions" detail="Users, vhosts, permissions, policies, exchanges, queues and bindings, without messages" />
  <div class="columns">
    <${Card} title="Export">
      <p class="prose">Saves a JSON file in RabbitMQ's format. It may hold password hashes and the passwords of shovels and upstreams, so keep it private.</p>
      <${Form} fields=${[scopeField('Export from')]} submit="Export" onSubmit=${exportDefinitions} />
    <//>
    <${Import} />
  </div>`;
