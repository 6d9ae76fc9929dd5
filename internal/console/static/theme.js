// The theme follows the system until the user chooses one.
import { createStore } from './store.js';

const saved = 'leveret.theme';
const systemIsDark = matchMedia('(prefers-color-scheme: dark)');

export const theme = createStore();

function applyTheme() {
  const name = localStorage.getItem(saved) ?? (systemIsDark.matches ? 'dark' : 'light');
  document.documentElement.dataset.theme = name;
  theme.set(name);
}

export function chooseTheme(name) {
  localStorage.setItem(saved, name);
  applyTheme();
}

systemIsDark.addEventListener('change', applyTheme);
applyTheme();
