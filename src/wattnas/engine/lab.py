"""All that one command needs in order to train on a run's images."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from wattnas.data.augmentation import Augmentation
from wattnas.data.images import ImageData
from wattnas.energy.meter import Meter
from wattnas.engine.clock import Clock
from wattnas.engine.pacing import Pacing
from wattnas.engine.settings import Settings
from wattnas.engine.workers import Workers
from wattnas.runs.journal import Journal
from wattnas.training.workbench import Failure, Job, Outcome, Workbench

_Result = TypeVar("_Result")

_SLOWEST_SPEED = 1e9  # effort a second: a worker that is slower than this has hung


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
        return self.call(partial(Workbench.run, job=job), seconds)

    def call(self, task: Callable[[Workbench], _Result], seconds: float) -> _Result | Failure:
        """Do `task`, which should take `seconds` at most, on a worker."""
        assert math.isfinite(seconds)
        return self.workers.call(task, timeout=seconds + self.settings.patience)
