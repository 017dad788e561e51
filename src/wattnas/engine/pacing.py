"""How a budget is divided: how much each stage trains, and how large a network is affordable."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from wattnas.engine.settings import DEFAULT_BUDGET, Settings
from wattnas.runs.records import Candidate

LEVELS = 3
_GROWTH = 3  # from one level's training to the next's
_FIRST_STAGES_IN_A_FULL_TRAINING = 40
_NOMINAL_SPEED = 5e10  # effort a second, on one core of a recent CPU


@dataclass(frozen=True)
class Pacing:
    settings: Settings
    training_images: int

    @property
    def full_training(self) -> float:
        """The images that nearly train a network out: 13 epochs of 55,000, or 95 of 1,000."""
        return 3000 * math.sqrt(self.training_images)

    def images_at(self, level: int) -> int:
        """All the training of a candidate at `level`. It follows the data, not the budget, so the
        stages of an extended run compare with the earlier ones.
        """
        first = self.settings.first_stage_images
        return int(
            (first or self.full_training / _FIRST_STAGES_IN_A_FULL_TRAINING) * _GROWTH**level
        )

    def finishing_images(self, evaluations: int) -> int:
        """For each finalist where evaluations are counted: in step with what the search spent."""
        return int(min(self.images_at(0) * evaluations / 2, 2 * self.full_training))

    def speed(self, candidates: Sequence[Candidate]) -> float:
        """Effort a second for one worker. Counted runs assume it, so that they repeat."""
        speeds = [
            (each.design.effort or 0) * stage.images / stage.seconds
            for each in candidates[-100:]
            for stage in each.stages[:1]
            if stage.images and stage.seconds and self.settings.budget
        ]
        return statistics.quantiles(speeds, n=4)[-1] if len(speeds) > 2 else _NOMINAL_SPEED

    def affordable_effort(self, speed: float, round_seconds: float, workers: int) -> float:
        """That of the largest network that finishing could still train out, beside the others."""
        if math.isinf(round_seconds):
            round_seconds, workers = DEFAULT_BUDGET, 2
        seconds = round_seconds * self.settings.finishing_share * min(workers / 2, 1)
        return speed * seconds / self.full_training
