// The console's sections, in the order of the menu. "list" is the page at #/id, and "item" the one at #/id/names….
import { Channel, Channels } from './pages/channels.js';
import { Cluster } from './pages/cluster.js';
import { Connection, Connections } from './pages/connections.js';
import { Consumer, Consumers } from './pages/consumers.js';
import { Definitions } from './pages/definitions.js';
import { Events } from './pages/events.js';
import { Exchange } from './pages/exchange.js';
import { Exchanges } from './pages/exchanges.js';
import { Federation } from './pages/federation.js';
import { Limits } from './pages/limits.js';
import { Overview } from './pages/overview.js';
import { Policies } from './pages/policies.js';
import { Queue } from './pages/queue.js';
import { Queues } from './pages/queues.js';
import { Routing } from './pages/routing.js';
import { Shovels } from './pages/shovels.js';
import { User, Users } from './pages/users.js';
import { VHost, VHosts } from './pages/vhosts.js';
import { mayAdminister, mayMonitor, maySeeShovels, maySetPolicies } from './session.js';

export const sections = [
  { id: '', title: 'Overview', list: Overview },
  { group: 'Messaging', id: 'queues', title: 'Queues', list: Queues, item: Queue, names: 2 },
  { group: 'Messaging', id: 'exchanges', title: 'Exchanges', list: Exchanges, item: Exchange, names: 2 },
  { group: 'Messaging', id: 'routing', title: 'Routing', list: Routing },
  { group: 'Messaging', id: 'shovels', title: 'Shovels', list: Shovels, allowed: maySeeShovels },
  { group: 'Messaging', id: 'federation', title: 'Federation', list: Federation, allowed: maySeeShovels },
  { group: 'Clients', id: 'connections', title: 'Connections', list: Connections, item: Connection, names: 1 },
  { group: 'Clients', id: 'channels', title: 'Channels', list: Channels, item: Channel, names: 1 },
  { group: 'Clients', id: 'consumers', title: 'Consumers', list: Consumers, item: Consumer, names: 2 },
  { group: 'Admin', id: 'users', title: 'Users', list: Users, item: User, names: 1, allowed: mayAdminister },
  { group: 'Admin', id: 'vhosts', title: 'Vhosts', list: VHosts, item: VHost, names: 1, allowed: mayAdminister },
  { group: 'Admin', id: 'policies', title: 'Policies', list: Policies, allowed: maySetPolicies },
  { group: 'Admin', id: 'limits', title: 'Limits', list: Limits, allowed: mayAdminister },
  { group: 'Admin', id: 'definitions', title: 'Definitions', list: Definitions, allowed: mayAdminister },
  { group: 'Admin', id: 'cluster', title: 'Cluster', list: Cluster, allowed: mayMonitor },
  { group: 'Admin', id: 'events', title: 'Events', list: Events },
];

export const isAllowed = (section) => section.allowed?.() ?? true;
