// The parts that pages are laid out with.
import { visible } from '../format.js';
import { formatValue } from '../json.js';
import { html, useLayoutEffect } from '../preact.js';
import { href, listHref, route } from '../route.js';

// Header names the page. "parent" is the title of the list that it belongs to, and its children are its actions.
export function Header({ title, parent, detail, children }) {
  useLayoutEffect(() => {
    document.title = `${title} · Leveret`;
  }, [title]);
  return html`<header class="heading">
    <div>
      ${parent && html`<a class="parent" href=${listHref(parent.toLowerCase())}>${parent}</a>`}
      <h1>${visible(title)}</h1>
      ${detail && html`<p class="detail">${detail}</p>`}
    </div>
    <div class="actions">${children}</div>
  </header>`;
}

export const Card = ({ title, actions, children }) => html`<section class="card">
  ${title && html`<header><h2>${title}</h2><div class="actions">${actions}</div></header>`}${children}
</section>`;

export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;

export const Problem = ({ error }) => error && html`<p class="problem" role="alert">${error.message}</p>`;

// Pending stands in for data that has not come, or could not.
export const Pending = ({ error }) => (error ? html`<${Problem} error=${error} />` : html`<p class="empty loading">Loading…</p>`);

// Missing stands in for the page of one thing, until that has been read.
export const Missing = ({ title, parent, error }) => html`<${Header} title=${title} parent=${parent} />
  ${error?.status === 404
    ? html`<${Empty}>This does not exist, or no longer does. <a href=${listHref(parent.toLowerCase())}>See all ${parent.toLowerCase()}</a>.<//>`
    : html`<${Pending} error=${error} />`}`;

export const Badge = ({ tone = '', children }) => html`<span class="badge ${tone}">${children}</span>`;

// badges shows the names of the features that are on.
export const badges = (features) =>
  html`<span class="badges">${Object.entries(features).map(([name, on]) => on && html`<${Badge}>${name}<//>`)}</span>`;

const stateTones = { running: 'good', ready: 'good', up: 'good', blocked: 'bad', terminated: 'bad', error: 'bad', idle: '' };
export const State = ({ value }) => value && html`<${Badge} tone=${stateTones[value] ?? 'warn'}>${value}<//>`;

// Definitions leaves out the entries that have no value.
const Definitions = ({ kind, entries }) => html`<dl class=${kind}>
  ${Object.entries(entries).map(([label, value]) =>
    value != null && value !== false && html`<div key=${label}><dt>${label}</dt><dd>${value}</dd></div>`)}
</dl>`;

export const Figures = ({ of }) => html`<${Definitions} kind="figures" entries=${of} />`;
export const Facts = ({ of }) => html`<${Definitions} kind="facts" entries=${of} />`;

// Pairs shows a table of arguments or headers.
export function Pairs({ of }) {
  const entries = Object.entries(of ?? {});
  if (!entries.length) return html`<span class="muted">none</span>`;
  return html`<ul class="pairs">
    ${entries.map(([key, value]) => html`<li><span class="muted">${visible(key)}:</span> ${formatValue(value)}</li>`)}
  </ul>`;
}

// Tabs shows the panel that the address names, or the first. Each key of "panels" is a tab's title.
export function Tabs({ panels }) {
  const { segments, query } = route.get();
  const titles = Object.keys(panels);
  const current = titles.find((title) => title.toLowerCase() === query.tab) ?? titles[0];
  return html`<nav class="tabs" aria-label="Views">
      ${titles.map((title) => html`
        <a href=${href(segments, { tab: title.toLowerCase() })} aria-current=${title === current ? 'page' : null}>${title}</a>`)}
    </nav>
    <div class="stack" key=${current}>${panels[current]}</div>`;
}
