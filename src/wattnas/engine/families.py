"""Sharing a search between networks from scratch and cuts of backbones, by what each yields."""

import moocore
import numpy as np

from wattnas.engine.objective import projected_points, reference_for
from wattnas.engine.situation import Situation
from wattnas.runs.records import Candidate

_SHARE_THAT_LENGTHENS = 0.25


def share_of_backbones(situation: Situation) -> float:
    """Return the backbones' part of the hypervolume that would be lost without either family."""
    is_cut = np.array([bool(each.design.backbone) for each in situation.scored])
    if is_cut.all() or not is_cut.any():
        return float(is_cut.any())
    points = projected_points(situation.scored, situation.cost)
    reference = reference_for(points)
    whole = moocore.hypervolume(points, ref=reference)
    cuts, others = (
        whole - moocore.hypervolume(points[rest], ref=reference) for rest in (~is_cut, is_cut)
    )
    return float(cuts / (cuts + others)) if cuts else 0.0


def places_on_the_front(situation: Situation, finalists: int) -> int:
    """Return the number of `finalists`, or half as many again if backbones are on the front."""
    return finalists + finalists // 2 * (share_of_backbones(situation) > _SHARE_THAT_LENGTHENS)


def with_the_best_cut(situation: Situation, finalists: list[Candidate]) -> list[Candidate]:
    """Put the most accurate candidate so far first, if it is a cut and no finalist is one.

    What a network from scratch has still to gain is a guess, which must not shut out a result.
    """
    best = max(situation.scored, key=lambda each: each.stages[-1].valid_accuracy, default=None)
    if best and best.design.backbone and not any(each.design.backbone for each in finalists):
        return [best, *finalists[:-1]]
    return finalists


def pilot(situation: Situation) -> Candidate | None:
    """Return the network from scratch to take to the last rung, if none is there or on its way.

    On little data a first rung says almost nothing about what that family can reach.
    """
    own = [c for c in situation.scored if not (c.design.backbone or c.came_trained)]
    best = max(own, key=lambda c: (len(c.stages), c.stages[-1].valid_accuracy), default=None)
    is_underway = any(c.stages and not c.design.backbone for c in situation.running)
    return best if best and not is_underway and situation.can_continue(best) else None


def seconds_spent(situation: Situation) -> tuple[float, float]:
    """Return the training time so far of the cuts of backbones, and of the other candidates."""
    stages = [
        (c.design.backbone, stage.seconds or 0.0)
        for c in situation.candidates
        for stage in c.stages
    ]
    on_cuts = sum(seconds for backbone, seconds in stages if backbone)
    return on_cuts, sum(seconds for _, seconds in stages) - on_cuts


def share_spent_on_backbones(situation: Situation) -> float:
    """Return their share of the work so far. It is counted and not timed, so a search repeats."""
    work = {
        each.id: (each.design.training_cost or 0) * (each.stages[-1].images or 0)
        for each in situation.scored
    }
    on_cuts = sum(work[each.id] for each in situation.scored if each.design.backbone)
    return on_cuts / (sum(work.values()) or 1)
