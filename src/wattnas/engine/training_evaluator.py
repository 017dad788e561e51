"""Scoring candidates by training them."""

import math
import statistics
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from random import Random

from wattnas.data.augmentation import Augmentation
from wattnas.engine.evaluator import SEED, Evaluation
from wattnas.engine.lab import Lab
from wattnas.engine.module_archive import ModuleArchive
from wattnas.engine.pacing import LEVELS
from wattnas.engine.readings import measured, with_modules_measured
from wattnas.engine.strategies.base import Strategy
from wattnas.runs.folder import stage_weights
from wattnas.runs.records import Candidate, ModuleRecord
from wattnas.spaces.grammar_space import GrammarSpace, genotype_of
from wattnas.spaces.space import Design
from wattnas.training.trainer import Allowance
from wattnas.training.workbench import Failure, Job, Subject

_TIMING_MARGIN = 1.05  # so that a finalist is still within a limit when it is measured again
_RUNTIME_VARIES = 3  # times, among networks of the same effort
_FULL_TRAININGS_THAT_HELP = 6
_LEAST_SECONDS = 0.5
_VALIDATIONS_IN_A_STAGE = 2  # A timed stage trains on at least so many times its validation images.


class TrainingEvaluator:
    def __init__(self, lab: Lab, space: GrammarSpace, strategy: Strategy) -> None:
        self._lab, self._space, self._equal_stages = lab, space, strategy.equal_stages
        self.levels = sys.maxsize if strategy.equal_stages else LEVELS
        self._always_inherits = strategy.inherits
        rng = Random(0)
        efforts = [space.sample(rng).effort or 0 for _ in range(60)]
        self._modest_effort, self._usual_effort, _ = statistics.quantiles(efforts, n=4)
        if space.origin:
            self._modest_effort = max(self._modest_effort, space.origin.effort or 0)
        self._hopeless_effort = math.inf
        self._timed_usage: dict[str, float] = {}
        self._speed_after = -1, 0.0

    @property
    def slots(self) -> int:
        return self._lab.workers.openings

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
        affordable = (
            self._speed * self._stage_seconds / len(lab.data.valid) / _VALIDATIONS_IN_A_STAGE
            if self._stage_seconds
            else lab.pacing.affordable_effort(self._speed, lab.clock.length)
        )
        limits = lab.journal.header.limits
        counted = max(limits.usage(design, None), effort / max(affordable, self._modest_effort))
        if design.architecture not in self._timed_usage:
            likely = max(counted, effort / self._hopeless_effort)
            if likely > 1 or not (timed and (limits.joules or limits.seconds)):
                return likely
            quoted = lab.quote([Subject(design.architecture)])
            usage = math.inf if isinstance(quoted, Failure) else limits.usage(design, quoted[0])
            self._timed_usage[design.architecture] = usage * _TIMING_MARGIN
            if 1 < usage < math.inf:  # Spares the timing of every network that is far too large.
                hopeless = _RUNTIME_VARIES * effort / usage
                self._hopeless_effort = min(self._hopeless_effort, hopeless)
        return max(counted, self._timed_usage[design.architecture])

    def has_time_for(self, candidate: Candidate) -> bool:
        if candidate.came_trained:
            return False
        before = candidate.stages[-1].images or 0
        effort = (self._images_due(candidate) - before) * (candidate.design.effort or 0)
        return (self._stage_seconds or effort / self._speed) <= self.seconds_left()

    def plan(self, candidate: Candidate, seed: int) -> Callable[[], Evaluation]:
        lab, seeded = self._lab, genotype_of(candidate.design).seeded
        if seeded and candidate.parent is None and candidate.id != SEED:
            candidate = replace(candidate, parent=SEED)
        weights = lab.journal.read(stage_weights(candidate)) if candidate.stages else None
        before = (candidate.stages[-1].images or 0) if weights else 0
        # Every stage gets its due, unless that would eat far into the finalists' time.
        seconds = max(self.seconds_left(), 0) + max(lab.clock.left / 20, _LEAST_SECONDS)
        if self._stage_seconds:
            allowance = Allowance(seconds=min(self._stage_seconds, seconds))
        else:
            allowance = Allowance(max(self._images_due(candidate) - before, 1), seconds)
        augmentation = lab.augmentation if self._augments(candidate) else Augmentation()
        job = Job(candidate.design.architecture, allowance, seed, augmentation, weights, before)
        return self._planned(
            candidate, replace(job, donor=None if weights else self._donor(candidate))
        )

    def plan_seed(self, design: Design, weights: bytes | None) -> Callable[[], Evaluation]:
        """A seed with weights is scored as it came."""
        candidate, seed = Candidate(SEED, design), self._lab.settings.seed
        if not weights:
            return self.plan(candidate, seed)
        job = Job(design.architecture, Allowance(images=0), seed, Augmentation(), weights)
        return self._planned(candidate, job)

    def _donor(self, candidate: Candidate) -> Subject | None:
        """The nearest ancestor whose weights are kept."""
        journal, number, inherits = self._lab.journal, candidate.parent, self._lab.settings.inherit
        if inherits is None:
            inherits = self._always_inherits or genotype_of(candidate.design).seeded
        while inherits and number is not None:
            ancestor = journal.candidates[number]
            if weights := journal.read(stage_weights(ancestor)):
                return Subject(ancestor.design.architecture, weights)
            number = ancestor.parent
        return None

    def _planned(self, candidate: Candidate, job: Job) -> Callable[[], Evaluation]:
        if not candidate.modules:
            modules = (ModuleRecord(*each) for each in self._space.modules(candidate.design))
            candidate = replace(candidate, modules=tuple(modules))
        lab = self._lab
        archive = ModuleArchive(lab.journal.candidates if lab.settings.module_archive else ())
        return partial(self._evaluate, candidate, job, archive)

    def _evaluate(self, candidate: Candidate, job: Job, archive: ModuleArchive) -> Evaluation:
        lab = self._lab
        outcome = lab.run(job, candidate.design.effort or 0)
        if isinstance(outcome, Failure):
            return replace(candidate, failure=outcome.reason), None
        done = outcome.exercise
        images = job.images_before + done.images
        full, stage = lab.stage_of(outcome, images, done.seconds, done.losses)
        trained = replace(candidate, stages=(*candidate.stages, stage), energy=full.energy)
        result = measured(lab, trained, outcome.weights) if lab.journal.ledger.sensing else trained
        if isinstance(result, Failure):
            return replace(candidate, failure=result.reason), None
        return with_modules_measured(lab, result, archive.readings), outcome.weights

    def _images_due(self, candidate: Candidate) -> int:
        pacing, done = self._lab.pacing, len(candidate.stages)
        return pacing.images_at(0) * (done + 1) if self._equal_stages else pacing.images_at(done)

    def _augments(self, candidate: Candidate) -> bool:
        """While images are still new to a network, varying them only slows it down.

        Equal stages compete with each other, so either all of them are augmented or none.
        """
        lab, images = self._lab, float(self._images_due(candidate))
        if self._equal_stages:
            timed = (self._stage_seconds or 0) * lab.pacing.speed(()) / self._usual_effort
            images = math.inf if lab.settings.augmentation else timed or lab.pacing.images_at(0)
        return images > 2 * len(lab.data.train)

    @property
    def _stage_seconds(self) -> float | None:
        return self._lab.journal.ledger.stage_seconds

    @property
    def _speed(self) -> float:
        candidates = self._lab.journal.candidates
        if self._speed_after[0] != len(candidates):
            self._speed_after = len(candidates), self._lab.pacing.speed(candidates)
        return self._speed_after[1]
