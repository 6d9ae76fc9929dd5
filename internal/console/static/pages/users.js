import { create, get, path, remove } from '../api.js';
import { confirm, openEditor, openForm } from '../components/dialog.js';
import { itemLink } from '../components/links.js';
import { List } from '../components/list.js';
import { Badge, badges, Header, Missing } from '../components/page.js';
import { naming } from '../format.js';
import { useLive } from '../live.js';
import { html } from '../preact.js';
import { href, listHref, navigate } from '../route.js';
import { Permissions } from './permissions.js';

const roles = {
  management: 'Uses the console, in their own vhosts.',
  policymaker: 'Also sets policies, shovels and upstreams there.',
  monitoring: 'Also sees every connection, and the node.',
  administrator: 'May do everything.',
};

const tagBadges = (user) => badges(Object.fromEntries(user.tags.map((tag) => [tag, true])));
const roleFields = (tags = []) => Object.entries(roles).map(([name, hint]) => ({ name, label: name, hint, type: 'checkbox', initial: tags.includes(name) }));
const passwordField = { name: 'password', label: 'Password', type: 'password', autocomplete: 'new-password' };
const chosenRoles = (values) => Object.keys(roles).filter((role) => values[role]);

const addUser = () => openForm({
  title: 'Add a user',
  text: 'A user with no role can connect over AMQP, but cannot use this console.',
  submit: 'Add user',
  fields: [{ name: 'name', label: 'Name', required: true, half: true }, { ...passwordField, required: true, half: true }, ...roleFields()],
  async run({ name, password, ...values }) {
    await create(path`users/${name}`, { password, tags: chosenRoles(values) });
    navigate(href(['users', name]));
    return naming`Added user ${name}. Now give them permissions in a vhost.`;
  },
});

const editUser = ({ name }) => openEditor(path`users/${name}`, (user, save) => ({
  title: naming`Edit ${user.name}`,
  submit: 'Save',
  fields: [{ ...passwordField, placeholder: 'unchanged' }, ...roleFields(user.tags)],
  async run({ password, ...values }) {
    const tags = [...chosenRoles(values), ...user.tags.filter((tag) => !Object.hasOwn(roles, tag))];
    await save({ tags, password: password || undefined });
    return naming`Saved ${user.name}.`;
  },
}));

const deleteUser = ({ name }) => confirm({
  title: naming`Delete ${name}?`,
  text: 'The user and their permissions are deleted, and their connections closed.',
  submit: 'Delete user',
  async run() {
    await remove(path`users/${name}`);
    navigate(listHref('users'), { replace: true });
    return naming`Deleted user ${name}.`;
  },
});

async function loadUsers(signal) {
  const [users, permissions] = await Promise.all([get('users', {}, signal), get('permissions', {}, signal)]);
  const granted = Map.groupBy(permissions, (permission) => permission.user);
  return users.map((user) => ({ ...user, vhosts: granted.get(user.name)?.map(({ vhost }) => vhost).join(', ') }));
}

const columns = [
  { title: 'Name', field: 'name', cell: (user) => itemLink('users', user.name) },
  { title: 'Tags', field: 'tags', cell: tagBadges },
  { title: 'Vhosts', field: 'vhosts', cell: (user) => user.vhosts ?? html`<${Badge} tone="warn">no access<//>` },
];

export const Users = () => html`
  <${Header} title="Users"><button class="primary" onClick=${addUser}>Add user</button><//>
  <${List} noun="users" load=${loadUsers} columns=${columns} />`;

export function User({ names: [name] }) {
  const { data: user, error } = useLive(path`users/${name}`);
  if (!user) return html`<${Missing} title=${name} parent="Users" error=${error} />`;
  return html`
    <${Header} title=${name} parent="Users" detail=${user.tags.length ? tagBadges(user) : 'No tags, so AMQP only'}>
      <button onClick=${() => editUser(user)}>Edit</button>
      <button class="danger" onClick=${() => deleteUser(user)}>Delete</button>
    <//>
    <${Permissions} owner=${{ user: name }} />`;
}
