// The editor of arguments, headers and policy definitions. Its value is rows of [name, typed text].
import { formatValue, parseValue, typeOf } from '../json.js';
import { html } from '../preact.js';

export const toRows = (table) => Object.entries(table ?? {}).map(([name, value]) => [name, formatValue(value)]);

export function fromRows(rows) {
  if (rows.some(([name, text]) => !name && text)) throw new Error('A value has no name. Name it or remove its row.');
  return Object.fromEntries(rows.filter(([name]) => name).map(([name, text]) => [name, parseValue(text)]));
}

// "suggestions" maps well-known names to a hint at their values.
export function PairsEditor({ id, label, noun, value: rows, suggestions = {}, onChange }) {
  const edit = (index, side) => (event) => onChange(rows.with(index, rows[index].with(side, event.target.value)));
  return html`<fieldset class="pairs-editor">
    <legend>${label}</legend>
    <datalist id=${id}>${Object.entries(suggestions).map(([name, hint]) => html`<option value=${name}>${hint}</option>`)}</datalist>
    ${rows.map(([name, text], i) => html`<div>
      <input aria-label="Name of ${noun} ${i + 1}" list=${id} placeholder="name" value=${name} onInput=${edit(i, 0)} autocapitalize="off" />
      <input aria-label="Value of ${noun} ${i + 1}" placeholder=${Object.hasOwn(suggestions, name) ? suggestions[name] : 'value'}
        value=${text} onInput=${edit(i, 1)} autocapitalize="off" />
      <small title="Put a value in double quotes to make it text">${typeOf(parseValue(text))}</small>
      <button type="button" class="quiet" aria-label="Remove ${noun} ${i + 1}" onClick=${() => onChange(rows.toSpliced(i, 1))}>✕</button>
    </div>`)}
    <button type="button" class="quiet" onClick=${() => onChange([...rows, ['', '']])}>Add ${noun}</button>
  </fieldset>`;
}
