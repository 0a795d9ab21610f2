// Draws each <canvas data-chart> from its description (charts.py), in the stylesheet's colours.
"use strict";
window.rankgauge = (() => {
  const COLOURS = 10, MOST_BARS = 3, MOST_LINES = 5;
  const SHAPES = ["circle", "rect", "triangle", "rectRot"];
  // The names of hidden series, and the two that a histogram shows when there are too many for bars.
  const view = { hidden: new Set(), pair: [] };

  const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const paint = (tone, index) => css(tone || `series-${index % COLOURS}`);
  const shown = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 4 }) ?? "-";
  const axis = (text, more) => ({ title: { display: !!text, text }, border: { display: false }, ...more });
  const colour = (spec, index) => paint(spec.series[index].tone, index + (spec.series.filter((each) => !each.tone).length === 1));
  const announce = (name, detail) => document.dispatchEvent(new CustomEvent(`rankgauge:${name}`, { detail }));
  const coveringRules = (spec) => {
    const values = spec.rules.map(([, value]) => value);
    return values.length ? { suggestedMin: Math.min(...values), suggestedMax: Math.max(...values) } : {};
  };

  // Breaks text into lines, after punctuation where it can. Very long text loses its middle.
  function wrapped(text, letters) {
    const line = new RegExp(`.{1,${letters}}$|.{1,${letters - 1}}[ _+/=,-]|.{1,${letters}}`, "gsu");
    const lines = text.match(line) ?? [""];
    return lines.length > MOST_LINES ? [...lines.slice(0, 2), "…", ...lines.slice(-2)] : lines;
  }

  const kinds = {
    lines: (spec, width) => ({
      type: "line",
      height: spec.series.length > 6 && 280 + 14 * spec.series.length,
      labels: spec.labels,
      datasets: spec.series.flatMap((series, index) => {
        const ink = colour(spec, index);
        const hidden = view.hidden.has(series.name);
        const edge = { hidden, helper: true, borderWidth: 0, pointRadius: 0, pointHoverRadius: 0, backgroundColor: ink + "26" };
        const line = {
          label: series.name, data: series.values, borderColor: ink, backgroundColor: ink, borderWidth: 2, hidden,
          pointStyle: SHAPES[spec.series.length > 4 ? index % SHAPES.length : 0],
          borderDash: series.dashed ? [5, 4] : [],
          // A point between two gaps has no line to show it.
          pointRadius: series.values.map((_, at, all) => (series.dashed || (all.length > 40 && (all[at - 1] ?? all[at + 1] ?? null) !== null) ? 0 : 3)),
        };
        return series.low.length ? [line, { ...edge, data: series.low }, { ...edge, data: series.high, fill: "-1" }] : [line];
      }),
      scales: {
        x: axis(spec.x, {
          type: typeof spec.labels[0] === "number" ? "linear" : "category", bounds: "data",
          grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 16, maxTicksLimit: Math.min(10, Math.floor(width / (typeof spec.labels[0] === "number" ? 35 : 110))), precision: 0 },
          afterBuildTicks: (scale) => {
            if (scale.type === "linear" && spec.labels.length <= 10) scale.ticks = spec.labels.map((value) => ({ value }));
          },
        }),
        y: axis(spec.y, { ticks: { maxTicksLimit: 6 }, ...coveringRules(spec) }),
      },
      tips: { label: (item) => `${item.dataset.label}: ${shown(item.parsed.y)}` },
    }),

    histogram: (spec) => {
      const visible = spec.series.filter((series) => !view.hidden.has(series.name));
      const pair = visible.filter((series) => view.pair.includes(series.name));
      const drawn = visible.length <= MOST_BARS ? visible : pair.length ? pair : visible.slice(0, 2);
      return {
        type: "bar",
        labels: spec.edges.slice(1).map((edge, bin) => (edge + spec.edges[bin]) / 2),
        datasets: (spec.series.length > MOST_BARS ? drawn : spec.series).map((series) => ({
          label: series.name, data: series.values, borderRadius: 2, categoryPercentage: 0.88, barPercentage: 1,
          backgroundColor: Array.isArray(series.tone) ? series.tone.map(css) : colour(spec, spec.series.indexOf(series)),
          hidden: view.hidden.has(series.name),
        })),
        scales: {
          x: axis(spec.x, {
            type: "linear", offset: false, min: spec.edges[0], max: spec.edges.at(-1),
            grid: { display: false, offset: false }, ticks: { maxRotation: 0, includeBounds: false },
          }),
          y: axis(spec.y, { grace: spec.bands.length ? "45%" : "12%", ticks: { maxTicksLimit: 6, callback: (share) => `${shown(100 * share)}%` } }),
        },
        tips: {
          title: ([item]) => `${shown(spec.edges[item.dataIndex])} to ${shown(spec.edges[item.dataIndex + 1])}`,
          label: (item) => `${item.dataset.label}: ${(100 * item.parsed.y).toFixed(1)}%`,
        },
        pick: (bin, dataset) => ({ bin, run: dataset.label }),
      };
    },

    intervals: (spec, width) => {
      const rows = spec.rows.filter((row) => !view.hidden.has(row.run));
      const inks = rows.map((row) => paint(row.tone, 1));
      const labels = rows.map((row) => [row.label].flat().flatMap((part) => wrapped(part, Math.max(8, Math.floor(width / 17)))));
      return {
        type: "bar",
        height: 84 + (14 + 14 * Math.max(1, ...labels.map((lines) => lines.length))) * rows.length,
        indexAxis: "y",
        labels: rows.map((_, index) => String(index)),
        datasets: [
          { type: "line", data: rows.map((row) => row.value), showLine: false, pointRadius: 5, backgroundColor: inks, borderColor: inks },
          {
            helper: true, data: rows.map((row) => (row.interval.includes(null) ? null : row.interval)),
            barThickness: 8, borderRadius: 4, borderSkipped: false, backgroundColor: inks.map((ink) => ink + "59"),
          },
        ],
        scales: {
          x: axis(spec.x, { beginAtZero: false, grace: "8%", ticks: { maxRotation: 0, maxTicksLimit: 8 }, ...coveringRules(spec) }),
          y: axis("", { grid: { display: false }, ticks: { autoSkip: false, color: css("ink"), callback: (index) => labels[index] } }),
        },
        tips: {
          title: ([item]) => labels[item.dataIndex],
          label: ({ dataIndex: i }) => `${shown(rows[i].value)} [${rows[i].interval.map(shown).join(", ")}]`,
        },
        pick: (index) => (rows[index].segment || rows[index].run) && rows[index],
      };
    },
  };

  // Shades the bands behind the data, and draws and names the rules in front of it.
  const guides = (spec) => ({
    id: "guides",
    beforeDatasetsDraw({ ctx, chartArea: area, scales: { x } }) {
      ctx.save();
      ctx.font = `11px ${Chart.defaults.font.family}`;
      ctx.textAlign = "center";
      (spec.bands ?? []).forEach(([name, from], index, bands) => {
        const left = Math.max(area.left, x.getPixelForValue(from));
        const right = bands[index + 1] ? x.getPixelForValue(bands[index + 1][1]) : area.right;
        ctx.fillStyle = css("muted") + (index % 2 ? "1c" : "08");
        ctx.fillRect(left, area.top, right - left, area.height);
        ctx.fillStyle = css("muted");
        // Names take two rows in turn, so that each may be wider than its band.
        const middle = Math.min((left + right) / 2, area.right + 8 - ctx.measureText(name).width / 2);
        ctx.fillText(name, middle, area.top + (index % 2 ? 12 : 25));
      });
      ctx.restore();
    },
    afterDatasetsDraw({ ctx, chartArea: area, scales: { x, y } }) {
      const level = spec.kind === "lines";
      ctx.save();
      ctx.font = `11px ${Chart.defaults.font.family}`;
      ctx.strokeStyle = ctx.fillStyle = css("muted");
      ctx.setLineDash([4, 3]);
      for (const [name, value] of spec.rules) {
        const at = (level ? y : x).getPixelForValue(value);
        // Names face away from each other, so that close rules stay legible.
        const side = value === Math.min(...spec.rules.map((rule) => rule[1])) ? "right" : "left";
        ctx.textAlign = level ? "right" : spec.rules.length > 1 ? side : at < area.left + 25 ? "left" : "center";
        ctx.beginPath();
        ctx.moveTo(...(level ? [area.left, at] : [at, area.top]));
        ctx.lineTo(...(level ? [area.right, at] : [at, area.bottom]));
        ctx.stroke();
        ctx.fillText(name, ...(level ? [area.right, at - 4] : [at + ({ left: 3, right: -3 }[ctx.textAlign] ?? 0), area.top - 4]));
      }
      ctx.restore();
    },
  });

  // What lies under the pointer, for the explorer to show. A row's label counts as the row.
  function picked(chart, event, pick) {
    const along = chart.options.indexAxis, area = chart.chartArea;
    if (!pick || !document.getElementById("explorer") || event.y < area.top || event.y > area.bottom) return null;
    const [hit] = chart.getElementsAtEventForMode(event, "nearest", { axis: along, intersect: false, includeInvisible: true });
    return hit && pick(hit.index, chart.data.datasets[hit.datasetIndex]);
  }

  const clicks = (pick) => ({
    id: "clicks",
    afterEvent(chart, { event, replay }) {
      const detail = picked(chart, event, pick);
      chart.canvas.style.cursor = detail ? "pointer" : "";
      if (detail && event.type === "click" && !replay) setTimeout(announce, 0, "pick", detail);
    },
  });

  // Hides a series in every chart, or shows it again.
  function toggle(name) {
    view.hidden.delete(name) || view.hidden.add(name);
    draw();
    announce("toggle");
  }

  function draw() {
    Object.values(Chart.instances).forEach((chart) => chart.destroy());
    Object.assign(Chart.defaults, { color: css("muted"), borderColor: css("line"), locale: "en" });
    Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
    for (const canvas of document.querySelectorAll("canvas[data-chart]")) {
      const spec = JSON.parse(canvas.dataset.chart);
      const { type, height, indexAxis = "x", labels, datasets, scales, tips, pick } = kinds[spec.kind](spec, canvas.parentNode.clientWidth);
      if (height) canvas.parentNode.style.height = `${height}px`;
      new Chart(canvas, {
        type,
        data: { labels, datasets },
        plugins: [guides(spec), clicks(pick)],
        options: {
          indexAxis, scales, animation: false, maintainAspectRatio: false, layout: { padding: { top: 18, right: 8 } },
          interaction: { mode: "index", axis: indexAxis, intersect: false },
          plugins: {
            tooltip: { callbacks: tips, filter: (item) => !item.dataset.helper },
            legend: {
              display: spec.series?.length > 1, position: "bottom",
              onClick: (_, item) => setTimeout(toggle, 0, item.text), // A chart must outlive its own event.
              labels: {
                usePointStyle: true, boxWidth: 8, boxHeight: 8, filter: (item) => !datasets[item.datasetIndex].helper,
                generateLabels: (chart) => Chart.defaults.plugins.legend.labels.generateLabels(chart).map((item) => ({ ...item, lineDash: [] })),
              },
            },
          },
        },
      });
    }
  }

  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  matchMedia("(max-width: 50rem)").addEventListener("change", draw);
  draw();
  return { draw, toggle, view, paint };
})();
