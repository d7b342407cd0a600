// Fields that edit one property of a draft.
import { html, useId, useState } from '../view.js';

/** Returns a draft, and bind(name), which gives a field the props to edit that property. */
export function useDraft(initial) {
  const [draft, setDraft] = useState(initial);
  return [draft, (name) => ({ name, value: draft[name], set: (value) => setDraft((last) => ({ ...last, [name]: value })) })];
}

/** Runs one change at a time, and keeps its error. */
export function useAction() {
  const [state, setState] = useState({});
  async function run(change) {
    if (state.busy) return;
    setState({ busy: true });
    try {
      await change();
      setState({});
    } catch (error) {
      setState({ error });
    }
  }
  return { ...state, run };
}

const Labelled = ({ label, hint, children }) => html`<label class="field"><span>${label}</span>${children}${hint && html`<small>${hint}</small>`}</label>`;

const MAX_SUGGESTIONS = 50;

export function Input({ label, hint, set, suggestions, ...props }) {
  const list = useId();
  const near = suggestions?.filter((s) => s.includes(props.value)).slice(0, MAX_SUGGESTIONS);
  return html`<${Labelled} label=${label} hint=${hint}>
    <input autocomplete="off" spellcheck=${false} list=${near && list} onInput=${(e) => set(e.target.value)} ...${props} />
    ${near && html`<datalist id=${list}>${near.map((s) => html`<option value=${s} />`)}</datalist>`}
  <//>`;
}

export const TextArea = ({ label, hint, set, ...props }) => html`<${Labelled} label=${label} hint=${hint}>
  <textarea rows="10" spellcheck=${false} onInput=${(e) => set(e.target.value)} ...${props} />
<//>`;

export const Checkbox = ({ label, name, value, set }) =>
  html`<label class="option"><input type="checkbox" name=${name} checked=${value} onChange=${(e) => set(e.target.checked)} />${label}</label>`;

/** `options` lists [value, label] pairs. */
export const Choice = ({ label, name, value, set, options }) => html`<fieldset class="field">
  <legend>${label}</legend>
  <div class="row">
    ${options.map(([option, text]) => html`<label class="option boxed">
      <input type="radio" name=${name} value=${option} checked=${option === value} onChange=${() => set(option)} />${text}
    </label>`)}
  </div>
</fieldset>`;

/** Splits a list that was typed with commas or spaces. */
export const words = (text) => text.split(/[\s,]+/).filter(Boolean);
