// Draws each <canvas data-chart> from its description (charts.py), in the stylesheet's colours.
"use strict";
window.rankgauge = (() => {
  const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const paint = (tone, index) => css(tone || `series-${index % 6}`);
  const shown = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 4 }) ?? "-";
  const clipped = (text, most) => ([...text].length > most ? [...text].slice(0, most - 1).join("") + "…" : text);
  const axis = (text, more) => ({ title: { display: !!text, text }, border: { display: false }, ...more });
  const colour = (spec, index) => paint(spec.series[index].tone, index + (spec.series.filter((each) => !each.tone).length === 1));
  const reach = (spec) => {
    const values = spec.marks.map(([, value]) => value);
    return values.length ? { suggestedMin: Math.min(...values), suggestedMax: Math.max(...values) } : {};
  };

  const kinds = {
    lines: (spec) => ({
      type: "line",
      labels: spec.labels,
      datasets: spec.series.flatMap((series, index) => {
        const ink = colour(spec, index);
        const edge = { helper: true, borderWidth: 0, pointRadius: 0, pointHoverRadius: 0, backgroundColor: ink + "26" };
        const line = {
          label: series.name, data: series.values, borderColor: ink, backgroundColor: ink, borderWidth: 2,
          borderDash: series.dashed ? [5, 4] : [], pointRadius: series.dashed || spec.labels.length > 40 ? 0 : 2.5,
        };
        return series.low.length ? [line, { ...edge, data: series.low }, { ...edge, data: series.high, fill: "-1" }] : [line];
      }),
      scales: {
        x: axis(spec.x, {
          type: typeof spec.labels[0] === "number" ? "linear" : "category", bounds: "data",
          grid: { display: false }, ticks: { maxRotation: 0, maxTicksLimit: 10, precision: 0 },
          afterBuildTicks: (scale) => {
            if (scale.type === "linear" && spec.labels.length <= 10) scale.ticks = spec.labels.map((value) => ({ value }));
          },
        }),
        y: axis(spec.y, { ticks: { maxTicksLimit: 6 }, ...reach(spec) }),
      },
      tips: { label: (item) => `${item.dataset.label}: ${shown(item.parsed.y)}` },
    }),

    histogram: (spec) => ({
      type: "bar",
      labels: spec.edges.slice(1).map((edge, bin) => (edge + spec.edges[bin]) / 2),
      datasets: spec.series.map((series, index) => ({
        label: series.name, data: series.values, borderRadius: 2, categoryPercentage: 0.88, barPercentage: 1,
        backgroundColor: Array.isArray(series.tone) ? series.tone.map(css) : colour(spec, index),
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
    }),

    intervals: (spec) => {
      const inks = spec.rows.map((row) => paint(row.tone, 1));
      const label = function (index) { return spec.rows[index].label.split("\n", 2).map((line) => clipped(line, Math.floor(this.chart.width / 20))); };
      return {
        type: "bar",
        height: 84 + (spec.rows[0]?.label.includes("\n") ? 38 : 30) * spec.rows.length,
        indexAxis: "y",
        labels: spec.rows.map((row) => row.label),
        datasets: [
          { type: "line", data: spec.rows.map((row) => row.value), showLine: false, pointRadius: 5, backgroundColor: inks, borderColor: inks },
          {
            helper: true, data: spec.rows.map((row) => (row.interval.includes(null) ? null : row.interval)),
            barThickness: 8, borderRadius: 4, borderSkipped: false, backgroundColor: inks.map((ink) => ink + "59"),
          },
        ],
        scales: {
          x: axis(spec.x, { beginAtZero: false, grace: "8%", ticks: { maxRotation: 0, maxTicksLimit: 8 }, ...reach(spec) }),
          y: axis("", { grid: { display: false }, ticks: { autoSkip: false, color: css("ink"), callback: label } }),
        },
        tips: { label: ({ dataIndex: i }) => `${shown(spec.rows[i].value)} [${spec.rows[i].interval.map(shown).join(", ")}]` },
      };
    },
  };

  // Shades the bands behind the data, and rules and names the marks in front of it.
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
      for (const [name, value] of spec.marks) {
        const at = (level ? y : x).getPixelForValue(value);
        // Names face away from each other, so that close marks stay legible.
        const side = value === Math.min(...spec.marks.map((mark) => mark[1])) ? "right" : "left";
        ctx.textAlign = level ? "right" : spec.marks.length > 1 ? side : "center";
        ctx.beginPath();
        ctx.moveTo(...(level ? [area.left, at] : [at, area.top]));
        ctx.lineTo(...(level ? [area.right, at] : [at, area.bottom]));
        ctx.stroke();
        ctx.fillText(name, ...(level ? [area.right, at - 4] : [at + ({ left: 3, right: -3 }[ctx.textAlign] ?? 0), area.top - 4]));
      }
      ctx.restore();
    },
  });

  function draw() {
    Object.values(Chart.instances).forEach((chart) => chart.destroy());
    Object.assign(Chart.defaults, { color: css("muted"), borderColor: css("line"), locale: "en" });
    Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
    for (const canvas of document.querySelectorAll("canvas[data-chart]")) {
      const spec = JSON.parse(canvas.dataset.chart);
      const { type, height, indexAxis = "x", labels, datasets, scales, tips } = kinds[spec.kind](spec);
      if (height) canvas.parentNode.style.height = `${height}px`;
      new Chart(canvas, {
        type,
        data: { labels, datasets },
        plugins: [guides(spec)],
        options: {
          indexAxis, scales, animation: false, maintainAspectRatio: false, layout: { padding: { top: 18, right: 8 } },
          interaction: { mode: "index", axis: indexAxis, intersect: false },
          plugins: {
            tooltip: { callbacks: tips, filter: (item) => !item.dataset.helper },
            legend: {
              display: spec.series?.length > 1, position: "bottom", onClick: null,
              labels: {
                boxWidth: 10, boxHeight: 10, filter: (item) => !datasets[item.datasetIndex].helper,
                generateLabels: (chart) => Chart.defaults.plugins.legend.labels.generateLabels(chart).map((item) => ({ ...item, lineDash: [] })),
              },
            },
          },
        },
      });
    }
  }

  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  draw();
  return { draw };
})();
