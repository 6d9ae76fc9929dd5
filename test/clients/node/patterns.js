// The patterns of the examples directory, with amqplib. Usage: node patterns.js PATTERN

import { EventEmitter, on } from 'node:events';
import amqp from 'amqplib';

const url = process.env.AMQP_URL ?? 'amqp://guest:guest@localhost:5672/';

async function connect() {
  const connection = await amqp.connect(url, { noDelay: true });
  return { connection, channel: await connection.createChannel() };
}

// Starts a consumer and returns a function that waits for its next delivery.
async function consume(channel, queue, options) {
  const events = new EventEmitter();
  const deliveries = on(events, 'delivery');
  await channel.consume(queue, (message) => events.emit('delivery', message), options);
  return async () => (await deliveries.next()).value[0];
}

async function subscribe(channel, exchange, keys, args) {
  const { queue } = await channel.assertQueue('', { exclusive: true, durable: false });
  for (const key of keys) await channel.bindQueue(queue, exchange, key, args);
  return queue;
}

async function drain(channel, queue, label) {
  for (let message; (message = await channel.get(queue, { noAck: true })); ) {
    console.log(`${label} got "${message.content}"`);
  }
}

async function declareExchange(channel, kind) {
  const { exchange } = await channel.assertExchange(`example.${kind}`, kind, { durable: false, autoDelete: true });
  return exchange;
}

async function hello({ channel }) {
  const { queue } = await channel.assertQueue('example.hello');
  const text = 'Hello, world!';
  channel.sendToQueue(queue, Buffer.from(text), { contentType: 'text/plain' });
  console.log(`sent "${text}"`);

  const consumer = await connect();
  const take = await consume(consumer.channel, queue, { noAck: true });
  const message = await take();
  console.log(`received "${message.content}" as ${message.properties.contentType}`);
  await consumer.connection.close();
  await channel.deleteQueue(queue);
}

async function workqueue({ channel }) {
  const { queue } = await channel.assertQueue('example.tasks');

  function submit(tasks) {
    for (let n = 1; n <= tasks; n++) channel.sendToQueue(queue, Buffer.from(`task ${n}`));
  }

  async function hire(name, prefetch) {
    const worker = await connect();
    await worker.channel.prefetch(prefetch);
    const take = await consume(worker.channel, queue);
    return {
      async work(tasks, { ack } = { ack: true }) {
        for (let n = 0; n < tasks; n++) {
          const task = await take();
          console.log(`${name} got "${task.content}"${task.fields.redelivered ? ' (redelivered)' : ''}`);
          if (ack) worker.channel.ack(task);
        }
      },
      async close() {
        await worker.channel.close(); // or the connection's close may overtake the last acks
        await worker.connection.close();
      },
    };
  }

  console.log('without prefetch, workers take turns');
  const workers = [await hire('a', 0), await hire('b', 0)];
  submit(6);
  for (const worker of workers) {
    await worker.work(3);
    await worker.close();
  }

  console.log('with prefetch 1, a busy worker is passed over');
  const slow = await hire('slow', 1);
  const fast = await hire('fast', 1);
  submit(5);
  await slow.work(1, { ack: false });
  await fast.work(4);
  console.log('slow dies without acking');
  await slow.close();
  await fast.work(1);
  await fast.close();
  await channel.deleteQueue(queue);
}

async function fanout({ channel }) {
  const exchange = await declareExchange(channel, 'fanout');
  channel.publish(exchange, '', Buffer.from('sent with no queue bound'));
  const screen = await subscribe(channel, exchange, ['']);
  channel.publish(exchange, '', Buffer.from('sent with one queue bound'));
  const file = await subscribe(channel, exchange, ['']);
  channel.publish(exchange, 'ignored', Buffer.from('sent with two queues bound'));
  await drain(channel, screen, 'screen');
  await drain(channel, file, 'file');
}

