// Grades the pairs that report/grading.py embeds. Preact puts every value into the page as text.
// All the work is one list of steps, [pair, grade], so undo drops the last and a reload reads it back.
"use strict";
(() => {
  const html = htm.bind(preact.h), root = document.getElementById("grading");
  const data = JSON.parse(document.getElementById("grading-data").textContent);
  const { grades, query, item } = data, pairs = [...query.codes.keys()], unanswered = new Set(data.unanswered);
  const FILE = `${decodeURIComponent(location.pathname.split("/").pop()).replace(/\.html?$/i, "") || "grades"}.csv`;
  const STORE = `rankgauge-grading-1-${data.name}`; // The format's version, then a hash of the pool.
  const SKIP = -1, AGAIN = -2; // AGAIN stands for no pair: it brings back the skipped ones.
  let steps = [], kept = true, downloaded = true;

  const count = (number) => number.toLocaleString("en");
  const isStep = (step) => Array.isArray(step) && (step[1] === AGAIN || (step[0] in pairs && (step[1] === SKIP || step[1] in grades)));

  function load() {
    try {
      const stored = JSON.parse(localStorage.getItem(STORE)) ?? [];
      steps = stored.filter(isStep);
    } catch { /* Whether storage works shows when it is written. */ }
  }

  function save() {
    try {
      localStorage.setItem(STORE, JSON.stringify(steps));
      kept = true;
    } catch {
      kept = false;
    }
  }

  // The grade of each pair that has one, the skipped pairs, and the pair that comes next.
  function progress() {
    const given = new Map(), skipped = new Set();
    for (const [pair, grade] of steps) {
      if (grade === AGAIN) skipped.clear();
      else if (grade === SKIP) skipped.add(pair);
      else given.set(pair, grade);
    }
    const next = pairs.find((pair) => !given.has(pair) && !skipped.has(pair) && !unanswered.has(pair));
    // A query with no results gets the lowest grade once the work has passed it, so a sample stays random.
    if (given.size || next === undefined) for (const pair of unanswered) if (!(pair > next)) given.set(pair, 0);
    return { given, skipped, next };
  }

  function change(newSteps) {
    [steps, downloaded] = [newSteps, false];
    save();
    draw();
  }

  function answer(grade) {
    const { next } = progress();
    if (next !== undefined) change([...steps, [next, grade]]);
  }
  const undo = () => steps.length && change(steps.slice(0, -1));
  const restart = () => confirm("Erase all the grades of this pool from this browser?") && change([]);

  function download() {
    const { given } = progress();
    const line = (row, grade) => {
      const [first, second, ...copies] = data.sheet.map((column) => column[row]);
      return [first, second, grade, ...copies].map((cell) => (/[\s",;|#]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell)).join(",");
    };
    const rows = pairs.filter((pair) => given.has(pair)).map((pair) => line(pair + 1, grades[given.get(pair)].cell));
    const text = [line(0, "grade"), ...rows, ""].join("\n");
    const file = new Blob([/[^\0-\x7f]/.test(text) ? "\ufeff" : "", text], { type: "text/csv" });
    const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: FILE });
    link.click();
    setTimeout(URL.revokeObjectURL, 60_000, link.href);
    downloaded = true;
  }

  function Pair({ pair }) {
    const [[queryId, queryText], [itemId, itemText]] = [query, item].map(({ distinct, codes }) => distinct[codes[pair]]);
    const caption = (kind, id, text) => html`<small>${kind}${text && text !== id && html` <bdi>${id}</bdi>`}</small>`;
    return html`<section id="pair" tabindex="0">
      ${caption("Query", queryId, queryText)}<h1 dir="auto">${queryText ?? queryId}</h1>
      ${caption("Item", itemId, itemText)}<p dir="auto">${itemText ?? itemId}</p>
    </section>`;
  }

  const Done = ({ given, skipped }) => html`<section id="done">
    <h1>${!pairs.length ? "Nothing to grade" : skipped.size ? `${count(skipped.size)} skipped, and the rest graded` : "All graded"}</h1>
    ${given.size > 0 && html`<p>Download the grades as <bdi>${FILE}</bdi> and hand the file back. rankgauge reads it as it is.</p>`}
    ${skipped.size > 0 && html`<button id="again" onClick=${() => change([...steps, [0, AGAIN]])}>Grade the skipped ones</button>`}
    ${steps.length > 0 && html`<button id="restart" onClick=${restart}>Start again</button>`}
  </section>`;

  // How many queries have both graded and ungraded pairs.
  function unfinished(given) {
    const started = new Set([...given.keys()].map((pair) => query.codes[pair]));
    return new Set(pairs.filter((pair) => !given.has(pair) && started.has(query.codes[pair])).map((pair) => query.codes[pair])).size;
  }

  function draw() {
    const { given, skipped, next } = progress(), over = next === undefined;
    const last = steps.at(-1)?.[1], open = data.sampled && unfinished(given);
    preact.render(html`
      ${!kept && html`<p class="banner" role="alert">This browser is not keeping your work, so a reload would lose it. Download it before you leave.</p>`}
      <div class="row">
        <p role="status">${count(given.size)} of ${count(pairs.length)} graded${skipped.size > 0 && `, ${count(skipped.size)} skipped`}</p>
        <p id="last">${last === SKIP ? "Last: skipped" : last >= 0 && `Last: ${grades[last].name}`}</p>
      </div>
      <progress max=${pairs.length} value=${given.size} aria-label="Pairs graded" />
      ${over ? html`<${Done} given=${given} skipped=${skipped} />` : html`<${Pair} key=${next} pair=${next} />`}
      ${data.sampled && html`<div class="row"><p id="whole">${open ? `Finish each query before you download: ${count(open)} ${open > 1 ? "are" : "is"} part-graded.` : given.size ? "No query is part-graded, so you can stop here." : "You can stop after any whole query."}</p></div>`}
      <div id="grades">${grades.map(({ key, name, meaning }, grade) => html`
        <button disabled=${over} aria-keyshortcuts=${key} onClick=${() => answer(grade)}>
          <strong>${name}</strong>${meaning && html`<span>${meaning}</span>`}${key !== name && html`<kbd>${key}</kbd>`}
        </button>`)}
      </div>
      <div class="row">
        <button id="undo" disabled=${!steps.length} onClick=${undo}>Undo <kbd>U</kbd></button>
        <button id="skip" disabled=${over} onClick=${() => answer(SKIP)}>Skip <kbd>S</kbd></button>
        <button id="download" class=${over && given.size ? "due" : ""} disabled=${!given.size} onClick=${download}>Download grades</button>
      </div>`, root);
  }

  addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase(), command = event.ctrlKey || event.metaKey;
    const undoes = command ? key === "z" && !event.shiftKey : key === "u" || key === "backspace";
    // A key that is held down would grade pairs that nobody has read.
    if (event.repeat || event.altKey || (command && !undoes)) return;
    const grade = grades.findIndex((each) => each.key === key);
    if (undoes) undo();
    else if (key === "s") answer(SKIP);
    else if (grade >= 0) answer(grade);
    else return;
    event.preventDefault();
  });
  // Another tab may have the same pool open.
  addEventListener("storage", (event) => event.key === STORE && (load(), draw()));
  addEventListener("beforeunload", (event) => !kept && !downloaded && steps.length && event.preventDefault());

  load();
  save();
  draw();
})();
