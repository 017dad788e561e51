"""The small pieces that the panels are made of."""

from collections.abc import Iterable, Sequence
from typing import Any, get_args
from urllib.parse import urlencode

import dash_mantine_components as dmc
from dash import dcc, html
from dash.development.base_component import Component

from wattnas.analysis.history import RunHistory
from wattnas.analysis.wording import file_stem
from wattnas.dashboard.view import address
from wattnas.figures.chart import CONFIG, Chart, Spec
from wattnas.inference.part import PartName
from wattnas.runs.records import Candidate


def bound(key: str, value: Any, default: Any = None, *, by: str = "value") -> dict[str, Any]:
    """The properties of a control whose property `by` stands for `key` in the query.

    The query leaves out a value that is the default.
    """
    spelled = ",".join(map(str, default)) if isinstance(default, list) else default
    return {"id": {by: key}, by: value, **data(key=key, default=spelled or "")}


def data(**attributes: object) -> dict[str, Any]:
    return {f"data-{name}": value for name, value in attributes.items()}


def figure(
    chart: Chart, names: Sequence[str], *, heading: bool = True, revision: str = ""
) -> Component:
    """Return `chart` as a part of the page. `names` say what it is of, and begin its file's name.

    A zoom outlasts live updates, until the axes, `names` or `revision` change.
    """
    parts: list[Component] = [html.H3(chart.title)] if heading else []
    if chart.data:
        spec = chart.spec
        axes = {key: own for key, own in spec["layout"].items() if key[1:].startswith("axis")}
        spec["layout"] |= {key: _zoomable(own) for key, own in axes.items()}
        titles = [axis.get("title") for axis in axes.values()]
        spec["layout"]["uirevision"] = f"{names}{revision}{titles}"
        height = f"{chart.layout['height']}px" if "height" in chart.layout else "var(--plot-height)"
        download = {"format": "svg", "filename": file_stem(*names, chart.title.lower())}
        config: Any = CONFIG | {"toImageButtonOptions": download}
        parts.append(
            dcc.Graph(figure=spec, config=config, responsive=True, style={"height": height})
        )
    parts.append(html.Figcaption(chart.note, className=None if chart.data else "empty"))
    return html.Figure(parts)


def _zoomable(axis: Spec) -> Spec:
    """Return `axis` with its range as a default. Plotly drops a zoom once `range` changes."""
    if "range" not in axis or axis.get("fixedrange"):
        return axis
    ends = dict(zip(("minallowed", "maxallowed"), axis["range"], strict=True))
    return {key: value for key, value in axis.items() if key != "range"} | {
        "autorangeoptions": ends
    }


def card(*children: Component, **properties: Any) -> Component:
    return html.Section(list(children), className="card", **properties)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Component:
    """A table of plain text, which is one component however many cells it has."""
    cells = {"head": list(header), "body": [list(row) for row in rows]}
    return html.Div(dmc.Table(data=cells, fz="sm", tabularNums=True), className="scroll")


def opener(text: str, history: RunHistory, number: int) -> Component:
    """Opens a candidate."""
    target = address(history.experiment, history.number, number)
    return html.Button(text, className="link", **data(candidate=target))


def downloads(history: RunHistory, candidate: Candidate) -> list[Component]:
    """A link to each ONNX file of a finalist. A table's rows and imports have none."""
    if not (candidate.final and history.run.header.data.resize):
        return []
    target = address(history.experiment, history.number, candidate.id)
    return [
        html.A(
            "ONNX" if part == "full" else part,
            href=f"finalist.onnx?{urlencode({'candidate': target, 'part': part})}",
            title=f"Download the {part} model as ONNX",
            className="download",
        )
        for part in get_args(PartName)
        if part == "full" or part in candidate.final.stage.parts
    ]
