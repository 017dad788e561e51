"""Scoring candidates by training them."""

import math
import statistics
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from random import Random

from wattnas.data.augmentation import Augmentation
from wattnas.engine.evaluator import Evaluation
from wattnas.engine.lab import Lab
from wattnas.engine.pacing import LEVELS
from wattnas.runs.folder import stage_weights
from wattnas.runs.records import Candidate, Stage
from wattnas.spaces.space import Design, Space
from wattnas.training.trainer import Allowance
from wattnas.training.workbench import Failure, Job, Workbench

_TIMING_MARGIN = 1.05  # so that a finalist is still within a limit when it is measured again
_RUNTIME_VARIES = 3  # times, among networks of the same effort
_FULL_TRAININGS_THAT_HELP = 6
_LEAST_SECONDS = 0.5


class TrainingEvaluator:
    levels = LEVELS

    def __init__(self, lab: Lab, space: Space) -> None:
        self._lab = lab
        self.slots = lab.workers.slots
        rng = Random(0)
        efforts = [space.sample(rng).effort or 0 for _ in range(60)]
        self._modest_effort = statistics.quantiles(efforts, n=4)[0]
        self._hopeless_effort = math.inf
        self._timed_usage: dict[str, float] = {}
        self._speed_after = -1, 0.0

    def seconds_left(self) -> float:
        lab, clock = self._lab, self._lab.clock
        if not clock.round.budget:
            return math.inf
        reserved = (clock.length - (clock.round.ready_after or 0)) * lab.settings.finishing_share
        # On little data, finalists stop gaining long before their share is used up.
        efforts = [each.design.effort or 0 for each in lab.journal.candidates[-100:]]
        if efforts and clock.left < reserved:
            images = _FULL_TRAININGS_THAT_HELP * lab.pacing.full_training * lab.settings.finalists
            reserved = min(reserved, images * statistics.mean(efforts) / self._speed / self.slots)
        return clock.left - reserved

    def usage(self, design: Design, *, timed: bool = True) -> float:
        lab, effort = self._lab, design.effort or 0
        affordable = lab.pacing.affordable_effort(self._speed, lab.clock.length)
        limits = lab.journal.header.limits
        counted = max(limits.usage(design, None), effort / max(affordable, self._modest_effort))
        if design.architecture not in self._timed_usage:
            likely = max(counted, effort / self._hopeless_effort)
            if likely > 1 or not (timed and (limits.joules or limits.seconds)):
                return likely
            reading = lab.call(partial(Workbench.quote, architecture=design.architecture), 1)
            usage = math.inf if isinstance(reading, Failure) else limits.usage(design, reading)
            self._timed_usage[design.architecture] = usage * _TIMING_MARGIN
            if 1 < usage < math.inf:  # Spares the timing of every network that is far too large.
                hopeless = _RUNTIME_VARIES * effort / usage
                self._hopeless_effort = min(self._hopeless_effort, hopeless)
        return max(counted, self._timed_usage[design.architecture])

    def has_time_for(self, candidate: Candidate) -> bool:
        images = self._images_due(candidate) - (candidate.stages[-1].images or 0)
        return images * (candidate.design.effort or 0) / self._speed <= self.seconds_left()

    def plan(self, candidate: Candidate, seed: int) -> Callable[[], Evaluation]:
        lab = self._lab
        weights = lab.journal.read(stage_weights(candidate)) if candidate.stages else None
        before = (candidate.stages[-1].images or 0) if weights else 0
        # Every stage gets its images, unless that would eat far into the finalists' time.
        seconds = max(self.seconds_left(), 0) + max(lab.clock.left / 20, _LEAST_SECONDS)
        due = self._images_due(candidate)
        allowance = Allowance(max(due - before, 1), seconds)
        # While images are still new to a network, varying them only slows it down.
        augmentation = lab.augmentation if due > 2 * len(lab.data.train) else Augmentation()
        job = Job(candidate.design.architecture, allowance, seed, augmentation, weights, before)
        return partial(self._evaluate, candidate, job)

    def _evaluate(self, candidate: Candidate, job: Job) -> Evaluation:
        outcome = self._lab.run(job, candidate.design.effort or 0)
        if isinstance(outcome, Failure):
            return replace(candidate, failure=outcome.reason), None
        assert outcome.valid_accuracy is not None
        done = outcome.exercise
        images = job.images_before + done.images
        stage = Stage(outcome.valid_accuracy, images, done.seconds, done.losses)
        trained = replace(candidate, stages=(*candidate.stages, stage), energy=outcome.energy)
        return trained, outcome.weights

    def _images_due(self, candidate: Candidate) -> int:
        return self._lab.pacing.images_at(len(candidate.stages))

    @property
    def _speed(self) -> float:
        candidates = self._lab.journal.candidates
        if self._speed_after[0] != len(candidates):
            self._speed_after = len(candidates), self._lab.pacing.speed(candidates)
        return self._speed_after[1]
