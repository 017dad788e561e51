"""What is settled before the first candidate: augmentation, training, and the target's costs."""

import logging
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from wattnas.architecture.network import Architecture
from wattnas.budget.plan import BudgetPlan
from wattnas.data.augmentation import Augmentation
from wattnas.deploy.cost_models import UnmeasuredError
from wattnas.energy.power import PowerModel
from wattnas.energy.reading import ESTIMATE, EnergyReading
from wattnas.errors import UserError
from wattnas.evaluation.augmentation import choose_augmentation
from wattnas.evaluation.costs import SENSING_SECONDS, CostRecorder
from wattnas.evaluation.jobs import JobRunner
from wattnas.spaces.input_sizes import size_token, with_longer_side
from wattnas.training.trainer import TrainBudget
from wattnas.workers.gpu_sharing import share_gpus
from wattnas.workers.train_worker import TrainJob

logger = logging.getLogger(__name__)

_SIDE_OF_A_TRIAL = 32
_GPU_TRIAL_SECONDS = 1.5
_SECONDS_THAT_PAY_FOR_GPU_TRIALS = 300.0  # Each trial waits for new processes to start.
_CALIBRATION_SECONDS = 4.0
_STAGE_THAT_PAYS_FOR_SENSING = 30 * SENSING_SECONDS


class Preparation:
    def __init__(self, plan: BudgetPlan, runner: JobRunner, costs: CostRecorder) -> None:
        self._plan, self._runner, self._costs, self._pool = plan, runner, costs, runner.pool
        self._settings, self._journal, self._clock = plan.settings, plan.journal, plan.clock
        self._has_sensor = costs.model.source != ESTIMATE

    def run(self) -> None:
        settings, journal, pool = self._settings, self._journal, self._pool
        if (settings.sensing or journal.ledger.sensing) and not self._has_sensor:
            advice = pool.measuring_slot.advice
            raise UserError(f"This run measures each candidate with a sensor. {advice}")
        if not settings.workers and self._clock.left >= _SECONDS_THAT_PAY_FOR_GPU_TRIALS:
            job = TrainJob(
                str(self._small_network), TrainBudget(seconds=_GPU_TRIAL_SECONDS), then="pause"
            )
            job = replace(job, augmentation=journal.ledger.augmentation or Augmentation())
            trial = partial(self._runner.run, job, self._small_network.training_cost)
            share_gpus(pool, trial, self._runner.data.train.images.nbytes, self._clock.tick)
        if journal.ledger.augmentation is None:
            self._settle()
        pool.config = replace(pool.config, power=journal.ledger.power or settings.power)
        self._move_to_the_target()

    def _settle(self) -> None:
        """Put on record how this run trains and measures, so that all its candidates compare."""
        settings, journal = self._settings, self._journal
        self._clock.enter("preparing")
        augmentation = choose_augmentation(self._plan, self._runner, self._small_network)
        seconds = self._plan.choose_stage_seconds()
        if seconds and seconds < (wanted := settings.train_time or 0):
            logger.warning(
                f"To fit the budget, candidates train for {seconds:.2g} s, not {wanted:g}."
            )
        images = self._plan.choose_first_stage_images(2 * self._small_network.training_cost)
        if images < (wanted := settings.first_stage_images or 0):
            logger.warning(
                f"To fit the budget, new candidates see {images:,} images, not {wanted:,.0f}."
            )
        journal.ledger = replace(
            journal.ledger,
            augmentation=augmentation,
            first_stage_images=images,
            power=self._calibrated_power(),
            stage_seconds=seconds,
            sensing=self._senses_every_candidate(seconds),
        )
        journal.commit()
        logger.info("Augmentation: %s", augmentation)

    def _senses_every_candidate(self, stage_seconds: float | None) -> bool:
        """A fitness may need watts. The sensor gives them if that takes little of the time."""
        if self._settings.sensing is not None:
            return self._settings.sensing
        if self._settings.fitness == "accuracy" or not self._has_sensor:
            return False
        if is_too_slow := stage_seconds and stage_seconds < _STAGE_THAT_PAYS_FOR_SENSING:
            logger.warning(
                "The sensor would take too much of this budget, so the fitness goes by estimated "
                "watts. --set sensing=true measures them all the same."
            )
        return not is_too_slow

    @cached_property
    def _small_network(self) -> Architecture:
        """A small, quick network for images of any size."""
        shape = self._runner.data.resize.shape
        size = with_longer_side(_SIDE_OF_A_TRIAL, shape)
        layers = [
            f"layer:conv-block num-filters:16 down:{'stride' if min(size) > 16 else 'none'}",
            *["layer:conv-block num-filters:32 down:pool"] * 2,
            "layer:fc",
            size_token(size),
        ]
        return Architecture.parse(" ".join(layers), shape, len(self._runner.data.classes))

    def _calibrated_power(self) -> PowerModel:
        """The sensor judges a limit in joules in the end, so the estimates must agree with it."""
        power, costs = self._settings.power, self._costs
        if self._settings.max_joules is not None and self._has_sensor:
            with suppress(UnmeasuredError):
                [reading] = costs.model.measure(
                    costs.files(str(self._small_network)), _CALIBRATION_SECONDS
                )
                busy = "gpu_watts" if self._pool.measuring_slot.gpu else "core_watts"
                return (
                    power if reading.source == ESTIMATE else replace(power, **{busy: reading.watts})
                )
        return power

    def _move_to_the_target(self) -> None:
        """Give each candidate its cost on this command's target. Other targets' costs are kept."""
        journal, costs = self._journal, self._costs
        moved = (each.on_target(costs.model.target) for each in journal.candidates)
        journal.put(*(each for each in moved if each != journal.candidates[each.id]))
        journal.ledger = replace(journal.ledger, target=costs.model.target)
        modules: dict[str, EnergyReading] = {}
        for candidate in journal.candidates:
            if candidate.other_readings and not candidate.energy:
                with suppress(UnmeasuredError):  # Its cost here then stays unknown.
                    candidate = costs.with_costs(candidate, weights=None)
                    if self._settings.module_archive:
                        candidate = costs.with_module_costs(candidate, modules)
                    journal.put(candidate)
            modules |= {each.layers: each.energy for each in candidate.modules if each.energy}
