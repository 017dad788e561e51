"""What the server offers besides the page: its updates, JSON, CSV and models."""

import io
from contextlib import suppress
from dataclasses import asdict
from typing import Any, get_args

from flask import Blueprint, Response, abort, request, send_file
from plotly.io.json import to_json_plotly

from wattnas.analysis.experiments import Experiment
from wattnas.analysis.history import RunHistory
from wattnas.analysis.library import Library
from wattnas.analysis.strict_json import strict_json
from wattnas.analysis.wording import file_stem
from wattnas.dashboard.table_tab import chosen_candidates, csv_rows, rows_at
from wattnas.dashboard.updates import update
from wattnas.dashboard.view import View
from wattnas.errors import UserError
from wattnas.inference.part import PartName
from wattnas.runs.folder import finalist_file, read_file
from wattnas.tabular import write_csv


def routes(library: Library) -> Blueprint:
    """A request names runs by title and number. No text of it ever becomes part of a path."""
    blueprint = Blueprint("wattnas", __name__)

    @blueprint.post("/update")
    def page_update() -> Response:
        """The page posts the state that it shows, and gets the changes that its query needs."""
        if not isinstance(shown := request.get_json(), dict):
            abort(400, "Post the page's state as a JSON object.")
        library.scan()
        answer = update(View.of(library, request.args), shown)
        return Response(to_json_plotly(answer), mimetype="application/json")

    @blueprint.get("/experiment/")
    def experiments() -> Response:
        library.scan()
        return _json({title: _outline(library.experiment(title)) for title in library.titles})

    @blueprint.get("/experiment/<path:title>")
    def experiment(title: str) -> Response:
        library.scan()
        if title not in library.titles:
            return _json({"error": f"There is no experiment named {title}."}, status=404)
        found = library.experiment(title)
        return _json(_outline(found) | {"runs": [*map(_results, found.runs)]})

    @blueprint.route("/candidates.csv", methods=["GET", "POST"])
    def candidates() -> Response:
        """The table posts the addresses of the rows that it shows, too many for a URL."""
        view = View.of(library, request.args)
        if missing := next(view.missing(), None):
            abort(404, missing)
        rows, text = chosen_candidates(view), io.StringIO(newline="")
        if request.method == "POST":
            if not isinstance(addresses := request.get_json(), list):
                abort(400, "Post a JSON list of the rows' addresses.")
            rows = rows_at(rows, map(str, addresses))
        write_csv(csv_rows(view, rows).convert_dtypes(), text)  # A parent is 3, not 3.0.
        content = io.BytesIO(text.getvalue().encode())
        return send_file(content, "text/csv", as_attachment=True, download_name=view.csv_name)

    @blueprint.get("/finalist.onnx")
    def finalist() -> Response:
        found = View(library, request.args).candidate
        parts = [each for each in get_args(PartName) if each == request.args.get("part", "full")]
        if not (found and parts and (final := found[1].final)):
            abort(404, "There is no such finalist.")
        history, candidate = found
        run, name = history.run, finalist_file(candidate.id, final.round, "onnx", parts[0])
        path, model = run.folder / name, None
        if library.admits(path) and path.is_file():
            with suppress(UserError):
                model = read_file(run.folder, name, run.ledger)
        if not model:
            abort(404, "This finalist's file is missing or damaged. Copy the whole run again.")
        saved_as = f"{file_stem(history.experiment)}-run{history.number}-{path.name}"
        return send_file(io.BytesIO(model), as_attachment=True, download_name=saved_as)

    return blueprint


def _outline(experiment: Experiment) -> dict[str, Any]:
    return {
        "title": experiment.title,
        "settings": experiment.settings,
        "runs": [
            {"run": each.number, "progress": asdict(each.progress)} for each in experiment.runs
        ],
        "messages": list(experiment.messages()),
    }


def _results(history: RunHistory) -> dict[str, Any]:
    generations = {
        number: [each.summary() for each in members]
        for number, members in history.generations.items()
    }
    return {
        "run": history.number,
        "progress": asdict(history.progress),
        **history.run.summary(),
        "generations": generations,
    }


def _json(value: object, status: int = 200) -> Response:
    return Response(strict_json(value), status, mimetype="application/json")
