"""The figures of the report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wattnas.analysis import metrics as m
from wattnas.analysis.experiments import Experiment, Selection, common_axis
from wattnas.analysis.metrics import Metric
from wattnas.analysis.statistics import Result, normal_quantiles
from wattnas.figures import chart
from wattnas.figures.chart import Chart, Spec
from wattnas.figures.composition import composition_chart
from wattnas.figures.curves import curve_charts
from wattnas.figures.front import front_charts
from wattnas.reports.description import CAUSES, EFFECTS, curves
from wattnas.runs.remarks import DOUBT_MARK

_BOTH_PARTS = [[each, each.of("early")] for each in (m.ACCURACY, *EFFECTS)]
_MOST_QUANTILES = 300


def overview_charts(experiments: Sequence[Experiment]) -> dict[str, list[Chart]]:
    axis = common_axis(experiments)
    selections = [Selection(each, axis) for each in experiments]
    together = _BOTH_PARTS if len(experiments) > 1 else []
    return {"fronts": front_charts(selections), "curves": _curves(selections, together)}


def experiment_charts(experiment: Experiment) -> dict[str, list[Chart]]:
    selection = Selection(experiment, common_axis([experiment]))
    known = m.recorded(selection.course)
    effects = [each for each in EFFECTS if each in known]
    pairs = [[cause, *effects[:1]] for cause in CAUSES if cause in known]
    pairs += [[m.ACCURACY, effect] for effect in effects[1:]] + [[m.FITNESS]]
    partitions = _curves([selection], [[m.CUT], [m.EARLY_LAYERS]])
    for metrics in (each for each in _BOTH_PARTS if each[1] in known):
        for figure in _curves([selection], [metrics]):
            is_accuracy = metrics[0] is m.ACCURACY
            partitions.append(_with_thresholds(figure, experiment) if is_accuracy else figure)
    return {
        "curves": _curves([selection], pairs),
        "quantiles": list(_quantile_charts(selection)),
        "composition": [composition_chart(selection)],
        "partitions": partitions,
    }


def sample_chart(comparison: Result, metric: Metric) -> Chart:
    """The values that a comparison rests on."""
    groups = comparison["values"]
    data = [
        {
            "type": "box",
            "name": chart.plain(name) + f" {DOUBT_MARK}" * (name in comparison["doubted"]),
            "x": values,
            "orientation": "h",
            "boxpoints": "all" if len(values) <= 50 else "outliers",
            "pointpos": 0,
            "line": {"color": chart.colour(place), "width": 1.5},
            "fillcolor": chart.colour(place, 0.15),
            "hoverinfo": "x",
        }
        for place, (name, values) in enumerate(groups.items())
    ]
    layout = {
        "height": 90 + 44 * len(groups),
        "margin": {"l": 16, "r": 16, "t": 8, "b": 44},
        "xaxis": _value_axis(metric, comparison["label"]),
        "yaxis": chart.axis("", type="category", autorange="reversed", ticksuffix=" "),
        "showlegend": False,
    }
    return Chart(comparison["label"], comparison["sampled"], data, layout)


def _curves(selections: Sequence[Selection], metrics: Sequence[Sequence[Metric]]) -> list[Chart]:
    return [each for pair in metrics for each in curve_charts(selections, pair) if each.data]


def _quantile_charts(selection: Selection) -> Iterator[Chart]:
    for metric, rows, basis, curve in curves(selection):
        if len(curve) < 3:
            continue
        expected, observed, fitted = normal_quantiles(curve.to_numpy())
        every = slice(None, None, len(curve) // _MOST_QUANTILES + 1)
        dots = {"x": expected[every].tolist(), "y": observed[every].tolist(), "mode": "markers"}
        data: list[Spec] = [
            chart.guide(expected[[0, -1]].tolist(), fitted[[0, -1]].tolist()),
            {"type": "scatter", **dots, "marker": {"color": chart.colour(0, 0.7), "size": 5}},
        ]
        layout = {
            "height": 240,
            "margin": {"l": 56, "r": 8, "t": 8, "b": 40},
            "xaxis": chart.axis("Normal quantile"),
            "yaxis": _value_axis(metric.within(rows).averaged(), metric.label(rows)),
            "showlegend": False,
        }
        yield Chart(f"Q-Q: {metric.label(rows)}", f"Readings: {basis}." * bool(basis), data, layout)


def _value_axis(metric: Metric, label: str) -> Spec:
    digits = f".{metric.decimals}%" if metric.is_score else metric.pattern
    return chart.axis(label, hoverformat=digits, **chart.ticks(metric))


def _with_thresholds(figure: Chart, experiment: Experiment) -> Chart:
    """Add the accuracies that the fitness asks of the partitions, if it weighs power at all."""
    settings = experiment.settings
    thresholds = [settings.get(key) for key in ("full_threshold", "early_threshold")]
    if settings.get("fitness", "accuracy") == "accuracy" or None in thresholds:
        return figure
    shapes = [
        {
            "type": "line",
            "xref": "paper",
            "x0": 0,
            "x1": 1,
            "y0": threshold,
            "y1": threshold,
            "line": {"color": chart.colour(place), "width": 1, "dash": "dot"},
        }
        for place, threshold in enumerate(thresholds)
    ]
    note = f"{figure.note} Dotted: the settings full_threshold and early_threshold."
    return replace(figure, note=note, layout=figure.layout | {"shapes": shapes})
