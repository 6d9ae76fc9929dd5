// Sends, receives, and does request and reply with rhea.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import rhea from 'rhea';

const url = new URL(process.env.AMQP_URL);
const connection = rhea.connect({ host: url.hostname, port: url.port, username: url.username, password: url.password, reconnect: false });

// More than a link's credit and a session's window, so that both must be renewed.
async function sendAndReceive() {
  const bodies = ['text', { a: [1, 2.5] }, Buffer.alloc(1_000_000), ...Array(10_000).keys()];
  const sender = connection.open_sender('/queue/rhea');
  let accepted = 0;
  const allAccepted = new Promise((resolve) => sender.on('accepted', () => ++accepted === bodies.length && resolve()));
  for (const body of bodies) {
    if (!sender.sendable()) await once(sender, 'sendable');
    sender.send({ body, durable: true });
  }
  await allAccepted;

  const received = [];
  const receiver = connection.open_receiver('/queues/rhea');
  await new Promise((resolve) => receiver.on('message', ({ message }) => received.push(message.body) === bodies.length && resolve()));
  assert.deepEqual(received, bodies);
  receiver.drain_credit();
  await once(receiver, 'receiver_drained');
  console.log('received', received.length);
}

async function requestAndReply() {
  connection.open_receiver('/queue/requests').on('message', ({ message }) =>
    connection.send({ to: message.reply_to, correlation_id: message.message_id, body: message.body.toUpperCase() }));
  const source = { dynamic: true, expiry_policy: 'link-detach', capabilities: ['rabbitmq:volatile-queue'] };
  const replies = connection.open_receiver({ source, snd_settle_mode: 1 });
  await once(replies, 'receiver_open');
  connection.open_sender('/queues/requests').send({ reply_to: replies.source.address, message_id: 'one', body: 'hello' });
  const [{ message }] = await once(replies, 'message');
  assert.equal(message.correlation_id, 'one');
  console.log('replied', message.body);
}

await sendAndReceive();
await requestAndReply();
connection.close();
