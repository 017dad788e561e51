"""How a budget is divided: how much each stage trains, and how large a network is affordable."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from wattnas.engine.settings import DEFAULT_BUDGET, Settings
from wattnas.runs.ledger import full_training_images
from wattnas.runs.records import Candidate

LEVELS = 3
_GROWTH = 3  # from one level's training to the next's
_FIRST_STAGES_IN_A_FULL_TRAINING = 40
_FEWEST_CANDIDATES = 16
_CHALLENGES = 2  # stages in a generation, besides the offspring's first
_ROOT_SHARE = 0.13  # gives 4 s a stage in ten minutes on two cores
# Effort a second: of one core of a recent CPU, and a guess for a card.
_NOMINAL_SPEED, _NOMINAL_SPEED_OF_A_CARD = 5e10, 1e12


@dataclass(frozen=True)
class Pacing:
    """`first_stage_images` is the run's own figure, once that is settled."""

    settings: Settings
    training_images: int
    workers: int
    on_card: bool
    first_stage_images: int | None

    @property
    def full_training(self) -> float:
        return full_training_images(self.training_images)

    def first_stage_for(self, seconds: float, effort: float) -> int:
        """It follows the data, unless `seconds` would then try too few networks of `effort`."""
        usual = self.full_training / _FIRST_STAGES_IN_A_FULL_TRAINING
        exploring = max(seconds, 1) * (1 - self.settings.finishing_share) * self.workers
        affordable = exploring * self.speed(()) / effort / _FEWEST_CANDIDATES
        return math.ceil(min(self.settings.first_stage_images or usual, affordable))

    def stage_seconds_for(self, seconds: float) -> float | None:
        """`train_time`, unless `seconds` are too few for all generations at that.

        Then the time and the number of generations give way alike: each goes with the root.
        """
        settings = self.settings
        if not settings.train_time:
            return None
        exploring = max(seconds, 1) * (1 - settings.finishing_share) * self.workers
        stages = (settings.generations or math.inf) * (settings.offspring + _CHALLENGES)
        affordable = max(exploring / stages, _ROOT_SHARE * math.sqrt(exploring))
        return min(settings.train_time, affordable) if settings.budget else settings.train_time

    def images_at(self, level: int) -> int:
        """All the training of a candidate at `level`."""
        assert self.first_stage_images
        return int(self.first_stage_images * _GROWTH**level)

    def finishing_images(self, evaluations: int) -> int:
        """For each finalist where evaluations are counted: in step with what the search spent."""
        return math.ceil(min(self.images_at(0) * evaluations / 2, 2 * self.full_training))

    def speed(self, candidates: Sequence[Candidate]) -> float:
        """Effort a second for one worker. Counted runs assume it, so that they repeat."""
        speeds = [
            (each.design.effort or 0) * stage.images / stage.seconds
            for each in candidates[-100:]
            for stage in each.stages[:1]
            if stage.images and stage.seconds and self.settings.budget
        ]
        if len(speeds) > 2:
            return statistics.quantiles(speeds, n=4)[-1]
        return _NOMINAL_SPEED_OF_A_CARD if self.on_card else _NOMINAL_SPEED

    def affordable_effort(self, speed: float, round_seconds: float) -> float:
        """That of the largest network that finishing could still train out, beside the others.

        A counted run has no clock: unless it limits the size itself, it gets the default budget's.
        """
        share = self.settings.finishing_share
        if math.isfinite(round_seconds):
            return speed * round_seconds * share * min(self.workers / 2, 1) / self.full_training
        if self.settings.max_macs or self.settings.max_parameters:
            return math.inf
        return speed * DEFAULT_BUDGET * share / self.full_training
