"""Choosing a model that will have a wanted accuracy on new images, by validation data alone."""

import logging
from collections.abc import Iterable
from typing import TypeVar

from wattnas.inference.part import PartName
from wattnas.runs.records import Candidate
from wattnas.runs.run import RunRecord

logger = logging.getLogger(__name__)

_Model = TypeVar("_Model")


def valid_accuracy(candidate: Candidate, part: PartName = "full") -> float:
    """Return the latest validation score of `part`, or else that of the full network."""
    stage = candidate.latest_stage
    return stage.parts.get(part, stage).valid_accuracy if stage else 0.0


def first_assured(
    run: RunRecord, models: Iterable[tuple[_Model, float]], min_accuracy: float
) -> _Model | None:
    """Return the first of `models` whose validation score assures `min_accuracy` on new images.

    If none does, warn and return the most accurate model that reaches `min_accuracy` on validation.
    Return None if no model reaches even that.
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
