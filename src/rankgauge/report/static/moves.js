// One query's two rankings with no grades, from the data that report/diff.py embeds.
"use strict";
rankgauge.Moves = (() => {
  const { html, embedded } = rankgauge;
  const LONG = 90;
  let data; // It is large, so it is parsed when the first query is opened.

  function moved(position, other, second) {
    if (!other) return second ? "new" : "gone";
    if (other === position) return null;
    return second ? `${other > position ? "↑" : "↓"} from ${other}` : `${other < position ? "↑" : "↓"} to ${other}`;
  }

  function Item({ run, at, second }) {
    const id = data.ids[run.item[at]], text = data.texts?.[run.item[at]], position = run.position[at], name = text ?? id;
    return html`<div class="item"><div>
      ${name.length > LONG ? html`<details class="text"><summary><bdi>${name}</bdi></summary></details>` : html`<bdi class="text">${name}</bdi>`}
      <small>${text && html`<bdi>${id}</bdi>`}${run.size[at] > 1 && html`<span>tied ${position}–${position + run.size[at] - 1}</span>`}
        <span class="move">${moved(position, run.other[at], second)}</span></small>
    </div></div>`;
  }

  return function Moves({ query, summary }) {
    data ??= embedded("rankings-data");
    const length = ({ starts }) => starts[query + 1] - starts[query];
    const cell = (run, column, line) =>
      line < length(run) ? html`<${Item} run=${run} at=${run.starts[query] + line} second=${column > 0} />` : line === 0 && html`<em>no results</em>`;
    return html`<p class="about">${summary}</p>
      <div class="scroll" tabindex="0" key=${query}><table class="rankings">
        <thead><tr><th>#</th>${data.runs.map((run) => html`<th scope="col"><bdi>${run.name}</bdi></th>`)}</tr></thead>
        <tbody class="ranked">${Array.from({ length: Math.max(1, ...data.runs.map(length)) }, (_, line) => html`<tr>
          <th scope="row">${line + 1}</th>${data.runs.map((run, column) => html`<td>${cell(run, column, line)}</td>`)}
        </tr>`)}</tbody>
      </table></div>`;
  };
})();
