"""How one candidate learnt, and where a finalist errs."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from wattnas.analysis.history import RunHistory
from wattnas.analysis.metrics import ACCURACY
from wattnas.figures import chart
from wattnas.figures.chart import Chart, Spec
from wattnas.runs.records import Candidate, Final, Stage

_MOST_CLASSES = 40
_MOST_CLASSES_WITH_COUNTS = 15


def learning_chart(history: RunHistory, candidate: Candidate) -> Chart:
    """The training loss of every stage, and the validation accuracy at its end."""
    title, final = "Learning curve", [candidate.final.stage] if candidate.final else []
    stages = [*candidate.stages, *final]
    if not any(stage.losses for stage in stages):
        return Chart(title, "No training loss is on record.")
    name, ends = _ends(stages)
    x: list[float | None] = []
    y: list[float | None] = []
    for stage, before, end in zip(stages, [0, *ends], ends, strict=False):
        start = before if before < end else 0  # A stage may have trained afresh.
        x += [*np.linspace(start, end, len(stage.losses) + 1)[1:].tolist(), None]
        y += [*stage.losses, None]
    loss = {"x": x, "y": y, "name": "Training loss", "mode": "lines"}
    scores = [stage.valid_accuracy for stage in stages]
    label = ACCURACY.label(history.candidates)
    texts = [history.valid_text(candidate, score) for score in scores]
    accuracy = {"x": ends, "y": scores, "yaxis": "y2", "text": texts}
    data: list[Spec] = [
        {"type": "scatter", **loss, "line": {"color": chart.colour(2), "width": 2}},
        {
            "type": "scatter",
            **accuracy,
            "name": chart.plain(label),
            "hovertemplate": f"{chart.plain(label)}: %{{text}}<extra></extra>",
            "mode": "markers",
            "marker": {"color": chart.colour(0), "size": 9},
        },
    ]
    # Around a lone point, Plotly's own range would run from -14% to 186%.
    reach = {"range": [0, 1]} if len(set(scores)) == 1 else {}
    layout = {
        "height": 280,
        "xaxis": chart.axis(name, showgrid=False, showline=True, rangemode="tozero"),
        "yaxis": chart.axis("Loss"),
        "yaxis2": chart.right_hand(chart.axis(label, **chart.PERCENT_TICKS, **reach)),
    }
    return Chart(title, "", data, layout)


def _ends(stages: Sequence[Stage]) -> tuple[str, list[float]]:
    """The best measure of training that all stages have, and where each of them ends."""
    if all(stage.images for stage in stages):
        return "Images trained on", [stage.images or 0 for stage in stages]
    if all(stage.epochs for stage in stages):
        return "Epochs", [stage.epochs or 0 for stage in stages]
    return "Losses recorded", list(accumulate(float(len(stage.losses)) for stage in stages))


def confusion_chart(final: Final, classes: Sequence[str | int]) -> Chart:
    """The confusions on the test data. Of many classes, it keeps those with the lowest recall."""
    title, recalls = "Confusion matrix", final.recalls()
    if not recalls:
        return Chart(title, "No predictions on test data are on record.")
    occurring = {index for truth, guess, _ in final.confusion for index in (truth, guess)}
    kept = sorted(sorted(occurring, key=lambda index: recalls.get(index, 1))[:_MOST_CLASSES])
    place = {index: at for at, index in enumerate(kept)}
    counts, totals = np.zeros((len(kept), len(kept)), int), np.zeros((len(kept), 1))
    for truth, guess, count in final.confusion:
        if truth in place:
            totals[place[truth]] += count
            if guess in place:
                counts[place[truth], place[guess]] = count
    names = [chart.plain(classes[index] if index < len(classes) else index) for index in kept]
    heat = {
        "type": "heatmap",
        "x": names,
        "y": names,
        # The root keeps small confusions visible beside the diagonal.
        "z": np.sqrt(counts / totals.clip(min=1)).tolist(),
        "zmin": 0,
        "zmax": 1,
        "text": [[f"{count:,}" if count else "" for count in row] for row in counts.tolist()],
        "texttemplate": "%{text}" * (len(kept) <= _MOST_CLASSES_WITH_COUNTS),
        "textfont": {"color": chart.INK, "size": 11},
        "colorscale": [[0, chart.colour(0, 0.03)], [1, chart.colour(0, 0.7)]],
        "showscale": False,
        "xgap": 1,
        "ygap": 1,
        "hovertemplate": "%{y} taken for %{x}: %{text}<extra></extra>",
    }
    categories = {"type": "category", "showgrid": False, "ticks": ""}
    layout = {
        "height": 160 + min(30 * len(kept), 520),
        "margin": {"l": 64, "r": 8, "t": 8, "b": 44},
        "xaxis": chart.axis("Predicted class", **categories),
        "yaxis": chart.axis("True class", autorange="reversed", **categories),
    }
    note = "Counts on the test data."
    if len(kept) < len(occurring):
        note += f" These are the {len(kept)} of {len(occurring):,} classes with the lowest recall."
    return Chart(title, note, [heat], layout)
