// The table of queries, to search, filter and sort, from the data that report/explorer.py embeds.
// A row is an index into that data's columns. The address names the open query: #query=ID&run=NAME.
"use strict";
(() => {
  const { html, embedded, view, Rankings, Moves } = rankgauge;
  const PAGE = 15, MOST_SIDE_BY_SIDE = 3;
  const data = embedded("explorer-data"), root = document.getElementById("explorer");
  const { ids, texts, runs, metrics, segments, edges } = data;
  const comparing = runs.length > 1, everyRow = [...ids.keys()];
  const usualSort = (metric) => (comparing ? { key: "difference", sign: data.directions[metric] } : null);
  const unfiltered = () => ({ search: "", bin: "", chosen: segments.map(() => "") });
  const state = { ...unfiltered(), run: data.run, metric: 0, sort: usualSort(0), page: 0, open: null, allRuns: false };

  const count = (number) => number.toLocaleString("en");
  const fixed = (value) => value?.toFixed(4) ?? "-";
  const signed = (value) => (value > 0 ? "+" : "") + fixed(value);
  const folded = (text) => text.normalize("NFKD").replace(/\p{Mn}/gu, "").toLowerCase();
  const alphabet = new Intl.Collator("en", { numeric: true });
  const name = (row) => texts?.[row] ?? ids[row];
  const value = (run, row, metric = state.metric) => data.values[metric][run][row];
  const difference = (row) => (value(0, row) === null ? null : value(state.run, row) - value(0, row));
  const link = (row, run = state.run) => `#${new URLSearchParams({ query: ids[row], ...(runs.length > 2 && { run: runs[run] }) })}`;
  const searchable = everyRow.map((row) => folded(`${ids[row]} ${texts?.[row] ?? ""}`));

  // A table that starts with the losses still does after a change to a metric in which lower is better.
  function measuredBy(metric) {
    const { sort } = state, turn = data.directions[metric] * data.directions[state.metric];
    return { metric, sort: sort?.key === "difference" ? { ...sort, sign: sort.sign * turn } : sort };
  }

  // Each column has what it sorts by, and how a cell shows that.
  function columns() {
    const number = (key, title, of, show = fixed) => ({ key, title, of, style: "number", cell: (row) => show(of(row)) });
    const toned = (gap) => html`<span class="toned ${["bad", "", "good"][Math.sign(gap * data.directions[state.metric]) + 1]}">${signed(gap)}</span>`;
    const whole = (amount) => (amount === null ? "-" : count(amount));
    const weight = (amount) => (amount > 0 && amount < 1 ? amount.toLocaleString("en", { maximumSignificantDigits: 3 }) : whole(amount));
    return [
      {
        key: "query", title: "query", of: name, style: "query",
        cell: (row) => html`<div><a href=${link(row)}><bdi>${name(row)}</bdi></a>${name(row) !== ids[row] && html`<small><bdi>${ids[row]}</bdi></small>`}</div>`,
      },
      ...segments.map(({ by, values, codes }) => ({ key: `by ${by}`, title: by, of: (row) => codes[row], style: "extra", cell: (row) => html`<bdi>${values[codes[row]]}</bdi>` })),
      data.weights && { ...number("weight", "weight", (row) => data.weights[row], weight), style: "number extra" },
      comparing && number("baseline", runs[0], (row) => value(0, row)),
      number("value", comparing ? runs[state.run] : metrics[state.metric], (row) => value(state.run, row)),
      comparing && number("difference", "difference", difference, toned),
      ...Object.entries(data.counts).map(([key, byRun]) => ({ ...number(key, key, (row) => byRun[state.run][row], whole), style: "number extra" })),
    ].filter(Boolean);
  }

  // The histogram is of the first metric, and its outer bins take in whatever lies beyond them.
  function inBin(row) {
    const [run, bin] = state.bin.split(" ").map(Number), own = value(run, row, 0);
    return own !== null && (bin === 0 || own >= edges[bin]) && (bin === edges.length - 2 || own < edges[bin + 1]);
  }

  function matching() {
    const search = state.search.trim(), words = folded(search).split(/\s+/);
    const rows = everyRow.filter((row) =>
      words.every((word) => searchable[row].includes(word))
      && segments.every(({ codes }, at) => state.chosen[at] === "" || codes[row] === Number(state.chosen[at]))
      && (state.bin === "" || inBin(row)));
    const column = columns().find(({ key }) => key === state.sort?.key);
    if (column) {
      const keys = everyRow.map(column.of), order = column.key === "query" ? alphabet.compare : (a, b) => a - b;
      rows.sort((a, b) => (keys[a] === null) - (keys[b] === null) || state.sort.sign * order(keys[a], keys[b]));
    }
    return rows.sort((a, b) => (ids[b] === search) - (ids[a] === search)); // An exact id comes first.
  }

  const Select = ({ label, value, options, onChange }) => html`<label><bdi>${label}</bdi>
    <select aria-label=${label} value=${value} onChange=${(event) => onChange(event.target.value)}>
      ${options.map(([key, text]) => html`<option value=${key}>${text}</option>`)}
    </select></label>`;

  function Filters() {
    const binRun = state.bin === "" ? state.run : Number(state.bin.split(" ")[0]);
    const bins = edges.slice(1).map((high, bin) => [`${binRun} ${bin}`, `${edges[bin]} to ${high}`]);
    return html`<div class="filters">
      <label class="search">Search
        <input type="search" placeholder=${texts ? "Text or id" : "Query"} value=${state.search} onInput=${(event) => update({ search: event.target.value })} /></label>
      ${runs.length > 2 && html`<${Select} label="Run" value=${state.run} options=${[...runs.entries()].slice(1)} onChange=${(run) => update({ run: Number(run), bin: "" })} />`}
      ${(metrics.length > 1 || comparing) && html`<${Select} label="Metric" value=${state.metric} options=${[...metrics.entries()]} onChange=${(metric) => update(measuredBy(Number(metric)))} />`}
      ${segments.map(({ by, values }, at) => html`<${Select} label=${by} value=${state.chosen[at]} options=${[["", "all"], ...values.entries()]}
        onChange=${(code) => update({ chosen: state.chosen.with(at, code) })} />`)}
      <${Select} label=${comparing ? `${metrics[0]} of ${runs[binRun]}` : metrics[0]} value=${state.bin} options=${[["", "any"], ...bins]} onChange=${(bin) => update({ bin })} />
      <button onClick=${() => update({ ...unfiltered(), sort: usualSort(state.metric) })}>Reset</button>
    </div>`;
  }

  function Table({ rows }) {
    const all = columns(), signOf = (key) => (state.sort?.key === key ? state.sort.sign : 0);
    return html`<div class="scroll"><table class="queries">
      <thead><tr>${all.map(({ key, title, style }) => html`<th key=${key} scope="col" class=${style} aria-sort=${["descending", "none", "ascending"][signOf(key) + 1]}>
        <button onClick=${() => update({ sort: { key, sign: -signOf(key) || 1 } })}><bdi>${title}</bdi></button></th>`)}</tr></thead>
      <tbody>${rows.map((row) => html`<tr key=${row}>${all.map(({ cell, style }) => html`<td class=${style}>${cell(row)}</td>`)}</tr>`)}</tbody>
    </table></div>`;
  }

  function Pages({ total }) {
    const first = state.page * PAGE, last = Math.min(first + PAGE, total);
    const filtered = total < ids.length ? `, from ${count(ids.length)} on this page` : "";
    return html`<div class="bar">
      <span role="status">${total ? `Queries ${count(first + 1)}–${count(last)} of ${count(total)}${filtered}` : "No query matches."}</span>
      <button disabled=${!first} onClick=${() => update({ page: state.page - 1 })}>Previous</button>
      <button disabled=${last === total} onClick=${() => update({ page: state.page + 1 })}>Next</button>
    </div>`;
  }

  function Query({ row, rows }) {
    const at = rows.indexOf(row), go = (...to) => location.replace(link(...to));
    const visible = [...runs.keys()].filter((run) => run === state.run || !view.hidden.has(runs[run]));
    const many = visible.length > MOST_SIDE_BY_SIDE;
    const described = (index) => {
      const unjudged = data.counts.unjudged?.[index][row];
      const summary = [...metrics.map((metric, m) => `${metric} ${fixed(value(index, row, m))}`), ...(unjudged ? [`${unjudged} unjudged`] : [])];
      return { index, name: runs[index], summary: summary.join(" · "), missed: data.counts.missed?.[index][row] };
    };
    const shown = visible.filter((run) => !many || state.allRuns || run === 0 || run === state.run);
    return html`
      <div class="bar">
        <h2 id="query-name"><bdi>${name(row)}</bdi></h2>
        <button disabled=${at < 1} onClick=${() => go(rows[at - 1])}>Previous</button>
        <button disabled=${at < 0 || at === rows.length - 1} onClick=${() => go(rows[at + 1])}>Next</button>
        <${Close} />
      </div>
      <p class="about">
        ${name(row) !== ids[row] && html`<span>id <bdi>${ids[row]}</bdi></span>`}
        ${segments.map(({ by, values, codes }) => html`<span><bdi>${by}</bdi> <bdi>${values[codes[row]]}</bdi></span>`)}
        <a href=${link(row)}>Link to this query</a>
      </p>
      ${many && html`<div class="chips">
        ${visible.filter((run) => run > 0).map((run) => html`<button aria-pressed=${run === state.run} onClick=${() => go(row, run)}><bdi>${runs[run]}</bdi> ${fixed(value(run, row))}</button>`)}
        <label><input type="checkbox" checked=${state.allRuns} onChange=${() => update({ allRuns: !state.allRuns, page: state.page })} /> All side by side</label>
      </div>`}
      ${data.counts.missed && html`<${Rankings} query=${row} runs=${shown.map(described)} chosen=${described(state.run)} />`}
      ${Moves && html`<${Moves} query=${row} summary=${described(0).summary} />`}
      <p class="aside">${data.legend}</p>`;
  }

  const Close = () => html`<button autofocus onClick=${() => root.querySelector("dialog").close()}>Close</button>`;

  function Explorer() {
    const rows = matching(), row = ids.indexOf(state.open);
    const closed = () => {
      history.replaceState(null, "", "#explorer");
      update({ open: null, page: state.page });
    };
    return html`
      <${Filters} />
      <${Table} rows=${rows.slice(state.page * PAGE, (state.page + 1) * PAGE)} />
      <${Pages} total=${rows.length} />
      <dialog aria-labelledby="query-name" onClose=${closed}>
        ${row >= 0 ? html`<${Query} row=${row} rows=${rows} />`
          : state.open !== null && html`<div class="bar"><h2 id="query-name">This page does not hold the query <bdi>${state.open}</bdi>.</h2><${Close} /></div>`}
      </dialog>`;
  }

  const RunSwitches = () => runs.map((run, index) => html`<label>
    <input type="checkbox" checked=${!view.hidden.has(run)} style=${{ accentColor: rankgauge.paint("", index) }} onChange=${() => rankgauge.toggle(run)} />
    <bdi>${run}</bdi></label>`);

  function update(changes) {
    Object.assign(state, { page: 0 }, changes);
    if (view.pair[1] !== runs[state.run] && runs.length > 2) {
      view.pair = [runs[0], runs[state.run]];
      rankgauge.draw();
    }
    preact.render(html`<${Explorer} />`, root);
    if (runs.length > 2) preact.render(html`<${RunSwitches} />`, document.getElementById("runs"));
    const dialog = root.querySelector("dialog");
    if (dialog.open !== (state.open !== null)) dialog.open ? dialog.close() : dialog.showModal();
  }

  function followAddress() {
    const asked = new URLSearchParams(location.hash.slice(1)), run = runs.indexOf(asked.get("run"));
    update({ open: asked.get("query"), run: run > 0 ? run : state.run, page: state.page });
  }

  // A click on a chart's bar or row shows its queries.
  function followPick({ detail: { run, bin, segment } }) {
    const index = Math.max(0, runs.indexOf(run));
    update({
      ...unfiltered(), ...measuredBy(0), run: index || state.run, bin: bin === undefined ? "" : `${index} ${bin}`,
      chosen: segments.map(({ by, values }) => (by === segment?.[0] ? String(values.indexOf(segment[1])) : "")),
    });
    root.closest("section").scrollIntoView();
  }

  addEventListener("hashchange", followAddress);
  document.addEventListener("rankgauge:pick", followPick);
  document.addEventListener("rankgauge:toggle", () => update({ page: state.page }));
  followAddress();
})();
