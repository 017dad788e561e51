"""The accuracy-cost front as a figure."""

from collections.abc import Iterator, Sequence
from math import floor, log10
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from wattnas.analysis import chart
from wattnas.analysis.chart import Chart, Spec
from wattnas.analysis.experiments import Experiment, Selection, common_cost
from wattnas.analysis.history import History
from wattnas.analysis.metrics import ACCURACY, EVALUATION, Metric, by_basis
from wattnas.analysis.rows import stacked
from wattnas.analysis.wording import counted
from wattnas.runs.run import Run

if TYPE_CHECKING:
    import plotly.graph_objects as go


def front_figure(run: Run) -> "go.Figure":
    """Candidates after their short trainings, under the front."""
    title = run.folder.name
    first, *apart = front_charts(
        [Selection(Experiment(title, [History(run, title)]), "evaluation")]
    )
    figure = first.figure()
    if apart or not first.data:
        note = "Candidates that were measured otherwise are left out." if apart else first.note
        figure.update_layout(title={"text": note, "font_size": 12}, margin_t=80)
    return figure


def front_charts(selections: Sequence[Selection]) -> list[Chart]:
    """One chart, or one for each meter, starting with the one that has the most of the front."""
    cost = common_cost([run for each in selections for run in each.runs]) or EVALUATION
    rows = stacked(_shown(each) for each in selections)
    rows = rows[(rows[cost.key] > 0) & rows[ACCURACY.key].notna()]
    if rows.empty:
        return [Chart("The front", "No candidate of the chosen runs has a result yet.")]
    groups = sorted(by_basis(rows, cost).items(), key=lambda group: -group[1]["on_front"].sum())
    return [_chart(selections, own, cost, basis) for basis, own in groups]


def _shown(selection: Selection) -> pd.DataFrame:
    """A front is that of the whole run, whichever steps are chosen."""
    rows = selection.all_candidates
    return rows[rows["on_front"] | rows.index.isin(selection.candidates.index)]


def _chart(selections: Sequence[Selection], rows: pd.DataFrame, cost: Metric, basis: str) -> Chart:
    accuracy, special = rows[ACCURACY.key], rows["on_front"] | rows["finalist"]
    # The few collapsed trainings would otherwise squeeze the front against the top.
    low, high = accuracy[special | (accuracy >= accuracy.quantile(0.1))].min(), accuracy.max()
    margin = (high - low) / 16 or 0.01
    logarithmic = cost is not EVALUATION
    others = rows[~special]
    across = others[cost.key].transform(np.log) if logarithmic else others[cost.key]
    up = others[ACCURACY.key].clip(lower=low - margin)

    where = f"{chart.hover('y', ACCURACY, rows)} at {chart.hover('x', cost, rows)}"
    template = f"<b>{where}</b><br>{chart.WHO}<extra></extra>"
    clouds: list[Spec] = []
    fronts: list[Spec] = []
    for place, selection in enumerate(selections):
        title, alone = selection.title, len(selections) == 1
        mine = others["experiment"] == title
        cloud = chart.thinned(others[mine], across[mine], up[mine])
        clouds.append(
            chart.points(
                cloud,
                cost.key,
                ACCURACY.key,
                title,
                name="other candidates",
                showlegend=alone,
                marker={"color": chart.GREY if alone else chart.colour(place), "size": 6},
                opacity=0.5 if alone else 0.25,
            )
        )
        own = rows[special & (rows["experiment"] == title)].sort_values(cost.key)
        fronts += _fronts(selection, own, cost, place, "" if alone else f"{title}: ")

    layout: Spec = {
        "xaxis": chart.metric_axis(cost, rows, type="log" if logarithmic else "linear"),
        "yaxis": chart.metric_axis(ACCURACY, rows, range=[low - margin, high + margin]),
        "hovermode": "closest",
        "showlegend": True,
    }
    if logarithmic:
        layout["xaxis"]["tickvals"] = _ticks(rows[cost.key].min(), rows[cost.key].max())
    trained_out = (rows["finalist"] & rows["images_trained"].notna()).any()
    below = int((accuracy < low - margin).sum())
    notes = (
        f" Readings: {basis}." * bool(basis),
        " Finalists have trained for longer than the others." * bool(trained_out),
        f" Below the axis: {counted(below, 'poor candidate')}." * bool(below),
        chart.thinning_note(sum(len(each["x"]) for each in clouds), len(others)),
    )
    data = [trace | {"hovertemplate": template} for trace in (*clouds, *fronts)]
    return Chart(
        f"Accuracy against {cost.label(rows).lower()}", "".join(notes).strip(), data, layout
    )


def _ticks(least: float, most: float) -> list[float] | None:
    """Round values on a log axis. Plotly's own have no unit between the powers of ten."""
    if not 2 < most / least < 1000:
        return None
    multiples = (1, 2, 5) if most / least > 10 else (1, 1.5, 2, 3, 4, 6, 8)
    powers = range(floor(log10(least)) - 1, floor(log10(most)) + 2)
    return [multiple * 10.0**power for power in powers for multiple in multiples]


def _fronts(
    selection: Selection, rows: pd.DataFrame, cost: Metric, place: int, prefix: str
) -> Iterator[Spec]:
    """A staircase for each run, then the finalists that others have beaten."""
    colour, named = chart.colour(place), set()
    for history in selection.runs:
        front = rows[rows["on_front"] & (rows["run"] == history.number)]
        if front.empty:
            continue
        finished = history.run.finished
        name = chart.plain(prefix + ("front" if finished else "provisional front"))
        yield chart.points(
            front,
            cost.key,
            ACCURACY.key,
            selection.title,
            name=name,
            legendgroup=name,
            showlegend=name not in named,
            mode="lines+markers",
            line={
                "shape": "hv",
                "color": chart.colour(place, 0.6),
                "width": 1.5,
                "dash": "solid" if finished else "dot",
            },
            marker={"color": colour, "size": 9},
        )
        named.add(name)
    if len(beaten := rows[~rows["on_front"]]):
        yield chart.points(
            beaten,
            cost.key,
            ACCURACY.key,
            selection.title,
            name=chart.plain(f"{prefix}other finalists"),
            marker={"color": colour, "size": 8, "symbol": "circle-open"},
        )
