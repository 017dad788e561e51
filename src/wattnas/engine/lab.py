"""All that one command needs in order to train on a run's images."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from wattnas.data.augmentation import Augmentation
from wattnas.data.images import ImageData
from wattnas.energy.meter import Meter
from wattnas.energy.reading import ESTIMATE, EnergyReading
from wattnas.engine.clock import Clock
from wattnas.engine.pacing import Pacing
from wattnas.engine.settings import Settings
from wattnas.engine.workers import Workers
from wattnas.inference.part import Part
from wattnas.runs.journal import Journal
from wattnas.runs.records import Stage
from wattnas.training.workbench import Failure, Job, Outcome, Subject, Workbench

_Result = TypeVar("_Result")

_SLOWEST_SPEED = 1e9  # effort a second: a worker that is slower than this has hung
SENSING_SECONDS = 3.0  # for each model: a card's shortest window, with its warm-up and cool-down


@dataclass(frozen=True)
class Lab:
    settings: Settings
    data: ImageData
    journal: Journal
    clock: Clock
    workers: Workers
    meter: Meter

    @property
    def pacing(self) -> Pacing:
        on_card, first_stage = self.meter.device != "cpu", self.journal.ledger.first_stage_images
        return Pacing(self.settings, len(self.data.train), self.workers.slots, on_card, first_stage)

    @property
    def augmentation(self) -> Augmentation:
        return self.journal.ledger.augmentation or Augmentation()

    def run(self, job: Job, effort: float) -> Outcome | Failure:
        """Do `job` on a worker and wait for it; `effort` is its network's."""
        allowance = job.allowance
        training = min(allowance.seconds, allowance.images * effort / _SLOWEST_SPEED)
        scored = {"pause": 0, "validate": len(self.data.valid)}.get(
            job.then, len(self.data.valid) + len(self.data.test)
        )
        seconds = training + scored * effort / _SLOWEST_SPEED / 10
        return self._call(partial(Workbench.run, job=job), seconds)

    def stage_of(
        self, outcome: Outcome, images: int, seconds: float, losses: tuple[float, ...]
    ) -> tuple[Part, Stage]:
        """The full network's result, and the record of a training that has seen `images` in all."""
        assert outcome.examination
        parts = dict(outcome.examination.parts)
        full, epochs = parts.pop("full"), round(images / len(self.data.train), 4)
        return full, Stage(full.valid_accuracy, images, seconds, losses, epochs=epochs, parts=parts)

    def quote(self, subjects: Sequence[Subject]) -> list[EnergyReading] | Failure:
        """Quick timings."""
        return self._call(partial(Workbench.quote, subjects=subjects), len(subjects))

    def measure(self, subjects: Sequence[Subject], seconds: float) -> list[EnergyReading] | Failure:
        """By the full protocol within `seconds`, while no other worker runs."""
        task = partial(Workbench.measure, subjects=subjects, seconds=seconds)
        return self._call(task, 2 * seconds, quiet=True)

    def read(self, subjects: Sequence[Subject]) -> list[EnergyReading] | Failure:
        """The readings by which this run's candidates compare."""
        if not self.journal.ledger.sensing:
            return self.quote(subjects)
        readings = self.measure(subjects, SENSING_SECONDS * len(subjects))
        if isinstance(readings, list) and readings[0].source == ESTIMATE:
            return Failure(f"unmeasured: the {self.meter.source} sensor gave no reading")
        return readings

    def _call(
        self, task: Callable[[Workbench], _Result], seconds: float, *, quiet: bool = False
    ) -> _Result | Failure:
        """Do `task`, which should take `seconds` at most, on a worker."""
        assert math.isfinite(seconds)
        return self.workers.call(task, seconds + self.settings.patience, quiet=quiet)
