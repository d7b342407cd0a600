// Why one service can or cannot reach another.
import { route } from '../api.js';
import { useRead } from '../live.js';
import { toneIcons } from '../parts/badges.js';
import { FormDialog, openDialog } from '../parts/dialog.js';
import { Input, useAction, useDraft } from '../parts/form.js';
import { Icon } from '../parts/icon.js';
import { editIntention, findIntention, newIntention } from '../parts/intention.js';
import { Copyable, Notice } from '../parts/notices.js';
import { Loaded } from '../parts/page.js';
import { setQuery } from '../router.js';
import { html, useEffect, useRef, useState } from '../view.js';

const stepTones = { ok: 'good', warning: 'warn', failed: 'bad', unknown: 'plain' };

export const explain = (edge) => setQuery({ source: edge?.Source, destination: edge?.Destination });

/** A cure is a command, advice, or "advice: command". Only the command is for copying. */
function Cure({ text }) {
  const [, advice, command] = /^(?:(.*?:) )??((?:legate|curl) .*)$/s.exec(text) ?? [text, text];
  return html`${advice && html`<p class="advice">${advice}</p>`}${command && html`<${Copyable} text=${command} />`}`;
}

function Step({ Name, Status, Detail, Cure: cure }) {
  const tone = stepTones[Status] ?? 'plain';
  return html`<li class=${tone}>
    <span class="dot" role="img" aria-label=${Status}><${Icon} name=${toneIcons[tone]} /></span>
    <div><strong>${Name}</strong><p>${Detail}</p>${cure && html`<${Cure} text=${cure} />`}</div>
  </li>`;
}

/** The step that fails is the last, and may be below the fold. */
function StepList({ steps }) {
  const list = useRef();
  useEffect(() => void list.current.querySelector('.bad')?.scrollIntoView({ block: 'nearest' }), [steps.length]);
  return html`<ol class="steps" ref=${list}>${steps.map((step) => html`<${Step} ...${step} />`)}</ol>`;
}

/** It asks again when what the mesh shows of the two services changes. */
export function Explanation({ mesh, Source, Destination }) {
  const [asked, setAsked] = useState(0);
  const known = [
    mesh.Edges.find((edge) => edge.Source === Source && edge.Destination === Destination),
    mesh.Services.filter(({ Name }) => Name === Source || Name === Destination),
  ];
  const answer = useRead(route('internal/explain', { source: Source, destination: Destination }), JSON.stringify([asked, known]));
  const { error, run } = useAction();
  const edit = () => run(async () => {
    const pair = { SourceName: Source, DestinationName: Destination };
    const stored = await findIntention(pair);
    return stored ? editIntention(stored) : newIntention(pair);
  });
  return html`<aside class="explanation card" aria-label="Explanation">
    <header class="row">
      <h2 class="grow">${Source} → ${Destination}</h2>
      <button class="quiet" aria-label="Close the explanation" onClick=${() => explain(null)}><${Icon} name="cross" /></button>
    </header>
    <${Loaded} from=${answer}>${({ Works, Steps }) => html`
      <${Notice} tone=${Works ? 'good' : 'bad'}><strong>${Works ? 'This call works.' : 'This call does not work.'}</strong><//>
      <${StepList} steps=${Steps} />`}
    <//>
    ${error && html`<${Notice} tone="bad" icon="warning">${error.message}<//>`}
    <footer class="row"><button onClick=${edit}>Set the intention</button><button onClick=${() => setAsked(asked + 1)}>Check again</button></footer>
  </aside>`;
}

function PairForm({ names }) {
  const [draft, bind] = useDraft({ Source: '', Destination: '' });
  return html`<${FormDialog} title="Explain a call" action="Explain" save=${() => explain({ Source: draft.Source.trim(), Destination: draft.Destination.trim() })}>
    <div class="columns">
      <${Input} label="Source" required suggestions=${names} ...${bind('Source')} />
      <${Input} label="Destination" required suggestions=${names} ...${bind('Destination')} />
    </div>
  <//>`;
}

export const askForPair = (services = []) => openDialog(html`<${PairForm} names=${services.map((service) => service.Name)} />`);
