"""Choosing a model that will have a wanted accuracy on new images, by validation data alone."""

import logging
from collections.abc import Iterable
from typing import TypeVar

from wattnas.inference.part import PartName
from wattnas.runs.records import Candidate
from wattnas.runs.run import Run

logger = logging.getLogger(__name__)

_Model = TypeVar("_Model")


def valid_accuracy(candidate: Candidate, part: PartName = "full") -> float:
    """The latest validation score of that part, or of the full network if it has no such part."""
    stage = candidate.latest_stage
    return stage.parts.get(part, stage).valid_accuracy if stage else 0.0


def first_assured(
    run: Run, models: Iterable[tuple[_Model, float]], min_accuracy: float
) -> _Model | None:
    """The first of `models`, each given with its validation score, that is assured of the figure.

    If none is, it is the most accurate of those that have the figure on validation, with a warning.
    None if no model has even that.
    """
    estimator, best = run.estimator, None
    for model, accuracy in models:
        if estimator.assured(accuracy) >= min_accuracy:
            return model
        if accuracy >= min_accuracy and (best is None or accuracy > best[1]):
            best = model, accuracy
    if best is None:
        return None
    logger.warning(
        f"No model is assured of {min_accuracy:g} on new images, so this is the most accurate. It "
        f"has {estimator.valid(best[1])} on validation, which assures "
        f"{estimator.assured(best[1]) - 0.0005:.3f}. More images narrow that margin."
    )
    return best[0]
