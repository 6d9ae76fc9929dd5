import { get, path, put, remove, within } from '../api.js';
import { confirm, openForm } from '../components/dialog.js';
import { List } from '../components/list.js';
import { Badge, Header, Pairs } from '../components/page.js';
import { actionsColumn, countColumn, vhostColumn } from '../components/table.js';
import { vhostField, VHostFilter } from '../components/vhost.js';
import { html } from '../preact.js';
import { mayAdminister } from '../session.js';
import { policySettings } from './arguments.js';

const targets = ['queues', 'exchanges', 'all', 'classic_queues', 'quorum_queues', 'streams'];

const resourceOf = ({ operator, vhost, name }) => (operator ? 'operator-' : '') + path`policies/${vhost}/${name}`;

const identityFields = () => [
  { name: 'name', label: 'Name', required: true, half: true },
  { ...vhostField(), half: true },
  { name: 'operator', label: 'Operator policy', type: 'checkbox', hint: 'Caps what arguments and other policies may set.', when: mayAdminister },
];

// editPolicy makes a new policy when it is given none.
const editPolicy = (policy) => openForm({
  title: policy ? `Edit ${policy.name}` : 'Add a policy',
  submit: 'Save',
  fields: [
    ...(policy ? [] : identityFields()),
    ...[
      { name: 'pattern', label: 'Pattern', required: true, hint: 'A regular expression for names, such as ^orders\\.' },
      { name: 'apply-to', label: 'Applies to', options: targets, half: true },
      { name: 'priority', label: 'Priority', type: 'number', placeholder: '0', hint: 'The highest that matches wins.', half: true },
      { name: 'definition', label: 'Definition', type: 'pairs', noun: 'setting', suggestions: policySettings },
    ].map((field) => ({ ...field, initial: policy?.[field.name] })),
  ],
  async run(values) {
    const { operator, vhost, name, ...body } = { ...policy, ...values };
    await put(resourceOf({ operator, vhost, name }), body);
    return `Saved policy ${name}.`;
  },
});

const deletePolicy = (policy) => confirm({
  title: `Delete ${policy.name}?`,
  text: 'What it matches loses its settings at once.',
  submit: 'Delete policy',
  async run() {
    await remove(resourceOf(policy));
    return `Deleted policy ${policy.name}.`;
  },
});

async function loadPolicies(vhost, signal) {
  const [plain, operator] = await Promise.all(['policies', 'operator-policies'].map((kind) => get(within(kind, vhost), {}, signal)));
  return [...plain, ...operator.map((policy) => ({ ...policy, operator: true }))];
}

const columns = [
  { title: 'Name', field: 'name', cell: ({ name, operator }) => html`<span class="name">${name}</span> ${operator && html`<${Badge}>operator<//>`}` },
  vhostColumn,
  { title: 'Pattern', field: 'pattern', cell: ({ pattern }) => html`<code>${pattern}</code>` },
  { title: 'Applies to', field: 'apply-to', minor: true },
  { title: 'Definition', minor: true, cell: ({ definition }) => html`<${Pairs} of=${definition} />` },
  countColumn('Priority', 'priority', true),
  actionsColumn((policy) => (policy.operator && !mayAdminister() ? {} : { Edit: () => editPolicy(policy), Delete: () => deletePolicy(policy) })),
];

export const Policies = ({ query }) => html`
  <${Header} title="Policies"><button class="primary" onClick=${() => editPolicy()}>Add policy</button><//>
  <${List} noun="policies" load=${(signal) => loadPolicies(query.vhost, signal)} columns=${columns} identify=${resourceOf}
    empty="There are no policies. Add one to set limits, retries or dead-lettering on many queues at once."><${VHostFilter} /><//>`;