async function routeByKey(channel, kind, bindings, keys) {
  const exchange = await declareExchange(channel, kind);
  const queues = new Map();
  for (const [label, bound] of Object.entries(bindings)) queues.set(label, await subscribe(channel, exchange, bound));
  for (const key of keys) channel.publish(exchange, key, Buffer.from(key));
  for (const [label, queue] of queues) await drain(channel, queue, label);
}

function direct({ channel }) {
  const bindings = { pager: ['error'], journal: ['info', 'warning', 'error'] };
  return routeByKey(channel, 'direct', bindings, ['debug', 'info', 'warning', 'error']);
}

function topic({ channel }) {
  const bindings = { '*.a.*': ['*.a.*'], '*.*.b or c.#': ['*.*.b', 'c.#'] };
  const keys = ['x.a.y', 'x.a.b', 'c.x.b', 'c', 'c.x.y.z', '.a.', '..b', 'x.a', 'x.a.y.b', ''];
  return routeByKey(channel, 'topic', bindings, keys);
}

async function headers({ channel }) {
  const exchange = await declareExchange(channel, 'headers');
  const matching = (match) => subscribe(channel, exchange, [''], { 'x-match': match, format: 'pdf', type: 'report' });
  const all = await matching('all');
  const any = await matching('any');

  const send = (text, table) => channel.publish(exchange, '', Buffer.from(text), { headers: table });
  send('pdf report', { format: 'pdf', type: 'report', pages: 12 });
  send('pdf invoice', { format: 'pdf', type: 'invoice' });
  send('report', { type: 'report' });
  send('csv invoice', { format: 'csv', type: 'invoice' });
  send('no headers');
  await drain(channel, all, 'all');
  await drain(channel, any, 'any');
}

async function rpc({ channel }) {
  const server = await connect();
  const { queue } = await server.channel.assertQueue('example.rpc', { autoDelete: true });
  await server.channel.consume(queue, (request) => {
    const { replyTo, correlationId } = request.properties;
    server.channel.sendToQueue(replyTo, Buffer.from(request.content.toString().toUpperCase()), { correlationId });
    server.channel.ack(request);
  });

  const callback = await subscribe(channel, '', []);
  const take = await consume(channel, callback, { noAck: true });
  const calls = new Map([['call-1', 'hare'], ['call-2', 'rabbit'], ['call-3', 'leveret']]);
  for (const [correlationId, word] of calls) {
    channel.sendToQueue(queue, Buffer.from(word), { replyTo: callback, correlationId });
  }
  for (let n = 0; n < calls.size; n++) {
    const { content, properties: { correlationId } } = await take();
    console.log(`${correlationId}: upper(${calls.get(correlationId)}) = ${content}`);
  }

  server.channel.on('error', (refusal) => {
    console.log(`another connection reading the callback queue is refused with ${refusal.code}`);
  });
  await Promise.allSettled([server.channel.get(callback)]);
  await server.connection.close();
}

async function confirms({ connection }) {
  const messages = 500;
  for (const [way, size] of [['one by one', 1], ['in batches of 100', 100], ['asynchronously', messages]]) {
    const channel = await connection.createConfirmChannel();
    const { queue } = await channel.assertQueue('example.confirms');
    let confirmed = 0;
    for (let sent = 1; sent <= messages; sent++) {
      channel.sendToQueue(queue, Buffer.from('keep me'), { persistent: true }, (nack) => {
        if (!nack) confirmed++;
      });
      if (sent % size === 0) await channel.waitForConfirms();
    }
    const { messageCount } = await channel.deleteQueue(queue);
    console.log(`${way}: ${confirmed} confirmed, ${messageCount} queued`);
  }
}

const patterns = { hello, workqueue, fanout, direct, topic, headers, rpc, confirms };
if (!Object.hasOwn(patterns, process.argv[2])) {
  console.error(`usage: patterns.js ${Object.keys(patterns).join('|')}`);
  process.exit(2);
}
const client = await connect();
await patterns[process.argv[2]](client);
await client.connection.close();
