"""The accuracy-cost front as a figure."""

from collections.abc import Iterator, Sequence
from math import floor, log10
from textwrap import wrap
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from wattnas.analysis.experiments import Experiment, Selection, common_cost
from wattnas.analysis.history import RunHistory
from wattnas.analysis.metrics import ACCURACY, EVALUATION, Metric, by_basis, score_name
from wattnas.analysis.rows import stacked
from wattnas.analysis.wording import UNKNOWN, capitalised, counted
from wattnas.figures import chart
from wattnas.figures.chart import Chart, Spec
from wattnas.runs.run import RunRecord

if TYPE_CHECKING:
    import plotly.graph_objects as go

_MOST_ERROR_BARS = 16  # More of them hide the fronts.
_LETTERS_IN_A_LINE, _PIXELS_OF_A_LINE = 100, 16


def front_figure(run: RunRecord) -> "go.Figure":
    """Candidates after their short trainings, under the front."""
    history = RunHistory(run, run.folder.name)
    selection = Selection(Experiment(history.experiment, [history]), "evaluation")
    first, *apart = front_charts([selection])
    figure = first.figure()
    notes = [*history.doubt_remarks, *([] if run.front else history.finalist_remarks)]
    if apart or not first.data:
        notes += ["Candidates that were measured otherwise are left out." if apart else first.note]
    if lines := [chart.plain(line) for note in notes for line in wrap(note, _LETTERS_IN_A_LINE)]:
        title = {"text": "<br>".join(lines), "font_size": 12, "y": 0.96, "yanchor": "top"}
        figure.update_layout(title=title, margin_t=64 + _PIXELS_OF_A_LINE * len(lines))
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
    intervals = _intervals(selections, rows[rows["on_front"]])
    if len(intervals):
        low, high = min(low, intervals["low"].min()), max(high, intervals["high"].max())
    margin = (high - low) / 16 or 0.01
    logarithmic = cost is not EVALUATION
    others = rows[~special]
    across = others[cost.key].transform(np.log) if logarithmic else others[cost.key]
    up = others[ACCURACY.key].clip(lower=low - margin)

    clouds: list[Spec] = []
    fronts: list[Spec] = []
    for place, selection in enumerate(selections):
        title, alone = selection.title, len(selections) == 1
        mine = others["experiment"] == title
        cloud = chart.thinned(others[mine], across[mine], up[mine])
        clouds.append(
            _points(
                selection,
                cloud,
                cost,
                name="other candidates",
                showlegend=alone,
                marker={"color": chart.GREY if alone else chart.colour(place), "size": 6},
                opacity=0.5 if alone else 0.25,
            )
        )
        own = rows[special & (rows["experiment"] == title)].sort_values(cost.key).join(intervals)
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
        " Bars are 95% intervals for new images." * bool(len(intervals)),
        " Finalists have trained for longer than the others." * bool(trained_out),
        f" Below the axis: {counted(below, 'poor candidate')}." * bool(below),
        chart.thinning_note(sum(len(each["x"]) for each in clouds), len(others)),
    )
    title = f"{capitalised(score_name(rows))} against {cost.label(rows).lower()}"
    return Chart(title, "".join(notes).strip(), [*clouds, *fronts], layout)


def _intervals(selections: Sequence[Selection], front: pd.DataFrame) -> pd.DataFrame:
    """The `low` and `high` end of each model's error bar. A crowded front gets no bars."""
    runs = {(each.title, run.number): run.run for each in selections for run in each.runs}
    few = front if len(front) <= _MOST_ERROR_BARS else front.iloc[:0]
    ends = {}
    for place, row in few.to_dict("index").items():
        estimator = runs[row["experiment"], row["run"]].estimator
        if interval := estimator.valid(row[ACCURACY.key]).interval:
            ends[place] = interval
    return pd.DataFrame(list(ends.values()), list(ends), ["low", "high"], float)


def _points(selection: Selection, rows: pd.DataFrame, cost: Metric, **style: object) -> Spec:
    """A trace whose hover gives each candidate's scores as the tables do."""
    runs = {each.number: each for each in selection.runs}
    texts = [runs[run].score_texts(at) for run, at in rows[["run", "id"]].to_numpy().tolist()]
    where = f"{chart.plain(score_name(rows))} at {chart.hover('x', cost, rows)}"
    template = f"<b>%{{text}} {where}</b><br>{chart.plain(selection.title)}, {chart.WHO}"
    if rows["finalist"].any():
        template += "%{hovertext}"
        style["hovertext"] = [
            f"<br>{test} on test data" * (test != UNKNOWN) + "<br>at chance" * at_chance
            for (_, test), at_chance in zip(texts, rows["finalist_at_chance"], strict=True)
        ]
    return chart.points(
        rows,
        cost.key,
        ACCURACY.key,
        selection.title,
        text=[valid for valid, _ in texts],
        hovertemplate=f"{template}<extra></extra>",
        **style,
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
    """A staircase for each run, then the finalists that are beaten or at chance."""
    colour, named = chart.colour(place), set()
    for history in selection.runs:
        front = rows[rows["on_front"] & (rows["run"] == history.number)]
        if front.empty:
            continue
        finished = history.run.finished
        name = chart.plain(prefix + ("front" if finished else "provisional front"))
        bars = {
            "array": (front["high"] - front[ACCURACY.key]).tolist(),
            "arrayminus": (front[ACCURACY.key] - front["low"]).tolist(),
            "color": chart.colour(place, 0.35),
            "thickness": 1,
            "width": 3,
        }
        yield _points(
            selection,
            front,
            cost,
            error_y=bars if front["low"].notna().all() else {"visible": False},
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
    for at_chance, own in rows[~rows["on_front"]].groupby("finalist_at_chance"):
        yield _points(
            selection,
            own,
            cost,
            name=chart.plain(prefix + ("finalists at chance" if at_chance else "other finalists")),
            marker={"color": colour, "size": 8, "symbol": "x" if at_chance else "circle-open"},
        )
