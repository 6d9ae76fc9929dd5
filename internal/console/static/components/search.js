import { html, useLayoutEffect, useRef, useState } from '../preact.js';
import { route, setQuery } from '../route.js';

const typingMillis = 200;

// Search is a box whose text goes into a parameter of the address once typing pauses.
export function Search({ label, parameter = 'q', placeholder = label }) {
  const applied = route.get().query[parameter] ?? '';
  const [draft, setDraft] = useState(null);
  const timer = useRef();
  useLayoutEffect(() => () => clearTimeout(timer.current), []);

  function type({ target: { value } }) {
    setDraft(value);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => {
      // One step of history for a search, not one for each letter.
      setQuery({ [parameter]: value, page: null, cursor: null }, { replace: applied !== '' });
      setDraft(null);
    }, typingMillis);
  }
  return html`<input type="search" aria-label=${label} placeholder=${placeholder} value=${draft ?? applied} onInput=${type}
    autocapitalize="off" spellcheck=${false} />`;
}
