"""The dashboard as a WSGI application."""

from collections.abc import Collection
from pathlib import Path
from urllib.parse import urlsplit

from dash import ALL, ClientsideFunction, Dash, Input
from dash._dash_renderer import _set_react_version
from flask import Flask, abort, request

from wattnas.analysis.library import Library
from wattnas.dashboard.frame import INDEX, frame
from wattnas.dashboard.routes import routes
from wattnas.dashboard.tabs import main_part
from wattnas.dashboard.view import View

LOCAL_HOSTS = frozenset({"localhost", "127.0.0.1", "::1"})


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
    _connect(app)
    app.init_app(server)
    main_part(View.of(library, {}))  # The first visitor does not wait for the runs to be read.
    return server


def _connect(app: Dash) -> None:
    """Pass the events of the page's components to the functions in `assets/`."""

    def in_browser(name: str, *inputs: Input, at_start: bool = False) -> None:
        function = ClientsideFunction("wattnas", name)
        app.clientside_callback(  # type: ignore[no-untyped-call]
            function, *inputs, prevent_initial_call=not at_start
        )

    in_browser("start", Input("menu", "id"), at_start=True)
    in_browser("follow", Input({"value": ALL}, "value"), Input({"checked": ALL}, "checked"))
    in_browser("close", Input("drawer", "opened"))
    in_browser("openRow", Input("candidates", "cellClicked"))
    in_browser("keepTable", Input("candidates", "filterModel"), Input("candidates", "columnState"))
    in_browser("countRows", Input("candidates", "virtualRowData"))
