// Refreshes the dashboard from its own server, and says so when that fails.
"use strict";
(() => {
  let shown;
  async function refresh() {
    try {
      const answer = await fetch(new URL("live", location.origin + location.pathname), { signal: AbortSignal.timeout(20000) });
      if (!answer.ok) throw new Error(answer.statusText);
      const html = await answer.text();
      if (html !== shown) {
        const top = scrollY;
        document.getElementById("live").innerHTML = shown = html;
        rankgauge.draw();
        scrollTo(0, top);
      }
      document.getElementById("stale").hidden = true;
    } catch {
      document.getElementById("stale").hidden = false;
    }
    setTimeout(refresh, 2000);
  }
  setTimeout(refresh, 2000);
})();
