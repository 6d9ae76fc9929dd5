// Preact and its hooks, with htm's templates in place of JSX. Whatever a template is given becomes text, never markup.
import htm from './lib/htm/htm.js';
import { h } from './lib/preact/preact.js';

export { render } from './lib/preact/preact.js';
export * from './lib/preact/hooks.js';
export const html = htm.bind(h);
