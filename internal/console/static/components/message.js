// One message, as the API gives it from get and browse.
import { bytes, time } from '../format.js';
import { html } from '../preact.js';
import { download } from './download.js';
import { exchangeLink, queueLink } from './links.js';
import { Facts, Pairs } from './page.js';

const dumpedBytes = 4096;

const isBinary = (message) => message.payload_encoding === 'base64';
const bodyOf = (message) =>
  isBinary(message) ? Uint8Array.from(atob(message.payload), (char) => char.charCodeAt(0)) : new TextEncoder().encode(message.payload);
const hex = (data) => Array.from(data, (byte) => byte.toString(16).padStart(2, '0')).join(' ');

function hexDump(data) {
  const lines = [];
  for (let offset = 0; offset < data.length; offset += 16) {
    const line = data.subarray(offset, offset + 16);
    const printable = String.fromCharCode(...line).replace(/[^ -~]/g, '.');
    lines.push(`${offset.toString(16).padStart(4, '0')}  ${hex(line).padEnd(47)}  ${printable}`);
  }
  return lines.join('\n');
}

export const preview = (message) => (isBinary(message) ? `binary: ${hex(bodyOf(message).subarray(0, 24))}` : message.payload.slice(0, 200));

function lastDeath(vhost, headers) {
  const death = headers?.['x-death']?.[0];
  if (typeof death?.queue !== 'string') return null; // any publisher can set this header to anything
  return html`${`${death.reason}`} in ${queueLink(vhost, death.queue)}${typeof death.time === 'number' && ` at ${time(death.time * 1000)}`}`;
}

export function Message({ vhost, message }) {
  const { headers, ...properties } = message.properties;
  const body = bodyOf(message);
  const shownBytes = isBinary(message) ? Math.min(body.length, dumpedBytes) : body.length;
  return html`<div class="message">
    <${Facts} of=${{
      Exchange: exchangeLink(vhost, message.exchange),
      'Routing key': message.routing_key || null,
      Redelivered: message.redelivered && 'yes',
      'Dead-lettered': lastDeath(vhost, headers),
      Properties: html`<${Pairs} of=${properties} />`,
      Headers: html`<${Pairs} of=${headers} />`,
    }} />
    <pre class=${isBinary(message) ? 'dump' : null} tabindex="0">${isBinary(message) ? hexDump(body.subarray(0, shownBytes)) : message.payload}</pre>
    <p class="muted">
      ${shownBytes < message.payload_bytes && `The first ${bytes(shownBytes)} of `}${bytes(message.payload_bytes)}
      ${body.length === message.payload_bytes &&
        html`<button class="quiet" onClick=${() => download(new Blob([body]), 'message.bin')}>Download body</button>`}
    </p>
  </div>`;
}
