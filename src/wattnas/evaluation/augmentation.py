"""Choosing a run's augmentation, by short trainings of a small network."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import mean

from wattnas.architecture.network import Architecture
from wattnas.budget.plan import BudgetPlan
from wattnas.data.augmentation import FOR_PHOTOS, Augmentation, are_photos
from wattnas.evaluation.jobs import JobRunner
from wattnas.spaces.input_sizes import USUAL_SIDE
from wattnas.training.trainer import TrainBudget
from wattnas.workers.loop import do_all
from wattnas.workers.train_worker import JobResult, TrainJob

logger = logging.getLogger(__name__)

_TRIAL_EPOCHS, _LEAST_TRIAL_IMAGES = 15, 15_000
_SHARE_OF_THE_BUDGET = 0.02  # for each trial, at most
_IMAGES_TO_JUDGE_A_CHANGE = 4096
_STANDARD_ERRORS = 3
# Each kind of change to photos, and the share of a network's lead over guessing whose loss shows
# that it destroys the label. Crops and light also slow a short training down; a mirror does not.
_KINDS = {("mirror",): 0.15, ("crop",): 0.4, ("brightness", "contrast", "colour"): 0.4}


def choose_augmentation(plan: BudgetPlan, runner: JobRunner, network: Architecture) -> Augmentation:
    """Return what the user has set, or else what trials of `network` speak for."""
    settings, trials = plan.settings, _Trials(plan, runner, network)
    if plan.equal_stages or not are_photos(plan.data.resize.shape):
        return settings.augmentation or trials.best_shift_and_mirror()
    if settings.augmentation:
        return settings.augmentation_over(FOR_PHOTOS)
    return trials.what_keeps_the_label()


@dataclass(frozen=True)
class _Trials:
    plan: BudgetPlan
    runner: JobRunner
    network: Architecture

    def what_keeps_the_label(self) -> Augmentation:
        """Return the changes for photos, less each kind that clearly destroys the label.

        A score on unchanged images would vote against all of them, so it has only a veto.
        """
        job = TrainJob(str(self.network), TrainBudget(_IMAGES_TO_JUDGE_A_CHANGE))
        alone = [Augmentation(**{key: vars(FOR_PHOTOS)[key] for key in keys}) for keys in _KINDS]
        plain, *changed = self._accuracies(job, [Augmentation(), *alone])
        splits = self.plan.journal.header.data.splits
        lead = plain - (splits.chance if splits else 0)
        images = splits.effective_valid if splits else len(self.plan.data.valid)
        kept = FOR_PHOTOS
        for (keys, share), accuracy in zip(_KINDS.items(), changed, strict=True):
            noise = math.sqrt((plain * (1 - plain) + accuracy * (1 - accuracy)) / images)
            if plain - accuracy > max(share * lead, _STANDARD_ERRORS * noise):
                logger.info(f"The label does not survive changes of {', '.join(keys)}.")
                kept = replace(kept, **{key: vars(Augmentation())[key] for key in keys})
        return kept

    def best_shift_and_mirror(self) -> Augmentation:
        """Return the shift and the mirroring that give the best validation score.

        Augmentation pays only over many epochs, so each trial makes many over a small subset.
        """
        plan, side = self.plan, max(self.network.image_shape[:2])
        shifts, mirrors = sorted({0, max(round(side / 28), 1), round(side / 10)}), (False, True)
        images = max(plan.full_training / _TRIAL_EPOCHS, _LEAST_TRIAL_IMAGES)
        budget = TrainBudget(images, max(plan.clock.left * _SHARE_OF_THE_BUDGET, 0.3))
        job = TrainJob(str(self.network), budget, subset=int(images / _TRIAL_EPOCHS))
        choices = [Augmentation(by, mirror) for by in shifts for mirror in mirrors]
        accuracy = dict(zip(choices, self._accuracies(job, choices), strict=True))
        shift = max(shifts, key=lambda by: mean(accuracy[Augmentation(by, m)] for m in mirrors))
        # A mirror that helps alone may hinder where shifts already vary the images enough.
        alike = [by for by in shifts if bool(by) == bool(shift)]
        mirror = max(mirrors, key=lambda m: mean(accuracy[Augmentation(by, m)] for by in alike))
        longer = max(plan.data.resize.shape[:2])
        usual_side = longer if plan.settings.size else min(longer, USUAL_SIDE)
        return Augmentation(round(shift * usual_side / side), mirror)

    def _accuracies(self, job: TrainJob, choices: Sequence[Augmentation]) -> list[float]:
        def trial(choice: Augmentation) -> float:
            own = replace(job, augmentation=choice, seed=self.plan.settings.seed)
            result = self.runner.run(own, self.network.training_cost)
            scored = result.validation if isinstance(result, JobResult) else None
            return scored.parts["full"].valid_accuracy if scored else 0.0

        trials = [partial(trial, each) for each in choices]
        accuracies = do_all(trials, self.plan.pool.capacity, self.plan.clock.tick)
        logger.debug("Validation accuracies of %s: %s", choices, accuracies)
        return accuracies
