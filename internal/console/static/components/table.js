// A table of rows, described by columns.
//
// A column is {title, field, cell, format, minor}. "field" is the dotted path that it shows and sorts by;
// "cell" draws a row in its own way; "format" marks a column of numbers; a "minor" one is left out on a phone.
import { count, rate, valueAt } from '../format.js';
import { html } from '../preact.js';
import { Empty } from './page.js';

export const countColumn = (title, field, minor) => ({ title, field, minor, format: count });
export const rateColumn = (title, counter) => ({ title, field: `${counter}_details.rate`, minor: true, format: (value) => rate(value ?? 0) });
export const vhostColumn = { title: 'Vhost', field: 'vhost', minor: true };

// actionsColumn gives each row buttons: actions(row) maps their labels to what they do.
export const actionsColumn = (actions) => ({
  title: 'Actions',
  unlabelled: true,
  cell: (row) => Object.entries(actions(row)).map(([label, act]) => html`<button class="quiet" onClick=${act}>${label}</button>`),
});

const classOf = (column) => [column.format && 'number', column.minor && 'minor', column.unlabelled && 'buttons'].filter(Boolean).join(' ');

function Cell({ column, row }) {
  if (column.cell) return html`<td class=${classOf(column)}>${column.cell(row)}</td>`;
  const value = valueAt(row, column.field);
  return html`<td class="${classOf(column)} ${value ? '' : 'muted'}">${column.format ? column.format(value) : value}</td>`;
}

function Heading({ column, order, onSort }) {
  const direction = column.field && order?.field === column.field ? (order.descending ? 'descending' : 'ascending') : null;
  return html`<th scope="col" class=${classOf(column)} aria-sort=${direction}>
    ${onSort && column.field
      ? html`<button onClick=${() => onSort(column)}>${column.title}</button>`
      : html`<span class=${column.unlabelled ? 'unseen' : null}>${column.title}</span>`}
  </th>`;
}

// identify(row) tells rows apart, so that an update changes their text and leaves focus and selection alone.
export function Table({ columns, rows, empty, order, onSort, identify = (row) => [row.vhost, row.name] }) {
  if (!rows.length) return html`<${Empty}>${empty}<//>`;
  return html`<div class="scroller">
    <table>
      <thead><tr>${columns.map((column) => html`<${Heading} column=${column} order=${order} onSort=${onSort} />`)}</tr></thead>
      <tbody>
        ${rows.map((row) => html`<tr key=${JSON.stringify(identify(row))}>
          ${columns.map((column) => html`<${Cell} column=${column} row=${row} />`)}
        </tr>`)}
      </tbody>
    </table>
  </div>`;
}
