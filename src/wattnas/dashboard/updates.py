"""What has to change on a page, so that it shows a view."""

from collections.abc import Mapping
from typing import Any

from dash import html

from wattnas.dashboard.charts_tab import changed_figures
from wattnas.dashboard.frame import tab_bar
from wattnas.dashboard.individual import individual
from wattnas.dashboard.sidebar import sidebar
from wattnas.dashboard.table_tab import changed_table
from wattnas.dashboard.tabs import main_part, notices, tab_of
from wattnas.dashboard.view import View

Changes = dict[str, dict[str, Any]]
"""The properties to set, by the id of their component."""

_RECORDS = "records"  # in a page's state, beside its query: the state of the runs
_FOUND = "found"  # and which of the query's experiments exist: until one does, there is no tab
_NO_REDRAW = ("candidate", "filter", "sort", "sync")


def update(view: View, shown: Mapping[str, str]) -> dict[str, Any]:
    """Return the state that the page is to have, and the changes that lead there from `shown`."""
    library = view.library
    wanted = {**view.query, _RECORDS: str([library.titles, *map(library.stamp, view.titles)])}
    wanted[_FOUND] = str(view.titles)
    changed = {key for key in {*shown, *wanted} if shown.get(key) != wanted.get(key)}
    # A control shows its own change, so it is not sent again.
    changes: Changes = {} if shown else {"tabs": {"children": tab_bar(tab_of(view))}}
    if changed & {_RECORDS, "experiment", "compare"}:
        changes["sidebar"] = {"children": sidebar(view)}
    if redrawn := {key for key in changed if key.partition(".")[0] not in _NO_REDRAW}:
        changes |= _main(view, redrawn)
    if changed & {_RECORDS, "candidate"}:
        changes |= _drawer(view)
    return {"shown": wanted, "changes": changes}


def _main(view: View, keys: set[str]) -> Changes:
    if keys == {_RECORDS} and tab_of(view) == "table" and view.titles:
        # A new grid would close an open filter.
        return {"notices": {"children": notices(view)}, **changed_table(view)}
    children = changed_figures(view, keys) or {"main": main_part(view)}
    return {name: {"children": new} for name, new in children.items()}


def _drawer(view: View) -> Changes:
    if not (wanted := view.query.get("candidate")):
        return {"drawer": {"opened": False}}
    if found := view.candidate:
        history, candidate = found
        title = f"{history.experiment}, run {history.number}, id {candidate.id}"
        content = individual(history, candidate)
    else:
        advice = f"There is no candidate {wanted} in this folder. The tab Table lists them all."
        title, content = "No such candidate", [html.P(advice, className="message")]
    return {"drawer": {"opened": True, "title": title}, "individual": {"children": content}}
