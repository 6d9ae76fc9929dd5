// parseJSON keeps the digits of 64-bit integers, which a JavaScript number would round: headers often hold ids.
export function parseJSON(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === 'number' && /^-?\d{16,}$/.test(context?.source) && !Number.isSafeInteger(value)
      ? JSON.rawJSON(context.source)
      : value,
  );
}

// parseValue reads what was typed for a header or an argument: JSON if it is JSON, and otherwise text.
export function parseValue(text) {
  try {
    return parseJSON(text);
  } catch {
    return text;
  }
}

// formatValue is the reverse of parseValue: text is quoted only if it would read as something else.
export const formatValue = (value) =>
  typeof value === 'string' && value !== '' && parseValue(value) === value ? value : JSON.stringify(value);

export function typeOf(value) {
  if (value === null) return 'null';
  if (Array.isArray(value)) return 'list';
  if (JSON.isRawJSON?.(value)) return 'number';
  return { string: 'text', object: 'table' }[typeof value] ?? typeof value;
}
