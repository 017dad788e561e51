// The table's part in the query, its count of rows, and its download.
(() => {
  const grid = () => dash_ag_grid.getApi("candidates");
  const readyGrid = () => document.querySelector("#candidates .ag-header-cell") && grid();
  let waitingColumns;

  Object.assign(wattnas, {
    /** Return `changes` with new columns put off while a filter is open, as they would close it. */
    sparingFilter(changes) {
      const { columnDefs = waitingColumns, ...others } = changes.candidates ?? {};
      waitingColumns = undefined;
      if (!columnDefs || changes.main || !document.getElementById("candidates")) return changes;
      const present = dash_component_api.getLayout("candidates").props.columnDefs;
      if (JSON.stringify(columnDefs) !== JSON.stringify(present)) {
        if (document.querySelector(".ag-popup .ag-filter")) waitingColumns = columnDefs;
        else others.columnDefs = columnDefs;
      }
      return { ...changes, candidates: others };
    },

    openRow(cell) {
      if (cell) wattnas.change({ candidate: cell.rowId });
    },

    keepTable(filters, columns) {
      if (!columns) return; // The table is not ready yet.
      const sorted = columns.find((column) => column.sort);
      wattnas.change({
        filter: Object.keys(filters ?? {}).length ? JSON.stringify(filters) : null,
        sort: sorted ? `${sorted.colId},${sorted.sort}` : null,
      });
    },

    /** Say how many rows pass the filters, if there are any filters. */
    countRows() {
      const api = readyGrid();
      if (!api) return;
      const count = api.getDisplayedRowCount().toLocaleString("en");
      dash_clientside.set_props("matching", { children: api.isAnyFilterPresent() ? `${count} of ` : "" });
    },
  });

  /** Download the rows that the table shows, in its order, with the server's every column. */
  async function downloadShown({ href: url, download }) {
    const shown = [];
    grid().forEachNodeAfterFilterAndSort(({ id }) => shown.push(id));
    const headers = { "Content-Type": "application/json" };
    const answer = await fetch(url, { method: "POST", headers, body: JSON.stringify(shown) });
    if (!answer.ok) return alert(`The download failed with status ${answer.status}.`);
    const href = URL.createObjectURL(await answer.blob());
    Object.assign(document.createElement("a"), { href, download }).click();
    URL.revokeObjectURL(href);
  }

  document.addEventListener("click", (event) => {
    const { filter, sort } = wattnas.current();
    if (event.target.id !== "csv" || !(filter || sort)) return;
    event.preventDefault();
    downloadShown(event.target);
  });
})();
