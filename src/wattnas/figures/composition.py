"""Which kinds of layer the networks are made of, and how that changes."""

from wattnas.analysis.curves import binned, layer_shares
from wattnas.analysis.experiments import Selection
from wattnas.figures import chart
from wattnas.figures.chart import Chart

_STEPS_IN_A_CHART = 150
_GROUPS_OF_NEWCOMERS = 25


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
