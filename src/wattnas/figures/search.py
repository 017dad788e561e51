"""How well a search steered: its predictions and its mutations."""

import math
from dataclasses import asdict, replace

import pandas as pd

from wattnas.analysis.curves import binned
from wattnas.analysis.experiments import Selection
from wattnas.analysis.metrics import ACCURACY, PREDICTED, Metric, score_name
from wattnas.analysis.statistics import correlation
from wattnas.analysis.wording import counted
from wattnas.figures import chart
from wattnas.figures.chart import Chart
from wattnas.figures.curves import curve_chart

_ERROR = Metric("prediction_error", "Error of the prediction", "%")
_GROUPS = 20
_OUTCOMES = {"valid": "trained", "improved": "beat the parent", "survived": "joined the front"}


def prediction_charts(selection: Selection) -> list[Chart]:
    """Predicted against real accuracy, and the error over time; or else why there is neither."""
    selection = replace(selection, best_only=False)
    rows = selection.course.dropna(subset=[ACCURACY.key, PREDICTED.key])
    rows = rows.drop_duplicates(["run", "id"])
    if rows.empty:
        return [Chart("Predictions", _why_no_predictions(selection))]
    errors = rows.assign(**{_ERROR.key: (rows[PREDICTED.key] - rows[ACCURACY.key]).abs()})
    over_time = curve_chart([selection], binned(errors, _GROUPS), [_ERROR])
    note = "The mean absolute error, in groups of steps. Several runs give a 95% band."
    return [_against_real(selection, rows), replace(over_time, note=note)]


def _why_no_predictions(selection: Selection) -> str:
    settings = [each.settings for each in selection.runs]
    if not settings or selection.all_candidates[PREDICTED.key].notna().any():
        return "No candidate of the chosen runs and steps has both a prediction and a score."
    if any("predictor" in each for each in settings):
        return "Nothing has been predicted: the predictor first needs scores to learn from."
    strategies = ", ".join(sorted({each["strategy"] for each in settings if "strategy" in each}))
    who = f"The strategy {strategies}" if strategies else "This run"
    return f"{who} uses no predictor. The strategies guided and top-k do."


def _quality(real: "pd.Series[float]", predicted: "pd.Series[float]") -> str:
    """Return the predictor's error and rank correlation as a sentence."""
    error, rho = 100 * (predicted - real).abs().mean(), correlation(predicted, real)["rho"]
    ranks = "needs more varied scores" if math.isnan(rho) else f"is {rho:.2f}"
    return (
        f"Over {counted(len(real), 'candidate')}, the mean absolute error is {error:.2g} points, "
        f"and Spearman's rank correlation {ranks}."
    )


def _against_real(selection: Selection, rows: pd.DataFrame) -> Chart:
    real, predicted = rows[ACCURACY.key], rows[PREDICTED.key]
    ends = [min(real.min(), predicted.min()), max(real.max(), predicted.max())]
    drawn = chart.thinned(rows, real, predicted)
    diagonal = chart.guide(ends, ends, dash="dot") | {"hoverinfo": "skip"}
    bar = {"title": {"text": selection.axis, "side": "right"}, "thickness": 8, "outlinewidth": 0}
    word, score = score_name(rows), ACCURACY.within(rows)
    both = f"predicted %{{text}}, real %{{hovertext}} {chart.plain(word)}"
    cloud = chart.points(
        drawn,
        ACCURACY.key,
        PREDICTED.key,
        selection.title,
        marker={
            "color": drawn["step"].tolist(),
            "colorscale": [[0, chart.colour(1)], [0.5, chart.GREY], [1, chart.colour(2)]],
            "colorbar": bar,
            "size": 6,
            "opacity": 0.8,
        },
        text=chart.score_texts(drawn, PREDICTED.key, score),
        hovertext=chart.score_texts(drawn, ACCURACY.key, score),
        hovertemplate=f"<b>{both}</b><br>{chart.WHO}<extra></extra>",
    )
    layout = {
        "xaxis": chart.axis(f"Real {word}", **chart.PERCENT_TICKS),
        "yaxis": chart.axis(PREDICTED.label(rows), **chart.PERCENT_TICKS),
        "hovermode": "closest",
        "showlegend": False,
    }
    note = f"Predicted before training, for its first stage. {_quality(real, predicted)}"
    if len(bounded := rows.dropna(subset=["predicted_low", "predicted_high"])):
        inside = bounded[ACCURACY.key].between(bounded["predicted_low"], bounded["predicted_high"])
        note += f" {inside.mean():.0%} fell within their predicted interval."
    note += chart.thinning_note(len(drawn), len(rows))
    return Chart(f"Predicted against real {word}", note, [diagonal, cloud], layout)


def yield_chart(selection: Selection) -> Chart:
    """What became of each mutation's children, over the whole of the chosen runs."""
    title = "Yield of each mutation"
    counts = pd.DataFrame(
        {"mutation": name, **asdict(outcome)}
        for each in selection.runs
        for name, outcome in each.yields.items()
    )
    if counts.empty:
        return Chart(title, "No mutations are on record for the chosen runs.")
    totals = counts.groupby("mutation").sum().sort_values("children")
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "y": [f"{chart.plain(each)} ({count:,})" for each, count in totals["children"].items()],
            "x": (totals[key] / totals["children"]).tolist(),
            "text": totals[key].tolist(),
            "textposition": "none",
            "marker": {"color": colour, "line": {"width": 0}},
            "hovertemplate": f"%{{text}} {name}: %{{x:.0%}}<extra></extra>",
        }
        for (key, name), colour in zip(
            _OUTCOMES.items(), (chart.GREY, chart.colour(2), chart.colour(0)), strict=True
        )
    ]
    layout = {
        "xaxis": chart.axis("Share of its children", **chart.PERCENT_TICKS, range=[0, 1]),
        "yaxis": chart.axis("", type="category", showgrid=False, ticksuffix=" "),
        "bargap": 0.3,
    }
    note = "Over whole runs, after the first stage of training. Children are counted in brackets."
    return Chart(title, note, data, layout)
