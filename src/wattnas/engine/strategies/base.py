"""What a strategy is. A new one is one subclass of `Strategy`."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from wattnas.architecture.registry import register
from wattnas.engine.objective import Points, best_first, projected_points
from wattnas.engine.settings import Settings
from wattnas.engine.situation import Situation
from wattnas.errors import UserError, suggest
from wattnas.runs.records import Candidate
from wattnas.spaces.space import Design

logger = logging.getLogger(__name__)

STRATEGIES: dict[str, type["Strategy"]] = {}

STARTERS = 12
_DRAWS_FOR_A_STARTER = 3 * STARTERS
_FOR_GENERATIONS = ("generations", "max_epochs", "train_time", "mutations")


@dataclass(frozen=True)
class Proposal:
    """A new design to evaluate. `notes` go on its record."""

    design: Design
    parent: Candidate | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    generation: int | None = None


class Strategy(ABC):
    """Setting `name` registers the class. Keep no state that the situation does not imply."""

    name: ClassVar[str]
    equal_stages: ClassVar[bool] = False
    """Any number of stages of one length, instead of three levels that triple."""
    inherits: ClassVar[bool] = False
    """Whether children start from their parent's weights, unless the settings say."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            register(STRATEGIES, cls.name, cls)

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def propose(self, situation: Situation) -> Proposal | Candidate | None:
        """A new design, a candidate to train further, or None to wait for more results."""

    def prospects(self, situation: Situation) -> Points:
        """Where each of `situation.scored` would stand if trained out. Finalists follow from it."""
        return projected_points(situation.scored, situation.cost)

    def finalists(self, situation: Situation, count: int) -> list[Candidate]:
        """Spread along the front as it is expected after full training."""
        return [situation.scored[at] for at in best_first(self.prospects(situation), count)]

    def favourites(self, situation: Situation) -> Iterable[Candidate]:
        """Those whose weights it may still need, however far from the front they are."""
        return ()

    def fitness(self, candidate: Candidate) -> float | None:
        """What goes on record with the latest stage, where the strategy goes by one number."""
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
        raise UserError(f"The strategy {name} goes by no fitness. Add --strategy denser.")
    unused = [key for key in _FOR_GENERATIONS if getattr(settings, key)]
    if unused and not strategy.equal_stages:
        logger.warning(f"The strategy {name} has no use for {', '.join(unused)}.")
    return strategy(settings)


def check_predictor(settings: Settings) -> None:
    """A mistyped one would otherwise show only after the first trainings."""
    if settings.predictor != Settings().predictor:
        from wattnas.predictors import make_predictor

        make_predictor(settings.predictor, seed=settings.seed)


def at_random(situation: Situation) -> Proposal | None:
    design = situation.sample()
    return Proposal(design) if design else None


def starter(situation: Situation) -> Proposal | None:
    """One of the first random designs, which go from small to large; None after those."""
    turn = len(situation.candidates) + len(situation.running)
    if turn >= STARTERS or not (first := situation.sample()):
        return None
    drawn = situation.space.sample_many(_DRAWS_FOR_A_STARTER, situation.rng)
    fitting = (each for each in drawn if situation.admits(each, timed=False))
    designs = sorted([first, *fitting], key=lambda each: each.effort or 0)
    place = int((turn + 0.5) / STARTERS * len(designs))
    smaller = (designs[place >> halvings] for halvings in range(3))
    return Proposal(next(filter(situation.admits, smaller), first))
