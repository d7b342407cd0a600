import { count, matcher } from '../format.js';
import { useQuery } from '../router.js';
import { html, useMemo, useState } from '../view.js';
import { Empty } from './notices.js';

// Search and order cover every row, but only this many are drawn at a time.
const PAGE = 100;

const collator = new Intl.Collator(undefined, { numeric: true });
const compare = (a, b) => (typeof a === 'string' ? collator.compare(a, b) : a - b);

/**
 * A column is {title, cell(row)}, and can be sorted if it has order(row).
 * With text(row), the page's search applies. `empty` shows in place of no rows.
 */
export function Table({ rows, columns, rowKey, text, empty }) {
  const search = useQuery('q');
  const [limit, setLimit] = useState(PAGE);
  const [sort, setSort] = useState({});
  const found = useMemo(() => {
    const matches = matcher(search);
    const kept = text && search ? rows.filter((row) => matches(text(row))) : rows;
    const order = columns.find((column) => column.title === sort.title)?.order;
    return order ? kept.toSorted((a, b) => sort.sign * compare(order(a), order(b))) : kept;
  }, [rows, search, sort]);

  if (!rows.length) return empty;
  if (!found.length) return html`<${Empty} icon="search" title="Nothing matches">No row of ${rows.length.toLocaleString('en')} holds “${search}”.<//>`;

  function header({ title, order }) {
    const sign = sort.title === title ? sort.sign : 0;
    return html`<th scope="col" aria-sort=${sign ? (sign > 0 ? 'ascending' : 'descending') : null}>
      ${order ? html`<button onClick=${() => setSort({ title, sign: -sign || 1 })}>${title}</button>` : title}
    </th>`;
  }
  return html`<div class="card scrolls">
    <table>
      <thead><tr>${columns.map(header)}</tr></thead>
      <tbody>${found.slice(0, limit).map((row) => html`<tr key=${rowKey(row)}>${columns.map(({ cell, kind }) => html`<td class=${kind}>${cell(row)}</td>`)}</tr>`)}</tbody>
    </table>
    ${found.length > limit && html`<div class="more">
      Showing ${limit.toLocaleString('en')} of ${count(found.length, 'row')}
      <button onClick=${() => setLimit(limit + 2 * PAGE)}>Show more</button>
    </div>`}
  </div>`;
}
