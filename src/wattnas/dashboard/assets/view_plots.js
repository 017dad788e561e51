// Clicks on the points of charts, and the hover that charts share.
(() => {
  /** Open the candidate behind the point that is nearest to the click. */
  function open(plot, { points, event }) {
    const top = plot.querySelector(".nsewdrag").getBoundingClientRect().top;
    const distance = (point) => Math.abs(top + point.yaxis.d2p(point.y) - event.clientY);
    const [point] = points.filter((each) => each.data.meta).sort((a, b) => distance(a) - distance(b));
    if (point) wattnas.change({ candidate: [point.data.meta[0], ...point.customdata].join(":") });
  }

  const syncId = (plot) => plot.closest("[data-place]")?.querySelector("[data-key^='sync.']").value.trim();

  function linked(plot) {
    const others = [...document.querySelectorAll(".js-plotly-plot")].filter((each) => each !== plot);
    return syncId(plot) ? others.filter((each) => syncId(each) === syncId(plot)) : [];
  }

  // Plots come and go, so each gets its listeners when the pointer first reaches it.
  const listening = new WeakSet();
  document.addEventListener("pointerover", ({ target }) => {
    const plot = target.closest(".js-plotly-plot");
    if (!plot?.on || listening.has(plot)) return;
    listening.add(plot);
    plot.on("plotly_click", (click) => open(plot, click));
    plot.on("plotly_hover", ({ points }) => {
      for (const other of linked(plot)) {
        Plotly.Fx.hover(other, { xval: points[0].x, hovermode: "x" }, "xy");
      }
    });
    plot.on("plotly_unhover", () => linked(plot).forEach((other) => Plotly.Fx.unhover(other)));
  });
})();
