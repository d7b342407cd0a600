import { severity } from '../format.js';
import { html } from '../view.js';
import { Status } from './badges.js';

/** Lists checks with their output, the worst first. */
export function Checks({ checks, scope }) {
  if (!checks.length) return html`<p class="faint">No health checks, which counts as passing.</p>`;
  return html`<ul class="checks">
    ${checks.toSorted((a, b) => severity(a.Status) - severity(b.Status)).map((check) => html`<li key=${check.CheckID}>
      <div class="row">
        <${Status} status=${check.Status} />
        <strong>${check.Name || check.CheckID}</strong>
        <span class="faint">${[scope(check), check.Type].filter(Boolean).join(' · ')}</span>
      </div>
      ${check.Notes && html`<p>${check.Notes}</p>`}
      ${check.Output && html`<pre>${check.Output}</pre>`}
    </li>`)}
  </ul>`;
}
