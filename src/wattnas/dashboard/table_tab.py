"""Every candidate, to sort, filter and download."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

import pandas as pd
from dash import html
from dash.development.base_component import Component
from dash_ag_grid import AgGrid

from wattnas.analysis.experiments import legends, power_legend
from wattnas.analysis.history import RunHistory
from wattnas.analysis.metrics import METRICS, Metric
from wattnas.analysis.rows import SHARE, stacked
from wattnas.analysis.wording import counted
from wattnas.dashboard.view import View, address

_WIDTHS = {
    "experiment": 140,
    "run": 76,
    "id": 76,
    "generation": 118,
    "status": 96,
    "valid_accuracy": 150,
    "joules_per_image": 150,
    "fitness": 100,
    "test_accuracy": 150,
    "failure": 200,
    "watts": 124,
    "seconds_per_image": 110,
    "macs": 130,
    "parameters": 124,
    "layers": 96,
    "early_valid_accuracy": 160,
    "early_joules_per_image": 160,
    "meter": 200,
    "parent": 96,
    "mutations": 200,
    "kinds": 600,
}
"""The columns in order, with their widths in pixels."""

_SCORES = ("valid_accuracy", "test_accuracy", "early_valid_accuracy")  # as in `all_score_texts`
# A column keeps to one unit, so that a filter's number means what the cells show.
_UNITS = {"%": (100, "%"), "J": (1e6, "µJ"), "s": (1e6, "µs"), "W": (1, "W")}
_INTERNAL = ["valid_decimals", "test_decimals", "doubted", "finalist_at_chance"]
_OF_A_READING = ["energy_source", "meter", "device"]
_HEADINGS = {"meter": "Energy is", "kinds": "Kinds of layer"}
_THEME = {
    "backgroundColor": "var(--surface)",
    "foregroundColor": "var(--text)",
    "borderColor": "var(--rule)",
    "accentColor": "var(--accent)",
    "browserColorScheme": "inherit",
    "fontFamily": "inherit",
    "fontSize": 13,
    "headerFontSize": 12,
    "cellHorizontalPadding": 10,
    "rowHeight": 32,
}


def chosen_candidates(view: View) -> pd.DataFrame:
    """The rows of the table, with all that is known of them."""
    rows = stacked(each.candidates for each in view.selections)
    first = ["experiment", "run", "id", "status", "on_front", "finalist", "metric", *_INTERNAL]
    others = [
        name
        for name, known in rows.count().items()
        if known and name not in first and not str(name).startswith(SHARE)
    ]
    lists = {name: rows[name].map("; ".join) for name in ("mutations", "remarks") if name in others}
    return rows[[*first, *others]].assign(**lists)


def csv_rows(view: View, rows: pd.DataFrame) -> pd.DataFrame:
    """`rows` with columns that say how far their scores can be trusted."""
    histories, added = _histories(view), []
    for title, number, at in zip(rows["experiment"], rows["run"], rows["id"], strict=True):
        run = histories[title, number].run
        facts = run.reliability(run.candidates[at])
        for split in ("valid", "test"):
            ends = facts.pop(f"{split}_interval") or (None, None)
            facts[f"{split}_low"], facts[f"{split}_high"] = ends
        added.append(facts | {"metric": run.estimator.metric})
    columns = pd.DataFrame(added, index=rows.index)
    return rows.drop(columns=[*_INTERNAL, *columns], errors="ignore").join(columns)


def _histories(view: View) -> dict[tuple[str, int], RunHistory]:
    return {(each.experiment, each.number): each for each in view.runs}


def rows_at(rows: pd.DataFrame, addresses: Iterable[str]) -> pd.DataFrame:
    """Those of `rows` that have one of `addresses`, each once and in that order."""
    known = map(address, rows["experiment"], rows["run"], rows["id"])
    places = {each: place for place, each in enumerate(known)}
    return rows.iloc[[places[each] for each in dict.fromkeys(addresses) if each in places]]


def table_tab(view: View) -> list[Component]:
    parts = changed_table(view)
    grid = AgGrid(
        id="candidates",
        **parts["candidates"],
        defaultColDef={"filter": True, "wrapHeaderText": True, "autoHeaderHeight": True},
        getRowId="params.data.experiment + ':' + params.data.run + ':' + params.data.id",
        filterModel=_filters(view),
        dashGridOptions={
            "theme": {"function": f"themeQuartz.withParams({json.dumps(_THEME)})"},
            "animateRows": False,
            "enableCellTextSelection": True,
        },
        style={"height": "max(360px, 100vh - 170px)"},
    )
    query = {key: value for key, value in view.query.items() if key not in ("filter", "sort")}
    link = f"candidates.csv?{urlencode(query)}"
    count = [html.Span(id="matching"), html.Span(id="total", **parts["total"])]
    toolbar = [
        html.Small([*count, ", each at its latest stage. Click one to open it."]),
        html.A("Download CSV", href=link, download=view.csv_name, id="csv", className="download"),
    ]
    legend = html.Small(id="legend", **parts["legend"])
    return [html.Div(toolbar, className="toolbar apart"), grid, legend]


def changed_table(view: View) -> dict[str, dict[str, Any]]:
    """Return the properties that change as candidates arrive, by the id of their component."""
    rows = chosen_candidates(view)
    # A filter would vanish with its column, so that stays even while it is empty.
    fields = [field for field in _WIDTHS if field in rows or field in _filters(view)]
    rows = rows.reindex(columns=[*dict.fromkeys([*rows, *fields, *_OF_A_READING])])
    status = rows["status"].mask(rows["finalist"], "finalist").mask(rows["on_front"], "front")
    shown = rows[fields].assign(status=status.mask(rows["finalist_at_chance"], "at chance"))
    for field in fields:
        if (metric := METRICS.get(field)) and metric.unit in _UNITS:
            # Unrounded, 55% would be 55.00000000000001, and so above 55.
            shown[field] = (shown[field] * _UNITS[metric.unit][0]).round(9)
    records = shown.astype(object).where(shown.notna(), None).to_dict("records")
    histories = _histories(view)
    for row in records:  # A score's cell holds its number, to sort and filter by, and shows this.
        row["texts"] = histories[row["experiment"], row["run"]].all_score_texts[row["id"]]
    return {
        "candidates": {
            "rowData": records,
            "columnDefs": [_column(view, each, rows) for each in fields],
        },
        "total": {"children": counted(len(rows), "candidate")},
        "legend": {"children": f"{legends(view.runs)} {power_legend(view.runs)}"},
    }


def _column(view: View, field: str, rows: pd.DataFrame) -> dict[str, Any]:
    column = {
        "field": field,
        "headerName": _HEADINGS.get(field, field.capitalize()),
        "initialWidth": _WIDTHS[field],
        "hide": field == "experiment" and len(view.selections) == 1,
        "tooltipField": field if field == "failure" else None,
    }
    if field in METRICS:
        column |= _numeric(METRICS[field], rows)
    sorted_by, _, direction = view.query.get("sort", "").partition(",")
    if sorted_by == field and direction in ("asc", "desc") and column.get("sortable", True):
        column["initialSort"] = direction
    return column


def _numeric(metric: Metric, rows: pd.DataFrame) -> dict[str, Any]:
    _, unit = _UNITS.get(metric.unit, (1, ""))
    pattern = {"count": ",d", "": metric.pattern}.get(metric.unit, ",.3~r")
    text = f"d3.format('{pattern}')(params.value) + '{f' {unit}'.rstrip()}'"
    if metric.is_score:
        text = f"params.data.texts[{_SCORES.index(metric.key)}]"
    return {
        "headerName": metric.label(rows),
        "cellDataType": "number",
        "type": "rightAligned",
        "filterParams": {"filterPlaceholder": f"in {unit}"} if unit else {},
        # Sorting the readings of several meters would rank them against each other.
        "sortable": not metric.basis or len({*rows[metric.basis]} - {""}) <= 1,
        "valueFormatter": {"function": f"params.value == null ? '' : {text}"},
    }


def _filters(view: View) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(filters := json.loads(view.query.get("filter", "{}")), dict):
            return filters
    return {}
