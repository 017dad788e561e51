"""The base class of every strategy, and the steps that several strategies share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import moocore
import numpy as np

from wattnas.architecture.registry import register
from wattnas.engine.objective import Points, Projection, best_first, log_cost, projected_points
from wattnas.engine.situation import Situation
from wattnas.errors import UserError, suggest
from wattnas.runs.records import Candidate
from wattnas.settings.model import Settings
from wattnas.spaces.space import Design

logger = logging.getLogger(__name__)

STRATEGIES: dict[str, type["Strategy"]] = {}

INITIAL_DESIGNS = 12
_INITIAL_DRAWS = 3 * INITIAL_DESIGNS
_REDUCTION_FACTOR, _MOST_PROMOTED = 5, 24
_FOR_GENERATIONS = ("generations", "max_epochs", "train_time", "mutations")


@dataclass(frozen=True)
class Proposal:
    """A new design to evaluate. `notes` go on its record."""

    design: Design
    parent: Candidate | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    generation: int | None = None


class Strategy(ABC):
    """Setting `name` registers a subclass. Keep no state that the situation does not imply."""

    name: ClassVar[str]
    equal_stages: ClassVar[bool] = False
    """Whether a candidate has any number of equal stages, instead of three rungs that triple."""
    inherits: ClassVar[bool] = False
    """Whether children start from their parent's weights, unless `inherit` is set."""
    needs_probes: ClassVar[bool] = False
    """Whether backbones are probed before the first proposal, for `evaluator.forecasts`."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            register(STRATEGIES, cls.name, cls)

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def propose(self, situation: Situation) -> Proposal | Candidate | None:
        """Return a new design, a candidate to train further, or None to wait for more results."""

    def projections(self, situation: Situation) -> Points:
        """Return the point that each of `situation.scored` is expected at after more training."""
        return projected_points(situation.scored, situation.cost)

    def finalists(self, situation: Situation, count: int) -> list[Candidate]:
        """Return up to `count` candidates, spread along the front that is expected in the end."""
        return [situation.scored[at] for at in best_first(self.projections(situation), count)]

    def needs_weights_of(self, situation: Situation) -> Iterable[Candidate]:
        """Return the candidates whose weights must be kept, however far from the front they are."""
        return ()

    def fitness(self, candidate: Candidate) -> float | None:
        """Return the fitness to record with the latest stage, or None if the strategy has none."""
        return None


def make_strategy(settings: Settings) -> Strategy:
    name = settings.strategy
    if name not in STRATEGIES:
        raise UserError(
            f"There is no strategy named {name}. {suggest(name, STRATEGIES)}\n"
            "One of your own needs --plugin."
        )
    strategy = STRATEGIES[name]
    if settings.fitness != "accuracy" and strategy.fitness is Strategy.fitness:
        raise UserError(f"The strategy {name} uses no fitness. Add --strategy denser.")
    unused = [key for key in _FOR_GENERATIONS if getattr(settings, key)]
    if unused and not strategy.equal_stages:
        logger.warning(f"The strategy {name} has no use for {', '.join(unused)}.")
    return strategy(settings)


def check_predictor(settings: Settings) -> None:
    """Refuse an unknown predictor now, and not only after the first trainings."""
    if settings.predictor != Settings().predictor:
        from wattnas.predictors import make_predictor

        make_predictor(settings.predictor, seed=settings.seed)


def at_random(situation: Situation) -> Proposal | None:
    design = situation.sample()
    return Proposal(design) if design else None


def initial_design(situation: Situation) -> Proposal | None:
    """Return one of the first random designs, which go from small to large, or None after them.

    They are all from scratch.
    """
    situation, begun = situation.from_scratch, (*situation.candidates, *situation.running)
    turn = sum(not each.design.backbone for each in begun)
    if turn >= INITIAL_DESIGNS or not (first := situation.sample()):
        return None
    drawn = situation.space.sample_many(_INITIAL_DRAWS, situation.rng)
    fitting = (each for each in drawn if situation.admits(each, timed=False))
    designs = sorted([first, *fitting], key=lambda each: each.training_cost or 0)
    place = int((turn + 0.5) / INITIAL_DESIGNS * len(designs))
    smaller = (designs[place >> halvings] for halvings in range(3))
    return Proposal(next(filter(situation.admits, smaller), first))


def promotion(situation: Situation) -> Candidate | None:
    """Return a candidate that is among the best of its rung, as in successive halving."""
    return promotion_within(situation, fine_tuned=False) or promotion_within(
        situation, fine_tuned=True
    )


def promotion_within(situation: Situation, *, fine_tuned: bool) -> Candidate | None:
    """Return a `promotion` of one family, whose candidates also face the other's front."""
    if len(situation.candidates) < INITIAL_DESIGNS:
        return None
    projection, cost = Projection(situation.scored), situation.cost
    own = [each for each in situation.scored if bool(each.design.backbone) == fine_tuned]
    others = [each for each in situation.scored if bool(each.design.backbone) != fine_tuned]
    rivals = np.array([(projection.error(c), log_cost(c, cost)) for c in others]).reshape(-1, 2)
    rivals = rivals[moocore.is_nondominated(rivals)] if others else rivals
    for rung in reversed(range(situation.evaluator.rungs - 1)):
        peers = [candidate for candidate in own if len(candidate.stages) > rung]
        if not (places := min(len(peers) // _REDUCTION_FACTOR, _MOST_PROMOTED)):
            continue
        points = np.r_[[(projection.error(c, rung), log_cost(c, cost)) for c in peers], rivals]
        # On the rung's own scale, a new estimate of later gains does not reorder the peers.
        points[:, 0] -= projection.shift(rung, fine_tuned=fine_tuned)
        best = [peers[at] for at in best_first(points, places + len(rivals)) if at < len(peers)]
        for candidate in best[:places]:
            if len(candidate.stages) == rung + 1 and situation.can_continue(candidate):
                return candidate
    return None
