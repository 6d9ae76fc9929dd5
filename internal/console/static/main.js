import { outage, reachable, user } from './api.js';
import { Dialogs } from './components/dialog.js';
import { Notices } from './components/notices.js';
import { Login } from './pages/login.js';
import { html, render } from './preact.js';
import { resumeSession } from './session.js';
import { Shell } from './shell.js';

function Console() {
  const current = user.use();
  const reason = outage.use();
  return html`
    <div role="alert" class="connection">
      ${!reachable.use() && html`<p>Connection to the broker lost${reason && ` (${reason})`}. What you see may be out of date. Trying again…</p>`}
    </div>
    ${current === null && html`<${Login} />`}
    ${current && html`<${Shell} key=${current.name} user=${current} /><${Dialogs} />`}
    <${Notices} />
  `;
}

resumeSession();
render(html`<${Console} />`, document.body);
