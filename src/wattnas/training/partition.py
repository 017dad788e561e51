"""Splitting a network with two outputs, and choosing when its early output may answer."""

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from wattnas.architecture.network import Architecture
from wattnas.training import metrics

EARLY_HEAD = "early."
NEVER = 2.0
"""A threshold that no probability reaches."""

_ONE_SIDED_95 = 1.645
_THRESHOLDS = 1 - np.geomspace(1e-4, 0.9, 120, dtype=np.float32)


def partition(
    architecture: Architecture, saved_weights: bytes, *, early: bool
) -> tuple[Architecture, bytes]:
    """Return the full or the early network on its own, with its weights."""
    if not architecture.early:
        return architecture, saved_weights
    part = architecture.early if early else architecture.full
    prefixes = {node: f"steps.{index}." for index, node in enumerate(architecture.nodes[1:])}
    prefixes[architecture.early.nodes[-1]] = EARLY_HEAD
    weights = safetensors.numpy.load(saved_weights)
    own = {name: weights[name] for name in ("mean", "deviation")}
    for index, node in enumerate(part.nodes[1:]):
        if prefix := prefixes.get(node):
            names = (name for name in weights if name.startswith(prefix))
            own |= {name.replace(prefix, f"steps.{index}."): weights[name] for name in names}
    return part, safetensors.numpy.save(own)


def cascade_answers(
    early: NDArray[np.float32], full: NDArray[np.float32], threshold: float
) -> metrics.Labels:
    """Return the early answer where its probability reaches `threshold`, else the full one."""
    answers: metrics.Labels = np.where(early.max(1) >= threshold, early.argmax(1), full.argmax(1))
    return answers


def lowest_threshold(
    early: NDArray[np.float32],
    full: NDArray[np.float32],
    truth: metrics.Labels,
    metric: metrics.Metric,
    tolerance: float,
) -> float:
    """Return the lowest threshold from which upward the cascade loses at most `tolerance`.

    The loss is taken at the upper end of its sampling error, and the first threshold that fails
    ends the search. Both rules keep the threshold from overfitting these images.
    """
    late, passed = full.argmax(1), NEVER
    needed = metrics.score(metric, truth, late) - tolerance
    for threshold in map(float, _THRESHOLDS):
        answers = cascade_answers(early, full, threshold)
        error = np.sqrt(np.sum((answers == truth) != (late == truth))) / len(truth)
        if metrics.score(metric, truth, answers) - _ONE_SIDED_95 * error < needed:
            break
        passed = threshold
    return passed
