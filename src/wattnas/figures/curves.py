"""Metrics over generations or evaluations: the mean over runs, with a 95% band."""

from collections.abc import Iterator, Sequence

import pandas as pd

from wattnas.analysis.curves import mean_over_runs
from wattnas.analysis.experiments import Selection, power_legend
from wattnas.analysis.metrics import FITNESS, WATTS, Metric, by_basis
from wattnas.analysis.rows import stacked
from wattnas.figures import chart
from wattnas.figures.chart import Chart, Spec

_FEW_STEPS = 30  # up to which each gets a marker


def curve_charts(
    selections: Sequence[Selection], metrics: Sequence[Metric], *, tight: bool = True
) -> list[Chart]:
    """One chart, or one for each meter if readings come from several.

    Metrics of a second scale get an axis on the right. Unless `tight`, axes start at zero.
    """
    groups = by_basis(stacked(each.course for each in selections), *metrics)
    return [
        curve_chart(selections, rows, metrics, tight=tight, basis=basis * (len(groups) > 1))
        for basis, rows in groups.items()
    ]


def curve_chart(
    selections: Sequence[Selection],
    rows: pd.DataFrame,
    metrics: Sequence[Metric],
    *,
    tight: bool = True,
    basis: str = "",
) -> Chart:
    """The chart of `rows`, which are from the courses of `selections` and all compare."""
    metrics = [metric.within(rows) for metric in metrics]
    first, *others = dict.fromkeys(each.axis + each.remark(rows) for each in metrics)
    title = " and ".join([first, *(name[0].lower() + name[1:] for name in others)])
    metrics = [metric for metric in metrics if rows[metric.key].notna().any()]
    if not metrics:
        return Chart(title, "Nothing of this is on record for the chosen runs and steps.")
    scales = list({metric.axis: metric for metric in metrics}.values())
    alone = len(selections) == 1
    data: list[Spec] = []
    for place, selection in enumerate(selections):
        own = rows if alone else rows[rows["experiment"] == selection.title]
        for order, metric in enumerate(metrics):
            name = metric.label(own) if alone else _name(selection, metric, own, metrics)
            traces = _traces(selection, own, metric, name, order if alone else place)
            for trace in traces:
                trace["yaxis"] = "y" if metric.axis == scales[0].axis else "y2"
                if order and not alone and "line" in trace:
                    trace["line"]["dash"] = "dot"
                data.append(trace)

    reach = {"rangemode": "normal" if tight else "tozero"}
    steps = chart.axis(selections[0].axis.capitalize(), showgrid=False, showline=True)
    layout: Spec = {
        "xaxis": steps | ({"dtick": 1} if rows["step"].max() - rows["step"].min() < 8 else {}),
        "yaxis": chart.metric_axis(scales[0], rows, **reach),
        "hovermode": "closest" if any(each["mode"] == "markers" for each in data) else "x",
        "showlegend": True,
    }
    if len(scales) > 1:
        layout["yaxis2"] = chart.right_hand(chart.metric_axis(scales[1], rows, **reach))
    note = _note(selections, basis)
    functions = {str(each.experiment.settings.get("fitness", "accuracy")) for each in selections}
    if FITNESS in metrics and len(functions) > 1:
        note += " These experiments define fitness differently, so its levels do not compare."
    if any(each.axis == WATTS.axis and each.remark(rows) for each in metrics):
        note += " " + power_legend([run for each in selections for run in each.runs])
    return Chart(title, note, data, layout)


def _name(
    selection: Selection, metric: Metric, rows: pd.DataFrame, metrics: Sequence[Metric]
) -> str:
    """The experiment's title, and what the one axis does not say, as in `power, early`."""
    if all(each.name.startswith(metric.axis) for each in metrics):
        return selection.title + metric.name.removeprefix(metric.axis)
    return f"{selection.title}: {metric.label(rows)}"


def _traces(
    selection: Selection, rows: pd.DataFrame, metric: Metric, name: str, place: int
) -> Iterator[Spec]:
    known = rows[["step", "run", "id", "doubted", metric.key]].dropna()
    if known.empty:
        return
    curve = mean_over_runs(known, metric.key)
    value = "%{text}" if metric.is_score else chart.hover("y", metric, rows)
    heading = f"{chart.plain(name)}: <b>{value}</b>"
    group = {"legendgroup": chart.plain(name), "showlegend": False}
    if len(band := curve.dropna()):
        least = None if metric.key == "fitness" else 0
        most = 1 if metric.unit == "%" else None
        edge = pd.concat([band["high"], band["low"][::-1]]).clip(least, most)
        yield {
            **group,
            "type": "scatter",
            "mode": "none",
            "x": edge.index.tolist(),
            "y": edge.tolist(),
            "fill": "toself",
            "fillcolor": chart.colour(place, 0.16),
            "hoverinfo": "skip",
        }
    elif len(known) > len(curve):  # One run, whose individuals can be told apart.
        drawn = chart.thinned(known, known["step"], known[metric.key])
        yield chart.points(
            drawn,
            "step",
            metric.key,
            selection.title,
            marker={"color": chart.colour(place, 0.4), "size": 6},
            hovertemplate=f"{heading}<br>{chart.WHO}<extra></extra>",
            **group,
            **_texts(drawn, metric.key, metric),
        )
    # A click on the mean opens the individual that is nearest to it.
    known = known.assign(mean=curve["mean"].reindex(known["step"]).to_numpy())
    known = known.assign(gap=(known[metric.key] - known["mean"]).abs())
    nearest = known.sort_values(["step", "gap"]).drop_duplicates("step")
    nearest = nearest.assign(doubted=nearest["step"].isin(known["step"][known["doubted"]]))
    who = chart.WHO
    if len(known) > len(curve):
        who, metric = f"mean; nearest is {who}", metric.averaged()
    yield chart.points(
        nearest,
        "step",
        "mean",
        selection.title,
        name=chart.plain(name),
        legendgroup=group["legendgroup"],
        mode="lines+markers" if len(curve) <= _FEW_STEPS else "lines",
        line={"color": chart.colour(place), "width": 2},
        hovertemplate=f"{heading}<br>{who}<extra></extra>",
        **_texts(nearest, "mean", metric),
    )


def _texts(rows: pd.DataFrame, column: str, metric: Metric) -> Spec:
    return {"text": chart.score_texts(rows, column, metric)} if metric.is_score else {}


def _note(selections: Sequence[Selection], basis: str) -> str:
    members = "; ".join(dict.fromkeys(each.members for each in selections))
    several = any(len(each.runs) > 1 for each in selections)
    note = members.capitalize() + (": the mean over runs, with a 95% band." if several else ".")
    if any(each.carries_runs for each in selections):
        note += f" A shorter run goes on counting with its last {selections[0].axis}'s value."
    return note + f" Readings: {basis}." * bool(basis)
