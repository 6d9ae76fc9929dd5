// One process of the load that ../load describes. Usage: node load.js QUEUE

import { EventEmitter, once } from 'node:events';
import amqp from 'amqplib';

const queue = process.argv[2];
const connect = () => amqp.connect(process.env.AMQP_URL, { noDelay: true });
const progress = new EventEmitter();
let delivered = 0;

const consumer = await (await connect()).createChannel();
await consumer.prefetch(1000);
await consumer.consume(queue, (message) => {
  consumer.ack(message);
  if (++delivered % 100 === 0) {
    process.stdout.write('.');
    progress.emit('room');
  }
});

const publisher = await (await connect()).createConfirmChannel();
const body = Buffer.alloc(256);
for (let published = 500; ; published += 500) {
  while (published - delivered > 5000) await once(progress, 'room');
  for (let i = 0; i < 500; i++) publisher.sendToQueue(queue, body, { persistent: true });
  await publisher.waitForConfirms();
}
