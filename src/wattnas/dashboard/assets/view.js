// The URL's query is the page's whole state. Controls and clicks change it; the server does the rest.
(() => {
  const current = () => Object.fromEntries(new URLSearchParams(location.search));
  const publish = () => dash_clientside.set_props("query", { data: current() });

  /** Set keys of the query; null removes one. */
  function change(values) {
    const before = new URLSearchParams(location.search);
    const query = new URLSearchParams(before);
    for (const [key, value] of Object.entries(values)) {
      if (value === null) query.delete(key);
      else query.set(key, value);
    }
    if (`${query}` === `${before}`) return;
    history.replaceState(null, "", `?${query}`);
    publish();
  }

  const spelled = (value) =>
    Array.isArray(value) ? [...value].sort((a, b) => a - b).join(",") : `${value ?? ""}`;

  window.dash_clientside = window.dash_clientside ?? {};
  window.dash_clientside.wattnas = {
    start: publish,

    /** Name the experiment that the server chose, so that the view stays as others appear. */
    pin({ experiment }) {
      if (experiment && !current().experiment) change({ experiment });
    },

    follow() {
      const values = {};
      for (const { id, property, value } of dash_clientside.callback_context.inputs_list.flat()) {
        const usual = dash_component_api.getLayout(id).props["data-default"];
        values[id[property]] = spelled(value) === usual ? null : spelled(value);
      }
      change(values);
    },

    close(opened) {
      if (!opened) change({ candidate: null });
    },

    openRow(cell) {
      if (cell) change({ candidate: cell.rowId });
    },

    keepTable(filters, columns) {
      if (!columns) return; // The table is not ready yet.
      const sorted = columns.find((column) => column.sort);
      change({
        filter: Object.keys(filters ?? {}).length ? JSON.stringify(filters) : null,
        sort: sorted ? `${sorted.colId},${sorted.sort}` : null,
      });
    },
  };

  document.addEventListener("click", ({ target }) => {
    const opener = target.closest("[data-candidate]");
    if (opener) change({ candidate: opener.dataset.candidate });
  });

  /** Download the rows that the table shows, in its order, with the server's every column. */
  async function downloadShown(url) {
    const shown = [];
    dash_ag_grid.getApi("candidates").forEachNodeAfterFilterAndSort(({ id }) => shown.push(id));
    const headers = { "Content-Type": "application/json" };
    const answer = await fetch(url, { method: "POST", headers, body: JSON.stringify(shown) });
    if (!answer.ok) return alert(`The download failed with status ${answer.status}.`);
    const href = URL.createObjectURL(await answer.blob());
    Object.assign(document.createElement("a"), { href, download: "candidates.csv" }).click();
    URL.revokeObjectURL(href);
  }

  document.addEventListener("click", (event) => {
    const { filter, sort } = current();
    if (event.target.id !== "csv" || !(filter || sort)) return;
    event.preventDefault();
    downloadShown(event.target.href);
  });

  /** Open the candidate behind the point that is nearest to the click. */
  function open(plot, { points, event }) {
    const top = plot.querySelector(".nsewdrag").getBoundingClientRect().top;
    const distance = (point) => Math.abs(top + point.yaxis.d2p(point.y) - event.clientY);
    const [point] = points.filter((each) => each.data.meta).sort((a, b) => distance(a) - distance(b));
    if (point) change({ candidate: [point.data.meta[0], ...point.customdata].join(":") });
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
