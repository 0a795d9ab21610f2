// One query's rankings side by side, from the data that report/rankings.py embeds.
// Preact puts every value into the page as text, so nothing here needs escaping.
"use strict";
rankgauge.html = htm.bind(preact.h);
rankgauge.embedded = (id) => JSON.parse(document.getElementById(id).textContent);

rankgauge.Rankings = (() => {
  const { html, embedded } = rankgauge;
  const LONG = 90; // Longer text is cut to a few lines until it is opened.
  let data; // It is large, so it is parsed when the first query is opened.

  // The rows that a table of columns holds for one run and query.
  function rowsOf({ starts, ...columns }, run, query) {
    const list = run * data.queries + query;
    const row = (at) => Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, values[at]]));
    return Array.from({ length: starts[list + 1] - starts[list] }, (_, offset) => row(starts[list] + offset));
  }

  const Text = ({ text }) =>
    text.length > LONG ? html`<details class="text"><summary><bdi>${text}</bdi></summary></details>` : html`<bdi class="text">${text}</bdi>`;

  function Item({ row, best, children }) {
    const id = data.ids[row.item], text = data.texts?.[row.item];
    const grade = row.repeat ? "repeat" : row.grade === null ? "?" : row.grade.toLocaleString("en", { maximumSignificantDigits: 3 });
    const shade = row.repeat || !(row.grade > 0) ? 0 : Math.ceil((3 * row.grade) / best);
    return html`<div class="item">
      <span class="grade depth-${shade}" title=${grade === "?" ? "unjudged" : "grade"}>${grade}</span>
      <div><${Text} text=${text ?? id} /><small>${text && html`<bdi>${id}</bdi>`}${children}</small></div>
    </div>`;
  }

  function Move({ row: { position, before, repeat } }) {
    if (repeat || before === position) return null;
    if (!before) return html`<span class="move">new</span>`;
    return html`<span class="move">${before > position ? "↑" : "↓"} from ${before}</span>`;
  }

  const Ranked = ({ row, best, moves }) => row.unlisted ? html`<em>and ${row.unlisted} more, tied ${row.position}–${row.last}</em>` : html`<${Item} row=${row} best=${best}>
    ${row.last > row.position && html`<span>tied ${row.position}–${row.last}</span>`}${moves && html`<${Move} row=${row} />`}
  <//>`;

  const Missed = ({ row, best, moves }) => html`<${Item} row=${row} best=${best}>
    <span>${row.position ? `at ${row.position}` : `not in the first ${data.searched}`}</span>
    ${moves && row.before > 0 && row.before !== row.position && html`<span class="move">was ${row.before}</span>`}
  <//>`;

  // A tie that crosses the cutoff can have more items than the page holds. A last row counts them.
  function withRestOfTie(rows) {
    const { position, last } = rows.at(-1) ?? {};
    const unlisted = last - position + 1 - rows.filter((row) => row.position === position).length;
    return last > position && unlisted > 0 ? [...rows, { position, last, unlisted }] : rows;
  }

  // A line of the table for each row of the longest list. The first `numbered` show their position.
  const lines = (lists, cell, numbered = 0) =>
    Array.from({ length: Math.max(1, ...lists.map((rows) => rows.length)) }, (_, at) => html`<tr>
      <th scope="row">${at < numbered && at + 1}</th>${lists.map((rows, column) => html`<td>${cell(rows[at], column, at)}</td>`)}
    </tr>`);

  // `runs` has the index and name of each run to show, and the counts of its missed and unjudged items.
  return function Rankings({ query, runs, chosen }) {
    data ??= embedded("rankings-data");
    const ranked = runs.map((run) => rowsOf(data.ranked, run.index, query));
    const missed = runs.map((run) => rowsOf(data.missed, run.index, query));
    const ideal = rowsOf(data.ideal, data.own_ideals ? chosen.index : 0, query);
    const best = Math.max(...[ideal, ...ranked, ...missed].flat().map((row) => row.grade));
    const moves = (column) => runs[column]?.index > 0;
    const nothing = (column) => (column === runs.length ? "nothing is relevant" : data.absent[runs[column].index].includes(query) ? "not in the run" : "no results");
    const count = (run, column) => `${run.missed || "none"}${run.missed > missed[column].length ? `; the first ${missed[column].length} are shown` : ""}`;
    return html`<div class="scroll" tabindex="0" key=${query}><table class="rankings">
      <thead><tr>
        <th>#</th>
        ${runs.map((run) => html`<th scope="col"><bdi>${run.name}</bdi><small>${run.summary}</small></th>`)}
        <th scope="col">ideal${data.own_ideals && runs.length > 1 && html` for <bdi>${chosen.name}</bdi>`}</th>
      </tr></thead>
      <tbody class="ranked">
        ${lines([...ranked.map(withRestOfTie), ideal], (row, column, at) => (row ? html`<${Ranked} row=${row} best=${best} moves=${moves(column)} />` : at === 0 && html`<em>${nothing(column)}</em>`), data.depth)}
      </tbody>
      <tbody class="missed">
        <tr><th></th>${runs.map((run, column) => html`<th>Relevant, but missed: ${count(run, column)}</th>`)}</tr>
        ${missed.some((rows) => rows.length) && lines(missed, (row, column) => row && html`<${Missed} row=${row} best=${best} moves=${moves(column)} />`)}
      </tbody>
    </table></div>`;
  };
})();
