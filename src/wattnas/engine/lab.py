"""All that one command needs in order to train on a run's images."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from wattnas.architecture.network import Architecture
from wattnas.data.augmentation import Augmentation
from wattnas.data.images import ImageData
from wattnas.energy.reading import ESTIMATE, EnergyReading
from wattnas.engine.clock import Clock
from wattnas.engine.pacing import Pacing
from wattnas.engine.settings import Settings
from wattnas.engine.workers.gauge import Gauge
from wattnas.engine.workers.pool import Need, Workers
from wattnas.engine.workers.sites import Site
from wattnas.inference.card import ModelCard
from wattnas.inference.part import Part
from wattnas.runs.journal import Journal
from wattnas.runs.records import Stage
from wattnas.training.onnx_out import to_onnx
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

    @property
    def gauge(self) -> Site:
        """The kind of device from which all readings come."""
        return self.workers.gauge

    @property
    def has_sensor(self) -> bool:
        return self.gauge.source != ESTIMATE

    @property
    def pacing(self) -> Pacing:
        on_card = any(site.card for site in self.workers.sites)
        first_stage = self.journal.ledger.first_stage_images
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
        # A finalist's piece is cut to the time left, so the timetable has to book it anew.
        repeats = job.then == "validate" or not self.clock.round.budget
        outcome = self._call(partial(Workbench.run, job=job), seconds, repeats=repeats)
        return outcome if isinstance(outcome, Failure) else self._comparable(job, outcome)

    def stage_of(
        self, outcome: Outcome, images: int, seconds: float, losses: tuple[float, ...]
    ) -> tuple[Part, Stage]:
        """The full network's result, and the record of a training that has seen `images` in all."""
        assert outcome.examination
        parts = dict(outcome.examination.parts)
        full, epochs = parts.pop("full"), round(images / len(self.data.train), 4)
        return full, Stage(full.valid_accuracy, images, seconds, losses, epochs=epochs, parts=parts)

    def quote(self, subjects: Sequence[Subject]) -> list[EnergyReading] | Failure:
        """Quick timings. Those of a card go by elapsed time, so it has to be quiet."""
        need: Need = "quiet" if self.gauge.card else "timing"
        if self.gauge.trains:
            return self._call(partial(Workbench.quote, subjects=subjects), len(subjects), need)
        if isinstance(models := self._exported(subjects), Failure):
            return models
        return self._call(partial(Gauge.quote, models=models), len(subjects), need)

    def measure(self, subjects: Sequence[Subject], seconds: float) -> list[EnergyReading] | Failure:
        """By the full protocol within `seconds`, while nothing else runs on that device."""
        if self.gauge.trains:
            task = partial(Workbench.measure, subjects=subjects, seconds=seconds)
        elif isinstance(models := self._exported(subjects), Failure):
            return models
        else:
            task = partial(Gauge.measure, models=models, seconds=seconds)
        return self._call(task, 2 * seconds, "quiet")

    def read(self, subjects: Sequence[Subject]) -> list[EnergyReading] | Failure:
        """The readings by which this run's candidates compare."""
        if not self.journal.ledger.sensing:
            return self.quote(subjects)
        readings = self.measure(subjects, SENSING_SECONDS * len(subjects))
        if isinstance(readings, list) and readings[0].source == ESTIMATE:
            return Failure(f"unmeasured: the {self.gauge.source} sensor gave no reading")
        return readings

    def _comparable(self, job: Job, outcome: Outcome) -> Outcome | Failure:
        """Timed again, unless it trained on the measuring kind, and on no card that is shared."""
        gauge, examination = self.gauge, outcome.examination
        if not examination:
            return outcome
        parts = dict(examination.parts)
        own = parts["full"].energy
        shared = gauge.card and self.workers.has_shared_cards
        if own and own.device == gauge.hardware and gauge.trains and not shared:
            return outcome
        # Only a finalist's cascade is timed, and only as a file.
        timed = [
            name for name in parts if name != "cascade" or (examination.files and not gauge.card)
        ]
        readings = self.quote(
            [
                Subject(job.architecture, outcome.weights, name, parts[name].threshold)
                for name in timed
            ]
        )
        if isinstance(readings, Failure):
            return readings
        energy = dict(zip(timed, readings, strict=True))
        parts = {name: replace(part, energy=energy.get(name)) for name, part in parts.items()}
        return replace(outcome, examination=replace(examination, parts=parts))

    def _exported(self, subjects: Sequence[Subject]) -> list[bytes] | Failure:
        """As ONNX files. Untrained weights take torch and memory, so a worker makes those."""
        weights: list[bytes] | Failure = [each.weights for each in subjects if each.weights]
        if not all(each.weights for each in subjects):
            weights = self._call(partial(Workbench.weights_of, subjects=subjects), len(subjects))
        if isinstance(weights, Failure):
            return weights
        card = ModelCard(self.data.classes, self.data.resize)
        task = self.data.resize.shape, len(self.data.classes)
        return [
            to_onnx(
                Architecture.parse(each.architecture, *task), own, card, each.part, each.threshold
            )
            for each, own in zip(subjects, weights, strict=True)
        ]

    def _call(
        self,
        task: Callable[[Any], _Result],
        seconds: float,
        need: Need = "training",
        *,
        repeats: bool = True,
    ) -> _Result | Failure:
        """Do `task`, which should take `seconds` at most, on a worker."""
        assert math.isfinite(seconds)
        return self.workers.call(task, seconds + self.settings.patience, need, repeats=repeats)
