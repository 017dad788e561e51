"""The metrics that measure a classifier's accuracy."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Metric = Literal["mean-recall", "accuracy", "macro-f1"]
Labels = NDArray[np.integer]

BALANCING: dict[Metric, float] = {"mean-recall": 1.0, "macro-f1": 0.5, "accuracy": 0.0}
"""How far training evens out the classes for each metric: 1 shows all of them equally often."""


def score(metric: Metric, truth: Labels, predicted: Labels) -> float:
    """Return the score as a fraction. Means are taken over the classes that occur in `truth`."""
    present, support = np.unique(truth, return_counts=True)
    hits = np.bincount(truth, weights=truth == predicted)[present]
    guesses = np.bincount(predicted, minlength=present[-1] + 1)[present]
    scores = {
        "accuracy": hits.sum() / len(truth),
        "mean-recall": np.mean(hits / support),
        "macro-f1": np.mean(2 * hits / (support + guesses)),
    }
    return round(float(scores[metric]), 12)  # Unrounded, 91% could be less than 0.91.


def confusion(truth: Labels, predicted: Labels) -> tuple[tuple[int, int, int], ...]:
    """Return (true class, predicted class, count) for each pair that occurs."""
    pairs, counts = np.unique(np.stack([truth, predicted], axis=1), axis=0, return_counts=True)
    return tuple((int(a), int(b), int(n)) for (a, b), n in zip(pairs, counts, strict=True))


def effective_size(metric: Metric, truth: Labels, units: Labels) -> float:
    """Return the number of independent images whose score would vary as little as that of these.

    Images of one unit are taken to be right or wrong together. A mean over classes gives more
    weight to each image of a rare class, so it varies more.
    """
    weights = np.ones(len(truth)) if metric == "accuracy" else 1 / np.bincount(truth)[truth]
    return round(float(weights.sum() ** 2 / np.sum(np.bincount(units, weights) ** 2)), 6)


def chance(metric: Metric, truth: Labels) -> float:
    """Return the best score that guessing reaches."""
    support = np.unique(truth, return_counts=True)[1]
    return float(support.max() / len(truth) if metric == "accuracy" else 1 / len(support))
