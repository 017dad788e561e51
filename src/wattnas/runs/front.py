"""The trade-off between accuracy and cost."""

from collections.abc import Sequence

import moocore

from wattnas.runs.records import Candidate, Cost, Limits, cost_of


def front_of(candidates: Sequence[Candidate], cost: Cost, limits: Limits) -> list[Candidate]:
    """The models that no other beats on both validation accuracy and cost, cheapest first."""
    models = [
        (candidate, stage.valid_accuracy)
        for candidate in candidates
        if (stage := candidate.latest_stage) and (candidate.final or not candidate.failure)
        if limits.usage(candidate.design, candidate.latest_energy) <= 1
    ]
    readings = [model.latest_energy for model, _ in models]
    if len({(reading.source, reading.device) for reading in readings if reading}) > 1:
        readings = [model.energy for model, _ in models]  # the quick timings, which all have
    points = [
        (cost_of(cost, model.design, reading) or 0.0, -accuracy)
        for (model, accuracy), reading in zip(models, readings, strict=True)
    ]
    if not points:
        return []
    best = moocore.is_nondominated(points).nonzero()[0]
    return [models[index][0] for index in sorted(best, key=points.__getitem__)]
