"""Scoring the candidates of any space of networks by training them."""

import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from wattnas.budget.plan import RUNGS, BudgetPlan
from wattnas.data.augmentation import Augmentation
from wattnas.deploy.cost_models import UnmeasuredError
from wattnas.engine.evaluator import START_MODEL_ID, Evaluation, Forecast
from wattnas.engine.module_archive import ModuleArchive
from wattnas.evaluation.admission import Admission
from wattnas.evaluation.costs import CostRecorder
from wattnas.evaluation.initialisation import from_its_backbone, nearest_donor
from wattnas.evaluation.jobs import JobRunner
from wattnas.evaluation.probing import Probing
from wattnas.runs.folder import stage_weights
from wattnas.runs.records import Candidate, ModuleRecord
from wattnas.spaces.backbone_space import START_MODEL
from wattnas.spaces.joint_space import JointSpace
from wattnas.spaces.space import Design, Space
from wattnas.training.trainer import TrainBudget
from wattnas.workers.config import Failure
from wattnas.workers.train_worker import TrainJob


class TrainingEvaluator:
    """Trains candidates. `inherits` is the default of the setting `inherit` for every child."""

    def __init__(
        self, space: Space, plan: BudgetPlan, runner: JobRunner, costs: CostRecorder, inherits: bool
    ) -> None:
        self._space, self._plan, self._runner, self._costs = space, plan, runner, costs
        self._settings, self._journal, self._inherits = plan.settings, plan.journal, inherits
        self.rungs = sys.maxsize if plan.equal_stages else RUNGS
        self.seconds_left = plan.seconds_to_explore
        self.has_time_to_spare = plan.has_time_to_spare
        from_scratch = space.from_scratch if isinstance(space, JointSpace) else space
        sampled = [each.training_cost or 0 for each in from_scratch.sample_many(60, Random(0))]
        modest, self._usual_training_cost, _ = statistics.quantiles(sampled, n=4)
        modest = max(modest, (space.origin.training_cost or 0) if space.origin else 0)
        self.usage = Admission(self._journal.header.limits, plan, costs, modest).usage
        self.forecasts: Sequence[Forecast] = ()

    @property
    def capacity(self) -> int:
        return self._runner.pool.concurrency

    @property
    def exploring_seconds(self) -> float:
        return self._plan.exploring_seconds

    def probe(self) -> None:
        """Probe the space's backbones unless the run has done so, and fill in `forecasts`."""
        if isinstance(self._space, JointSpace):
            usage = partial(self.usage, timed=False)
            self.forecasts = Probing(self._space.backbones, self._plan, self._runner, usage).run()

    def has_time_for(self, candidate: Candidate) -> bool:
        return not candidate.came_trained and self._plan.has_time_for(candidate)

    def plan(self, candidate: Candidate, seed: int) -> Callable[[], Evaluation]:
        journal, is_heir = self._journal, self._space.descends_from_origin(candidate.design)
        if is_heir and candidate.parent is None and candidate.id != START_MODEL_ID:
            candidate = replace(candidate, parent=START_MODEL_ID)
        weights = journal.read(stage_weights(candidate)) if candidate.stages else None
        before = (candidate.stages[-1].images or 0) if weights else 0
        budget, augmentation = (
            self._plan.next_stage(candidate, before),
            self._augmentation(candidate),
        )
        job = TrainJob(candidate.design.architecture, budget, seed, augmentation, weights, before)
        inherits = self._settings.inherit
        inherits = (self._inherits or is_heir) if inherits is None else inherits
        if inherits and not (weights or candidate.design.backbone):
            job = replace(job, donor=nearest_donor(journal, candidate))
        return self._planned(candidate, from_its_backbone(job, candidate.design, self._plan))

    def plan_start_model(
        self, design: Design, weights: bytes | None, needs_head: bool
    ) -> Callable[[], Evaluation]:
        """Plan to score the model to start from. With `weights`, it is scored as it came."""
        candidate, seed = Candidate(START_MODEL_ID, design), self._settings.seed
        if not weights:
            return self.plan(candidate, seed)
        job = TrainJob(design.architecture, TrainBudget(images=0), seed, weights=weights)
        job = replace(job, head_images=self._plan.head_images * needs_head)
        return self._planned(candidate, job)

    def _planned(self, candidate: Candidate, job: TrainJob) -> Callable[[], Evaluation]:
        if not candidate.modules:
            modules = (ModuleRecord(*each) for each in self._space.modules(candidate.design))
            candidate = replace(candidate, modules=tuple(modules))
        archive = ModuleArchive(self._journal.candidates) if self._settings.module_archive else None
        return partial(self._evaluate, candidate, job, archive)

    def _evaluate(
        self, candidate: Candidate, job: TrainJob, archive: ModuleArchive | None
    ) -> Evaluation:
        result = self._runner.run(job, candidate.design.training_cost or 0)
        if isinstance(result, Failure):
            return replace(candidate, failure=result.reason), None
        stage = self._runner.stage_of(job, result)
        # The start model may have been trained on these images, so leaving one out proves nothing.
        if not job.budget.images and candidate.design.backbone not in (None, START_MODEL):
            stage = replace(stage, leave_one_out=result.leave_one_out)
        stages = (*candidate.stages, stage)
        try:
            trained = self._costs.with_costs(replace(candidate, stages=stages), result.weights)
        except UnmeasuredError as error:
            return replace(candidate, failure=str(error)), None
        if archive:
            trained = self._costs.with_module_costs(trained, archive.readings)
        return trained, result.weights

    def _augmentation(self, candidate: Candidate) -> Augmentation:
        """Return none for the first two epochs, in which varying the images only slows a network.

        Equal stages compete with each other, so either all of them are augmented or none is.
        """
        plan = self._plan
        images: float = plan.images_after(1 if plan.equal_stages else len(candidate.stages) + 1)
        if plan.stage_seconds:
            images = plan.stage_seconds * plan.nominal_speed / self._usual_training_cost
        is_fixed = plan.equal_stages and self._settings.augmentation
        is_due = is_fixed or candidate.design.backbone or images > 2 * len(plan.data.train)
        return (self._journal.ledger.augmentation if is_due else None) or Augmentation()
