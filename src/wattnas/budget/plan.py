"""How a budget is divided: how much each stage trains, and how large a network is affordable."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from wattnas import fitted
from wattnas.budget.clock import Clock
from wattnas.data.images import ImageData
from wattnas.runs.journal import Journal
from wattnas.runs.ledger import full_training_images
from wattnas.runs.records import Candidate, cost_of
from wattnas.settings.model import DEFAULT_BUDGET, Settings
from wattnas.spaces.space import Design
from wattnas.training.trainer import TrainBudget
from wattnas.workers.pool import WorkerPool

RUNGS = 3
_GROWTH = 3  # from one rung's training to the next's
_FEWEST_CANDIDATES = 16
_CHALLENGES = 2  # stages in a generation, besides the offspring's first
_LEAST_SECONDS = 0.5
_HEAD_IMAGES, _HEAD_IMAGES_OF_A_CLASS = 1024, 16
_SHARE_OF_PROBES = 0.1  # of the time for exploring
_TRAININGS_IN_A_PASS = 0.4  # Scoring an image takes this share of the time to fine-tune on it.
_LEAST_SHARE_OF_A_TRAINING, _TRAININGS_THAT_ARE_PLENTY = 1 / 6, 2
_VALIDATIONS_IN_A_STAGE = 2  # A timed stage trains on at least so many times its validation images.


@dataclass
class BudgetPlan:
    """With `equal_stages`, a candidate has any number of stages of one length, and no rungs.

    With `timed_stages`, that length is the setting `train_time`, and not a number of images.
    """

    settings: Settings
    journal: Journal
    clock: Clock
    pool: WorkerPool
    data: ImageData
    equal_stages: bool = False
    timed_stages: bool = False
    _speeds: dict[int, float] = field(default_factory=dict)  # by the number of candidates

    @property
    def full_training(self) -> float:
        return full_training_images(len(self.data.train))

    def full_training_of(self, design: Design) -> float:
        """Return a design's own full training. The larger a backbone's cut, the less it needs."""
        if not design.backbone:
            return self.full_training
        size = (design.training_cost or 1) / fitted.COST_OF_A_USUAL_CUT
        usual = full_training_images(len(self.data.train), fine_tunes=True)
        return usual * math.pow(size, -fitted.FINE_TUNING_FALLS_WITH_COST)

    @property
    def stage_seconds(self) -> float | None:
        """The length of a stage, if this run's stages are timed and not counted in images."""
        return self.journal.ledger.stage_seconds

    @property
    def nominal_speed(self) -> float:
        """The training cost that one worker is assumed to get through in a second."""
        on_gpu = any(slot.gpu for slot in self.pool.slots)
        return fitted.TRAINING_SPEED_OF_A_GPU if on_gpu else fitted.TRAINING_SPEED_OF_A_CORE

    @property
    def speed(self) -> float:
        """The measured speed. A counted run keeps to the nominal one, so that it repeats."""
        candidates = self.journal.candidates
        if (speed := self._speeds.get(len(candidates))) is None:
            speeds = [
                (each.design.training_cost or 0) * stage.images / stage.seconds
                for each in candidates[-100:]
                for stage in each.stages[:1]
                if stage.images and stage.seconds and self.settings.budget
                if not each.design.backbone
            ]
            speed = statistics.quantiles(speeds, n=4)[-1] if len(speeds) > 2 else self.nominal_speed
            self._speeds = {len(candidates): speed}
        return speed

    def choose_first_stage_images(self, training_cost: float) -> int:
        """Return the usual number, or fewer if the budget would try too few such networks."""
        usual = self.full_training / fitted.FIRST_RUNGS_IN_A_FULL_TRAINING
        affordable = self._worker_seconds * self.nominal_speed / training_cost / _FEWEST_CANDIDATES
        return math.ceil(min(self.settings.first_stage_images or usual, affordable))

    def choose_stage_seconds(self) -> float | None:
        """Return the setting `train_time`, or less if the budget cannot pay for every generation.

        In that case the length of a stage and the number of generations both grow with the square
        root of the budget.
        """
        settings, seconds = self.settings, self._worker_seconds
        if not (self.timed_stages and settings.train_time):
            return None
        stages = (settings.generations or math.inf) * (settings.offspring + _CHALLENGES)
        affordable = max(seconds / stages, fitted.STAGE_SECONDS_SCALE * math.sqrt(seconds))
        return min(settings.train_time, affordable) if settings.budget else settings.train_time

    def images_after(self, stages: int) -> int:
        """Return the images that a candidate should have seen after so many `stages`."""
        first = self.journal.ledger.first_stage_images
        assert first
        return int(first * (stages if self.equal_stages else _GROWTH ** (stages - 1)))

    def finishing_images(self, design: Design, evaluations: int) -> int:
        """Return a finalist's training in a counted run. It grows with what exploring took."""
        trainings = min(self.images_after(1) * evaluations / 2 / self.full_training, 2)
        return math.ceil(round(trainings * self.full_training_of(design), 6))

    @property
    def head_images(self) -> int:
        return self.journal.ledger.head_images or self.choose_head_images(1)

    def choose_head_images(self, training_cost: float) -> int:
        """Return how many images closed-form heads see, if probing one costs `training_cost`."""
        usual = max(_HEAD_IMAGES, _HEAD_IMAGES_OF_A_CLASS * len(self.data.classes))
        affordable = self._worker_seconds * _SHARE_OF_PROBES * self.nominal_speed / training_cost
        chosen = min(self.settings.first_stage_images or usual, max(affordable, usual / 4))
        return math.ceil(min(chosen, usual))

    def seconds_to_test(self, candidate: Candidate) -> float:
        """Return the time that it takes to export and score a finalist."""
        design, data = candidate.design, self.data
        timed = cost_of("time", design, candidate.energy) or 0
        per_image = max(timed, (design.macs or 0) / fitted.INFERENCE_MACS_A_SECOND)
        per_image += math.prod(data.resize.shape) / fitted.RESIZED_VALUES_A_SECOND
        return design.models * (0.1 + per_image * (len(data.valid) + len(data.test)))

    def within_reach(self, finalists: Sequence[Candidate]) -> list[Candidate]:
        """Return the first of `finalists`, and those others for which the time left is enough.

        With backbones among them, a few trained finalists make a better front than many raw ones.
        """
        if not any(each.design.backbone for each in finalists):
            return [*finalists]
        left, kept = self.clock.left * self.pool.capacity, list[Candidate]()
        for each in finalists:
            needed = self._seconds_to_finish(each, _LEAST_SHARE_OF_A_TRAINING)
            if needed <= left or not kept:
                left, kept = left - needed, [*kept, each]
        return kept

    def has_time_to_spare(self, finalists: Sequence[Candidate]) -> bool:
        """Return whether `finalists` could be trained out in less than the time that is left."""
        needed = sum(
            self._seconds_to_finish(each, _TRAININGS_THAT_ARE_PLENTY) for each in finalists
        )
        return needed < self.clock.left * self.pool.capacity

    @property
    def exploring_seconds(self) -> float:
        """The whole budget's time for exploring, summed over the workers."""
        budget = (self.clock.round.budget or math.inf) - (self.clock.round.ready_after or 0)
        share = 1 - self.settings.finishing_share
        return max(budget, _LEAST_SECONDS) * share * self.pool.capacity

    def seconds_to_explore(self) -> float:
        """Return the time until exploring has to end, so that the finalists get their share."""
        clock, settings = self.clock, self.settings
        if not clock.round.budget:
            return math.inf
        reserved = (clock.length - (clock.round.ready_after or 0)) * settings.finishing_share
        designs = (each.design for each in self.journal.candidates[-100:])
        costs = [(each.training_cost or 0) * self.full_training_of(each) for each in designs]
        if costs and clock.left < reserved:  # On little data, finalists soon stop gaining.
            trainings = fitted.FULL_TRAININGS_THAT_HELP * settings.finalists
            useful = trainings * statistics.mean(costs) / self.speed / self.pool.concurrency
            reserved = min(reserved, useful)
        return clock.left - reserved

    def has_time_for(self, candidate: Candidate) -> bool:
        """Return whether the candidate's next stage would end before exploring does."""
        images = self._next_images(candidate, candidate.stages[-1].images or 0)
        seconds = self.stage_seconds or images * (candidate.design.training_cost or 0) / self.speed
        return seconds <= self.seconds_to_explore()

    def next_stage(self, candidate: Candidate, images_before: int) -> TrainBudget:
        """Return a whole stage, unless that would run far into the finalists' time."""
        seconds = max(self.seconds_to_explore(), 0) + max(self.clock.left / 20, _LEAST_SECONDS)
        if self.stage_seconds:
            return TrainBudget(seconds=min(self.stage_seconds, seconds))
        return TrainBudget(self._next_images(candidate, images_before), seconds)

    def affordable_fine_tuning(self) -> float:
        """Return the training cost up to which every finalist could be fine-tuned in full."""
        seconds = (self.settings.budget or DEFAULT_BUDGET) / self.settings.finalists
        seconds *= self.pool.capacity if self.settings.budget else 1
        images = full_training_images(len(self.data.train), fine_tunes=True)
        return self.nominal_speed * seconds * self.settings.finishing_share / images

    def affordable_training_cost(self, design: Design) -> float:
        """Return the training cost of the largest network that finishing could still train out.

        A counted run has no clock. Unless it limits the size itself, the default budget decides.
        """
        settings, speed, share = self.settings, self.speed, self.settings.finishing_share
        if self.stage_seconds:
            return speed * self.stage_seconds / len(self.data.valid) / _VALIDATIONS_IN_A_STAGE
        images, seconds = self.full_training_of(design), self.clock.length
        if design.backbone:  # It is of use after a short training, beside which its tests count.
            scored = self.head_images + 2 * len(self.data.valid) + len(self.data.test)
            images = images * _LEAST_SHARE_OF_A_TRAINING + scored * _TRAININGS_IN_A_PASS
            round_ = self.clock.round
            seconds = max(seconds - (round_.ready_after or round_.seconds), _LEAST_SECONDS)
        if math.isfinite(seconds):
            return speed * seconds * share * min(self.pool.capacity / 2, 1) / images
        if settings.max_macs or settings.max_parameters:
            return math.inf
        return speed * DEFAULT_BUDGET * share / images

    def _next_images(self, candidate: Candidate, images_before: int) -> float:
        """A backbone's first stage only fits its head, and its later ones are rungs as usual."""
        stages = len(candidate.stages)
        if not candidate.design.backbone:
            return max(self.images_after(stages + 1) - images_before, 1)
        full = self.full_training_of(candidate.design)
        return full / math.pow(_GROWTH, RUNGS - stages) if stages else 0

    def _seconds_to_finish(self, candidate: Candidate, trainings: float) -> float:
        design, trainings = candidate.design, 0 if candidate.came_trained else trainings
        work = trainings * self.full_training_of(design) * (design.training_cost or 0)
        return work / self.speed + self.seconds_to_test(candidate)

    @property
    def _worker_seconds(self) -> float:
        """The time that is left for exploring, summed over the workers."""
        return max(self.clock.left, 1) * (1 - self.settings.finishing_share) * self.pool.capacity
