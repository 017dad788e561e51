"""The trade-off between accuracy and cost."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from statistics import fmean

import moocore

from wattnas.deploy.target import DeployTarget
from wattnas.energy.reading import EnergyReading
from wattnas.runs.records import Candidate, Cost, Limits, Reading, Stage, cost_of

_ENOUGH_IMAGES = 100  # A head's score says no more about a finalist than so many images would.


def front_of(
    candidates: Sequence[Candidate], cost: Cost, limits: Limits, valid_images: float = math.inf
) -> list[Candidate]:
    """Return the models that no other beats on both validation accuracy and cost, cheapest first.

    A model whose cost is unknown, or is known only for another target, is not among them.
    """
    models = [
        (candidate, _accuracy(candidate, stage, valid_images))
        for candidate in candidates
        if (stage := candidate.latest_stage) and (candidate.final or not candidate.failure)
        if limits.usage(candidate.design, candidate.latest_energy) <= 1
    ]
    readings = [model.latest_energy for model, _ in models]
    if len({_basis(reading) for reading in readings if reading}) > 1:
        readings = [model.energy for model, _ in models]  # the quick timings, which all have
        [(usual, _)] = Counter(map(_basis, filter(None, readings))).most_common(1) or [(None, 0)]
        readings = [each if each and _basis(each) == usual else None for each in readings]
    points = {
        model.id: (price, -accuracy)
        for (model, accuracy), reading in zip(models, readings, strict=True)
        if (price := cost_of(cost, model.design, reading)) is not None
    }
    best = compress(points, moocore.is_nondominated([*points.values()]) if points else ())
    by_id = {model.id: model for model, _ in models}
    return [by_id[number] for number in sorted(best, key=points.__getitem__)]


def _accuracy(candidate: Candidate, stage: Stage, valid_images: float) -> float:
    """Return the validation accuracy. On few images, a cut's leave-one-out score counts too."""
    head = candidate.stages[0] if candidate.stages else stage
    weight = min(head.images or 0, _ENOUGH_IMAGES) - valid_images
    if not head.leave_one_out or weight <= 0:
        return stage.valid_accuracy
    return fmean([stage.valid_accuracy, head.leave_one_out], [valid_images, weight])


def _basis(reading: Reading) -> object:
    """Return what two readings must share to be compared."""
    return reading.source, isinstance(reading, EnergyReading) and DeployTarget.of(reading)
