"""The dashboard as a WSGI application."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from dash import ALL, ClientsideFunction, Dash, Input, Output, State, ctx, no_update, set_props
from dash._dash_renderer import _set_react_version
from flask import Flask, abort, request

from wattnas.analysis.library import Library
from wattnas.dashboard.charts_tab import changed_figures
from wattnas.dashboard.frame import INDEX, frame, tab_bar
from wattnas.dashboard.individual import individual
from wattnas.dashboard.routes import routes
from wattnas.dashboard.sidebar import sidebar
from wattnas.dashboard.tabs import main_part, tab_of
from wattnas.dashboard.view import View

LOCAL_HOSTS = frozenset({"localhost", "127.0.0.1", "::1"})

_RECORDS = "records"  # in `shown`, beside the query: the state of the runs
_NO_REDRAW = ("candidate", "filter", "sort", "sync")


def create_app(
    folder: Path, *, prefix: str = "/", hosts: Collection[str] | None = LOCAL_HOSTS
) -> Flask:
    """The dashboard of the runs under `folder`, at the URL path `prefix`.

    It answers only to the names `hosts`, so that no web page can reach it by pointing a name of
    its own at this machine. None allows any.
    """
    library, server = Library(folder, confined=True), Flask(__name__, static_folder=None)
    prefix = f"/{prefix.strip('/')}".rstrip("/")

    @server.before_request
    def check_host() -> None:
        if hosts is not None and urlsplit(f"//{request.host}").hostname not in hosts:
            abort(400, "The dashboard does not answer to this host name.")

    server.register_blueprint(routes(library), url_prefix=prefix)
    # Mantine needs React 19, and Dash has no public way to choose it.
    _set_react_version("19.2.4")  # type: ignore[no-untyped-call]
    app = Dash(
        __name__,
        server=False,
        url_base_pathname=f"{prefix}/",
        serve_locally=True,
        index_string=INDEX,
        title="wattnas",
        update_title=None,
        suppress_callback_exceptions=True,
        add_log_handler=False,
    )
    app.layout = frame()
    _connect(app, library)
    app.init_app(server)
    main_part(View.of(library, {}))  # The first visitor does not wait for the runs to be read.
    return server


def _connect(app: Dash, library: Library) -> None:
    def in_browser(name: str, *inputs: Input | State, at_start: bool = False) -> None:
        function = ClientsideFunction("wattnas", name)
        app.clientside_callback(  # type: ignore[no-untyped-call]
            function, *inputs, prevent_initial_call=not at_start
        )

    in_browser("start", Input("menu", "id"), at_start=True)
    in_browser("pin", Input("shown", "data"))
    in_browser("follow", Input({"value": ALL}, "value"), Input({"checked": ALL}, "checked"))
    in_browser("close", Input("drawer", "opened"))
    in_browser("openRow", Input("candidates", "cellClicked"))
    in_browser("keepTable", Input("candidates", "filterModel"), Input("candidates", "columnState"))

    @app.callback(
        Output("shown", "data"),
        Input("query", "data"),
        Input("poll", "n_intervals"),
        State("shown", "data"),
        # Or the next poll would cancel an answer that takes longer than the interval.
        running=[(Output("poll", "disabled"), True, False)],
        prevent_initial_call=True,
    )
    def update(query: dict[str, str] | None, _: int, shown: dict[str, str] | None) -> Any:
        if shown is None or ctx.triggered_id == "poll":
            library.scan()
        view = View.of(library, query or {})
        records = str([library.titles, *map(library.stamp, view.titles)])
        wanted = {**view.query, _RECORDS: records}
        if wanted == shown:
            return no_update
        for name, properties in _changes(view, shown or {}, wanted).items():
            set_props(name, properties)
        return wanted


def _changes(
    view: View, shown: Mapping[str, str], wanted: Mapping[str, str]
) -> dict[str, dict[str, Any]]:
    """The properties to set, by id. A control shows its own change, so it is not sent again."""
    changed = {key for key in {*shown, *wanted} if shown.get(key) != wanted.get(key)}
    children: dict[str, object] = {} if shown else {"tabs": tab_bar(tab_of(view))}
    if changed & {_RECORDS, "experiment", "compare"}:
        children["sidebar"] = sidebar(view)
    if redrawn := {key for key in changed if key.partition(".")[0] not in _NO_REDRAW}:
        children |= changed_figures(view, redrawn) or {"main": main_part(view)}
    changes: dict[str, dict[str, Any]] = {name: {"children": new} for name, new in children.items()}

    if changed & {_RECORDS, "candidate"} and (found := view.candidate):
        history, candidate = found
        title = f"{history.experiment}, run {history.number}, id {candidate.id}"
        changes["drawer"] = {"opened": True, "title": title}
        changes["individual"] = {"children": individual(history, candidate)}
    return changes
