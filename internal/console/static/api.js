// The client of the broker's HTTP API.
import { parseJSON } from './json.js';
import { withQuery } from './route.js';
import { createStore } from './store.js';

// reachable is false from a request that got no answer until the next one that does.
export const reachable = createStore(true);

// user is what /api/whoami says: undefined until that is known, and null when logged out.
export const user = createStore(undefined);

export class Unreachable extends Error {
  message = 'The broker cannot be reached.';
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

// send answers with the Response of a request that succeeded. A Blob is sent as it is, and any other body as JSON.
export async function send(method, resource, { query = {}, body, signal, accept = 'application/json' } = {}) {
  if (resource.split('/').some((segment) => segment === '.' || segment === '..')) {
    // The browser would resolve the segment, and the request would act on something else.
    throw new Error('A browser cannot address the names "." and "..". Use leveretctl for them.');
  }
  const response = await fetch(withQuery(`api/${resource}`, query), {
    method,
    signal,
    cache: 'no-store',
    headers: { 'X-Leveret-Console': '1', 'Content-Type': 'application/json', Accept: accept },
    body: body instanceof Blob ? body : JSON.stringify(body),
  }).catch((error) => {
    if (error.name === 'AbortError') throw error;
  });
  // A proxy answers 502 or 504 for a broker that is down.
  reachable.set(response !== undefined && response.status !== 502 && response.status !== 504);
  if (!reachable.get()) throw new Unreachable();
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ error: `HTTP ${response.status} ${response.statusText}` }));
  throw new Refusal(problem, response.status);
}

async function call(method, resource, options) {
  const text = await (await send(method, resource, options)).text();
  return text ? parseJSON(text) : undefined;
}

export const get = (resource, query, signal) => call('GET', resource, { query, signal });
export const put = (resource, body = {}) => call('PUT', resource, { body });
export const post = (resource, body, query) => call('POST', resource, { body, query });
export const patch = (resource, body) => call('PATCH', resource, { body });
export const remove = (resource, options) => call('DELETE', resource, options);

// postLines yields each line of an answer that reports progress.
export async function* postLines(resource, body, signal) {
  const response = await send('POST', resource, { body, signal, accept: 'application/x-ndjson' });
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
