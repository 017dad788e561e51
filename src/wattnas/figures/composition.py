"""Which kinds of layer the networks are made of, and how that changes."""

from colorsys import hls_to_rgb
from zlib import crc32

import pandas as pd

from wattnas.analysis.curves import binned, layer_shares
from wattnas.analysis.experiments import Selection
from wattnas.architecture.layers import LAYERS
from wattnas.figures import chart
from wattnas.figures.chart import Chart, Spec

_STEPS_IN_A_CHART = 150
_GROUPS_OF_NEWCOMERS = 25
_GOLDEN_TURN = 0.381966  # Steps of this size round the colour wheel stay far from all before.
_LIGHTNESSES = (0.42, 0.58, 0.72)


def composition_chart(selection: Selection) -> Chart:
    """Return each kind's share of the layers: as stacked areas, or as bars for a single step."""
    # One candidate a step is too noisy to read.
    noisy = selection.axis == "evaluation" and not selection.best_only
    rows = binned(selection.course, _GROUPS_OF_NEWCOMERS if noisy else _STEPS_IN_A_CHART)
    means, title = layer_shares(rows).groupby("step").mean(), "Layer composition"
    if means.empty:
        return Chart(title, "No layers are on record for the chosen runs and steps.")
    note, steps = f"{selection.members.capitalize()}: the mean over runs.", selection.axis
    layout: Spec = {"yaxis": chart.axis("Share of the layers", **chart.PERCENT_TICKS, range=[0, 1])}
    if len(means) == 1:
        kinds = chart.axis(f"{steps.capitalize()} {means.index[0]}", type="category")
        return Chart(title, note, [_bars(means.iloc[0])], layout | {"xaxis": kinds})
    layout |= {
        "xaxis": chart.axis(steps.capitalize(), showgrid=False),
        "hovermode": "x",
        "showlegend": True,
    }
    return Chart(title, note, [_area(kind, means[kind]) for kind in means.columns], layout)


def _area(kind: str, shares: "pd.Series[float]") -> Spec:
    return {
        "type": "scatter",
        "mode": "lines",
        "stackgroup": "layers",
        "name": chart.plain(kind),
        "x": shares.index.tolist(),
        "y": shares.tolist(),
        "line": {"width": 0.5, "color": _colour(kind)},
        "fillcolor": _colour(kind),
        "hovertemplate": f"{chart.plain(kind)}: %{{y:.1%}}<extra></extra>",
    }


def _bars(shares: "pd.Series[float]") -> Spec:
    return {
        "type": "bar",
        "x": [*map(chart.plain, shares.index)],
        "y": shares.tolist(),
        "marker": {"color": [*map(_colour, shares.index)]},
        "hovertemplate": "%{x}: %{y:.1%}<extra></extra>",
    }


def _colour(kind: str) -> str:
    """Return a colour that follows from the name alone, so that it is the same in every chart."""
    place = list(LAYERS).index(kind) if kind in LAYERS else crc32(kind.encode())
    shade = hls_to_rgb((0.45 + place * _GOLDEN_TURN) % 1, _LIGHTNESSES[place % 3], 0.55)
    return "#" + bytes(round(255 * each) for each in shade).hex()
