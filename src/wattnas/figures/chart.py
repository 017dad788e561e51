"""What all figures share. They are plain data, as Plotly's own classes are too slow to follow
a slider."""

from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd

from wattnas.analysis.metrics import ACCURACY, Metric
from wattnas.runs.remarks import DOUBT_MARK

if TYPE_CHECKING:
    import plotly.graph_objects as go

Spec = dict[str, Any]

INK = "rgb(73, 80, 87)"
"""The colour of text. The style sheets know it, and replace it on a dark page."""
GREY = "#98a2b0"
FONT = "-apple-system, Segoe UI, Roboto, Liberation Sans, sans-serif"
CONFIG = {
    "displaylogo": False,
    "modeBarButtons": [["zoom2d", "pan2d", "zoomOut2d", "autoScale2d", "toImage"]],
    "toImageButtonOptions": {"format": "svg"},
}
TOUCH_SCRIPT = """document.addEventListener("touchstart", (event) => {
  if (event.target.closest(".draglayer")) event.stopPropagation();
}, { capture: true });"""
"""Hides touches from Plotly, which would zoom. A swipe then scrolls the page, and a tap clicks."""

_COLOURS = (
    *("#12a37a", "#e8890c", "#4c7ef3", "#d6499a", "#8f6bea"),
    *("#1aa9c4", "#e5533d", "#86a819", "#a9794f", "#7d8ba1"),
)
_RULE = "rgba(134, 142, 150, 0.18)"
_TICK_FORMATS = {"%": ".7~%", "": ".9~g"}
_MOST_MARKERS = 1200
_CELLS = [120, 60]  # across and up, in the finest grid whose cells hold one marker each

_LAYOUT = {
    "font": {"family": FONT, "size": 12, "color": INK},
    "paper_bgcolor": "rgba(0, 0, 0, 0)",
    "plot_bgcolor": "rgba(0, 0, 0, 0)",
    "margin": {"l": 64, "r": 16, "t": 36, "b": 44},
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "tracegroupgap": 0},
    "modebar": {"bgcolor": "rgba(0, 0, 0, 0)", "color": GREY, "activecolor": _COLOURS[0]},
}


@dataclass(frozen=True)
class Chart:
    """A Plotly figure with a heading and a caption. With no `data`, `note` says why."""

    title: str
    note: str = ""
    data: list[Spec] = field(default_factory=list)
    layout: Spec = field(default_factory=dict)

    @property
    def spec(self) -> Spec:
        return {"data": self.data, "layout": _LAYOUT | self.layout}

    def figure(self) -> "go.Figure":
        import plotly.graph_objects as go

        return go.Figure(self.spec).update_layout(
            template="none", paper_bgcolor="white", plot_bgcolor="white"
        )


def plain(text: object) -> str:
    """A user's text, so that Plotly takes none of it for markup or a template."""
    return escape(str(text), quote=False).replace("%{", "&#37;{").replace("$", "&#36;")


def colour(place: int, opacity: float = 1.0) -> str:
    red, green, blue = bytes.fromhex(_COLOURS[place % len(_COLOURS)][1:])
    return f"rgba({red}, {green}, {blue}, {opacity})"


def axis(title: str, **settings: Any) -> Spec:
    heading = {"text": plain(title), "standoff": 8, "font": {"size": 12}}
    rules = {"gridcolor": _RULE, "linecolor": _RULE, "zeroline": False}
    return {"title": heading, "automargin": True, "ticklabelstandoff": 4, **rules, **settings}


def right_hand(settings: Spec) -> Spec:
    """The same axis, as the second of a figure."""
    return settings | {"overlaying": "y", "side": "right", "showgrid": False, "tickmode": "auto"}


def metric_axis(metric: Metric, rows: pd.DataFrame, **settings: Any) -> Spec:
    title = metric.within(rows).axis + metric.remark(rows)
    return axis(title, **ticks(metric), **settings)


def ticks(metric: Metric) -> Spec:
    """Return the format of an axis. Ticks are round, and get every digit that tells them apart."""
    return {"tickformat": _TICK_FORMATS.get(metric.unit, ".9~s"), "ticksuffix": metric.suffix}


PERCENT_TICKS = ticks(ACCURACY)


def hover(coordinate: str, metric: Metric, rows: pd.DataFrame) -> str:
    """The part of a hover template that gives `metric`."""
    return f"%{{{coordinate}:{metric.pattern}}}{metric.suffix}{metric.remark(rows)}"


def score_texts(rows: pd.DataFrame, column: str, metric: Metric) -> list[str]:
    """The scores in `column` for a hover, each with any mark of doubt."""
    texts = {value: metric.text(value) for value in rows[column].unique().tolist()}
    pairs = zip(rows[column].tolist(), rows["doubted"].tolist(), strict=True)
    return [texts[value] + DOUBT_MARK * doubted for value, doubted in pairs]


def points(rows: pd.DataFrame, x: str, y: str, experiment: str, **style: Any) -> Spec:
    """A trace whose points know their candidate: its experiment is `meta`, and its run and id
    are `customdata`."""
    return {
        "type": "scatter",
        "mode": "markers",
        "x": rows[x].tolist(),
        "y": rows[y].tolist(),
        "customdata": rows[["run", "id"]].to_numpy().tolist(),
        "meta": [experiment],
        **style,
    }


def guide(x: list[float], y: list[float], **style: str) -> Spec:
    """A thin grey line to compare points with."""
    line = {"color": GREY, "width": 1, **style}
    return {"type": "scatter", "mode": "lines", "x": x, "y": y, "line": line}


WHO = "run %{customdata[0]}, id %{customdata[1]}"


def thinned(rows: pd.DataFrame, x: "pd.Series[float]", y: "pd.Series[float]") -> pd.DataFrame:
    """`rows`, less markers that would lie under another, if there are too many to draw quickly."""
    places = pd.concat([x.rename("x"), y.rename("y")], axis=1)
    places = (places - places.min()) / (places.max() - places.min())
    kept, fineness = rows, 1.0
    while len(kept) > _MOST_MARKERS:
        kept, fineness = rows[~(places * _CELLS * fineness).round().duplicated()], fineness * 0.8
    return kept


def thinning_note(drawn: int, total: int) -> str:
    note = f" Of {total:,} points, {total - drawn:,} that overlap others are left out."
    return note if drawn < total else ""
