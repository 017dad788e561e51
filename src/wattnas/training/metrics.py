"""What "accuracy" means."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Metric = Literal["mean-recall", "accuracy", "macro-f1"]
Labels = NDArray[np.integer]

BALANCING: dict[Metric, float] = {"mean-recall": 1.0, "macro-f1": 0.5, "accuracy": 0.0}
"""How far training evens out the classes for each metric: 1 shows all of them equally often."""


def score(metric: Metric, truth: Labels, predicted: Labels) -> float:
    """A fraction. The means are over the classes that occur in `truth`."""
    right = truth == predicted
    if metric == "accuracy":
        return float(right.mean())
    support = np.bincount(truth)
    hits = np.bincount(truth, weights=right)
    if metric == "macro-f1":
        support_and_guesses = support + np.bincount(predicted, minlength=len(hits))[: len(hits)]
        return float(np.mean(2 * hits[support > 0] / support_and_guesses[support > 0]))
    return float(np.mean(hits[support > 0] / support[support > 0]))


def confusion(truth: Labels, predicted: Labels) -> tuple[tuple[int, int, int], ...]:
    """(true class, predicted class, count) for each pair that occurs."""
    pairs, counts = np.unique(np.stack([truth, predicted], axis=1), axis=0, return_counts=True)
    return tuple((int(a), int(b), int(n)) for (a, b), n in zip(pairs, counts, strict=True))
