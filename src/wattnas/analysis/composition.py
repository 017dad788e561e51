"""Which kinds of layer the networks are made of, and how that changes."""

import numpy as np
import pandas as pd

from wattnas.analysis import chart
from wattnas.analysis.chart import Chart
from wattnas.analysis.curves import binned
from wattnas.analysis.experiments import Selection
from wattnas.analysis.rows import SHARE

_STEPS_IN_A_TABLE = 6
_STEPS_IN_A_CHART = 150
_GROUPS_OF_NEWCOMERS = 25


def layer_shares(rows: pd.DataFrame) -> pd.DataFrame:
    """A column for each kind that occurs, by name, and a row for each step and run."""
    rows = rows.dropna(subset="layers")
    kinds = sorted(name for name in rows.columns if name.startswith(SHARE) and rows[name].any())
    shares = rows[kinds].fillna(0.0).groupby([rows["step"], rows["run"]]).mean()
    return shares.rename(columns=lambda name: name.removeprefix(SHARE))


def composition_table(selection: Selection) -> list[dict[str, object]]:
    """Each kind's mean share and its deviation over runs, at a few evenly spaced steps."""
    by_step = layer_shares(selection.course).groupby("step")
    means, deviations = by_step.mean(), by_step.std()
    places = np.linspace(0, len(means) - 1, min(len(means), _STEPS_IN_A_TABLE)).astype(int)
    return [
        {"layer": kind, "step": step, "mean": means[kind][step], "sd": deviations[kind][step]}
        for kind in means.columns
        for step in means.index[places].tolist()
    ]


def median_composition(selection: Selection) -> dict[str, float]:
    """Each kind's median, over the steps, of its mean share."""
    medians = layer_shares(selection.course).groupby("step").mean().median()
    return {str(kind): float(share) for kind, share in medians.items()}


def composition_chart(selection: Selection) -> Chart:
    # One candidate a step is too noisy to read.
    noisy = selection.axis == "evaluation" and not selection.best_only
    rows = binned(selection.course, _GROUPS_OF_NEWCOMERS if noisy else _STEPS_IN_A_CHART)
    means, title = layer_shares(rows).groupby("step").mean(), "Layer composition"
    if means.empty:
        return Chart(title, "No layers are on record for the chosen runs and steps.")
    data = [
        {
            "type": "scatter",
            "mode": "lines" if len(means) > 1 else "markers",
            "stackgroup": "layers",
            "name": chart.plain(kind),
            "x": means.index.tolist(),
            "y": means[kind].tolist(),
            "line": {"width": 0.5, "color": chart.colour(place)},
            "fillcolor": chart.colour(place, 0.7),
            "hovertemplate": f"{chart.plain(kind)}: %{{y:.1%}}<extra></extra>",
        }
        for place, kind in enumerate(means.columns)
    ]
    layout = {
        "xaxis": chart.axis(selection.axis.capitalize(), showgrid=False),
        "yaxis": chart.axis("Share of the layers", tickformat=".0%", range=[0, 1]),
        "hovermode": "x",
        "showlegend": True,
    }
    return Chart(title, f"{selection.members.capitalize()}: the mean over runs.", data, layout)
