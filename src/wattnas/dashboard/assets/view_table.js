// The table's part in the query, its count of rows, and its download.
(() => {
  const grid = () => dash_ag_grid.getApi("candidates");

  Object.assign(wattnas, {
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

    countRows(rows) {
      const { rowData, filterModel } = dash_component_api.getLayout("candidates").props;
      const isFiltered = rows && (rows.length < rowData.length || Object.keys(filterModel ?? {}).length);
      const children = isFiltered ? `${rows.length.toLocaleString("en")} of ` : "";
      dash_clientside.set_props("matching", { children });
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
