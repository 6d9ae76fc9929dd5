// The client of the broker's HTTP API.
import { parseJSON } from './json.js';
import { withQuery } from './route.js';
import { createStore } from './store.js';

// reachable is false from a request that got no answer until the next one that does.
export const reachable = createStore(true);

// outage is why a node of a cluster has no leader to pass requests to, or else empty.
export const outage = createStore('');

// user is what /api/whoami says: undefined until that is known, and null when logged out.
export const user = createStore(undefined);

export class Unreachable extends Error {
  constructor(method) {
    super(`The broker did not answer.${method === 'GET' ? '' : ' It may or may not have done this, so look before you try again.'}`);
  }
}

// A Refusal carries the broker's own reason.
export class Refusal extends Error {
  constructor({ error, reason }, status) {
    super(reason || error);
    Object.assign(this, { code: error, status });
  }
}

// path is a template tag that escapes the names put into an API path.
export const path = (parts, ...names) => String.raw(parts, ...names.map(encodeURIComponent));

// within narrows a collection to a vhost, if one is given.
export const within = (collection, vhost) => (vhost ? collection + path`/${vhost}` : collection);

// escapeAgain keeps names whole through a browser, which resolves "..", and through a proxy that decodes the path.
const escapeAgain = (resource) => resource.replaceAll('%', '%25').replaceAll('.', '%252E');

// send answers with the Response of a request that succeeded. A Blob is sent as it is, and any other body as JSON.
// It gives up after "patience" milliseconds.
export async function send(method, resource, { query = {}, body, headers, signal, patience = 20_000 } = {}) {
  const response = await fetch(withQuery(`api/${escapeAgain(resource)}`, query), {
    method,
    signal: AbortSignal.any([signal, AbortSignal.timeout(patience)].filter(Boolean)),
    cache: 'no-store',
    headers: { 'X-Leveret-Console': '1', 'X-Leveret-Escaped-Twice': '1', 'Content-Type': 'application/json', ...headers },
    body: body instanceof Blob ? body : JSON.stringify(body),
  }).catch((error) => {
    if (error.name === 'AbortError') throw error;
  });
  // A proxy answers 502 or 504 for a broker that is down.
  const answered = response !== undefined && response.status !== 502 && response.status !== 504;
  const problem = answered && !response.ok && await response.json().catch(() => ({ error: `HTTP ${response.status} ${response.statusText}` }));
  outage.set(problem.standby ? problem.reason : '');
  reachable.set(answered && !problem.standby);
  if (!reachable.get()) throw new Unreachable(method);
  if (response.ok) return response;
  throw new Refusal(problem, response.status);
}

async function call(method, resource, options) {
  const text = await (await send(method, resource, options)).text();
  return text ? parseJSON(text) : undefined;
}

export const get = (resource, query, signal) => call('GET', resource, { query, signal });
export const post = (resource, body, options) => call('POST', resource, { body, ...options });
export const patch = (resource, body, query) => call('PATCH', resource, { body, query });
export const remove = (resource, options) => call('DELETE', resource, options);

// create is a PUT that the broker refuses if the name is in use.
export const create = (resource, body) => call('PUT', resource, { body, headers: { 'If-None-Match': '*' } });

// readToEdit gives a thing as it is now, and a save that the broker refuses if someone else has changed it since.
export async function readToEdit(resource) {
  const response = await send('GET', resource);
  const headers = { 'If-Match': response.headers.get('ETag') };
  return { current: parseJSON(await response.text()), save: (body, method = 'PUT') => call(method, resource, { body, headers }) };
}

const dayMillis = 86_400_000;

// postLines yields each line of an answer that reports progress. The caller's signal is what ends the wait.
export async function* postLines(resource, body, signal) {
  const response = await send('POST', resource, { body, signal, headers: { Accept: 'application/x-ndjson' }, patience: dayMillis });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = '';
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (partial + chunk.value).split('\n');
    partial = lines.pop();
    for (const line of lines.map(parseJSON)) {
      if (line.error) throw new Refusal(line);
      yield line;
    }
  }
}
