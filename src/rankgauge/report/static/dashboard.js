// Refreshes the dashboard from its own server, and says so when that fails.
"use strict";
(() => {
  const live = document.getElementById("live");
  const banner = document.getElementById("stale");
  const home = location.origin + location.pathname;
  const causes = {
    401: "The monitor refuses the token (401 Unauthorized). Reload to enter it again.",
    404: "This experiment has been deleted (404).",
    503: "The monitor's database is away (503).",
  };
  let updated = Date.now();
  let cause = "";

  function showAge() {
    const seconds = Math.round((Date.now() - updated) / 1000);
    const age = seconds < 120 ? `${seconds} s` : seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
    // A server that hangs gives no error for a long time.
    const why = cause || (seconds > 15 && !document.hidden ? "The monitor is slow to answer." : "");
    banner.hidden = !why;
    banner.textContent = why && `${why} These figures are ${age} old.`;
  }

  function showAddress(page) {
    page.querySelector("#address")?.replaceChildren(new URL(".", home).href);
  }

  // Changes only what differs, and leaves selected text alone. Focus and scrolling then stay too.
  function patch(old, fresh, selection) {
    const selected = !selection.isCollapsed && selection.containsNode(old, true);
    if (old.nodeName === "CANVAS" && fresh.nodeName === "CANVAS") {
      if (old.dataset.chart !== fresh.dataset.chart) old.dataset.chart = fresh.dataset.chart;
    } else if (old.nodeName !== fresh.nodeName || old.id !== fresh.id || old.nodeType !== Node.ELEMENT_NODE) {
      if (!selected && !old.isEqualNode(fresh)) old.replaceWith(fresh);
    } else if (!old.isEqualNode(fresh)) {
      for (const { name } of [...old.attributes]) if (name !== "style" && !fresh.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
      patchChildren(old, fresh, selection);
    }
  }

  // Children are paired by their id or heading, so that a new section does not displace the others.
  function patchChildren(old, fresh, selection) {
    const key = (node) => `${node.nodeName} ${node.id || node.querySelector?.(":scope > h2, :scope > dt")?.textContent || ""}`;
    const unpaired = [...old.childNodes];
    let last = null;
    for (const node of [...fresh.childNodes]) {
      const blank = node.nodeType === Node.TEXT_NODE && !node.data.trim();
      const at = unpaired.slice(0, blank ? 1 : undefined).findIndex((each) => key(each) === key(node));
      if (at < 0) {
        last ? last.after(node) : old.prepend(node);
        last = node;
        continue;
      }
      const [partner] = unpaired.splice(at, 1);
      unpaired.splice(0, at).forEach((each) => each.remove());
      patch(partner, node, selection);
      last = partner.parentNode ? partner : node;
    }
    unpaired.forEach((each) => each.remove());
  }

  async function refresh() {
    try {
      const answer = await fetch(new URL(`live${location.search}`, home), { signal: AbortSignal.timeout(60000) });
      if (answer.ok) {
        const page = document.createElement("template");
        page.innerHTML = await answer.text();
        showAddress(page.content);
        const charts = () => [...live.querySelectorAll("canvas")].map((canvas) => canvas.dataset.chart).join();
        const before = charts();
        patchChildren(live, page.content, getSelection());
        if (charts() !== before || [...live.querySelectorAll("canvas")].some((canvas) => !Chart.getChart(canvas))) rankgauge.draw();
        updated = Date.now();
      }
      cause = answer.ok ? "" : causes[answer.status] ?? `The monitor answers with status ${answer.status}.`;
    } catch {
      cause = "The monitor is not answering.";
    }
    showAge();
    setTimeout(refresh, 2000);
  }

  showAddress(live);
  // On a phone the list scrolls sideways, and only it names the experiment that is shown.
  live.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
  setInterval(showAge, 1000);
  setTimeout(refresh, 2000);
})();
