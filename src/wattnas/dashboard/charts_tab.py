"""A grid of charts. Each keeps its settings by row and column, so resizing loses none."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import product

import dash_mantine_components as dmc
from dash import html
from dash.development.base_component import Component

from wattnas.analysis import metrics as m
from wattnas.analysis.metrics import Metric
from wattnas.analysis.rows import stacked
from wattnas.dashboard.view import View
from wattnas.dashboard.widgets import bound, card, data, figure
from wattnas.figures.curves import curve_charts

_SIZES = ["1", "2", "3", "4"]
_FIRST_SIZE = "2"
_SYNC = "a"
_SETTINGS = ("left", "right", "tight")
# For the first four places: the first of these that is on record, on each axis.
_FIRST_CHARTS = {
    "1.1": ((m.ACCURACY,), ()),
    "1.2": ((m.JOULES, m.PARAMETERS, m.LAYERS), ()),
    "2.1": ((m.FITNESS, m.MACS, m.ACCURACY), (m.WATTS,)),
    "2.2": ((m.LAYERS,), (m.PARAMETERS,)),
}


@dataclass(frozen=True)
class _Cell:
    """`place` is `ROW.COLUMN`. `offered` holds the metrics that are on record, by key."""

    view: View
    place: str
    offered: dict[str, str]

    def default(self, side: str) -> str:
        left, right = _FIRST_CHARTS.get(self.place, ((), ()))
        wanted: tuple[Metric, ...] = (*left, m.ACCURACY) if side == "left" else right
        if side == "right" and len(self.view.selections) > 1:
            return ""
        return next((each.key for each in wanted if each.key in self.offered), "")

    def metric(self, side: str) -> str:
        choices = [*self.offered, *[""] * (side == "right")]
        return self.view.choice(f"{side}.{self.place}", choices, self.default(side))

    @property
    def tight(self) -> bool:
        return self.view.query.get(f"tight.{self.place}") != "false"

    def figures(self) -> list[Component]:
        keys = dict.fromkeys(filter(None, map(self.metric, ("left", "right"))))
        metrics = [m.METRICS[key] for key in keys] or [m.ACCURACY]
        selections = self.view.selections
        revision = str([self.tight, *(each.span for each in selections)])
        charts = curve_charts(selections, metrics, tight=self.tight)
        return [figure(each, self.view.titles, heading=False, revision=revision) for each in charts]

    def card(self) -> Component:
        place, sync = self.place, self.view.query.get(f"sync.{self.place}", _SYNC)
        controls = [
            self._select("left", "First metric", allowDeselect=False),
            self._select("right", "Second metric", clearable=True, placeholder="none"),
            dmc.TextInput(label="Sync ID", size="xs", **bound(f"sync.{place}", sync, _SYNC)),
            dmc.Switch(
                label="Tighten",
                size="xs",
                **bound(f"tight.{place}", self.tight, "true", by="checked"),
            ),
        ]
        return card(
            html.Div(controls, className="chart-controls"),
            html.Div(self.figures(), id=f"figures-{place.replace('.', '-')}"),
            id={"cell": place},
            **data(place=place),
        )

    def _select(self, side: str, label: str, **options: object) -> Component:
        choices = [{"value": key, "label": name} for key, name in self.offered.items()]
        key, value = f"{side}.{self.place}", self.metric(side) or None
        select: Component = dmc.Select(
            label=label, data=choices, size="xs", **options, **bound(key, value, self.default(side))
        )
        return select


def charts_tab(view: View) -> list[Component]:
    size = {key: view.choice(key, _SIZES, _FIRST_SIZE) for key in ("rows", "columns")}
    sizers: list[Component] = []
    for key, value in size.items():
        control = dmc.SegmentedControl(data=_SIZES, size="xs", **bound(key, value, _FIRST_SIZE))
        sizers += [html.Label(key.capitalize()), control]
    offered = _offered(view)
    places = product(*(_SIZES[: int(count)] for count in size.values()))
    cells = [_Cell(view, ".".join(place), offered).card() for place in places]
    return [
        html.Div(sizers, className="toolbar"),
        html.Div(cells, className="grid", style={"--columns": size["columns"]}),
    ]


def changed_figures(view: View, keys: Collection[str]) -> dict[str, list[Component]] | None:
    """If `keys` are all settings of single charts: the new figures, by the id of their holder."""
    places = {key: key.partition(".")[2] for key in keys if key.partition(".")[0] in _SETTINGS}
    if len(places) < len(keys) or not view.titles:
        return None
    offered = _offered(view)
    return {
        f"figures-{place.replace('.', '-')}": _Cell(view, place, offered).figures()
        for place in set(places.values())
    }


def _offered(view: View) -> dict[str, str]:
    """Return the metrics of all runs and steps, so that choosing some changes no chart's metric."""
    axis = view.selections[0].axis
    runs = [run for each in view.experiments for run in each.runs]
    rows = stacked(run.course(axis, best_only=False) for run in runs)
    return {metric.key: metric.label(rows) for metric in m.recorded(rows)}
