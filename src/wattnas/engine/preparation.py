"""What is settled before the first candidate: augmentation, training, the estimate's scale."""

import logging
import math
from dataclasses import replace
from functools import partial
from statistics import mean

from wattnas.architecture.network import Architecture
from wattnas.data.augmentation import Augmentation
from wattnas.energy.power import PowerModel
from wattnas.energy.reading import ESTIMATE, EnergyReading
from wattnas.engine.crowding import share_cards
from wattnas.engine.lab import SENSING_SECONDS, Lab
from wattnas.engine.loop import Work, drive
from wattnas.engine.readings import measured, with_modules_measured
from wattnas.errors import UserError
from wattnas.training.trainer import Allowance
from wattnas.training.workbench import Failure, Job, Outcome, Subject

logger = logging.getLogger(__name__)

_TRIAL_EPOCHS = 15
_LEAST_TRIAL_IMAGES = 15_000
_SHARE_OF_THE_BUDGET = 0.02  # for each trial, at most
_SENSOR_SECONDS = 4.0
_STAGE_THAT_PAYS_FOR_SENSING = 30 * SENSING_SECONDS


def prepare(lab: Lab, *, timed_stages: bool = False) -> None:
    """`timed_stages` is for a strategy that can go by the setting `train_time`."""
    journal = lab.journal
    if (lab.settings.sensing or journal.ledger.sensing) and not lab.has_sensor:
        raise UserError(f"This run measures each candidate with a sensor. {lab.gauge.advice}")
    share_cards(lab, _probe(lab))
    if journal.ledger.augmentation is None:
        lab.clock.enter("preparing")
        augmentation = lab.settings.augmentation or _try_augmentations(lab)
        stage_seconds = _stage_seconds(lab) if timed_stages else None
        journal.ledger = replace(
            journal.ledger,
            augmentation=augmentation,
            first_stage_images=_first_stage_images(lab),
            power=_calibrated_power(lab),
            stage_seconds=stage_seconds,
            sensing=_senses(lab, stage_seconds),
        )
        journal.commit()
        logger.info("Augmentation: %s", augmentation)
    lab.workers.setup = replace(lab.workers.setup, power=journal.ledger.power or lab.settings.power)
    _retime(lab)


def _try_augmentations(lab: Lab) -> Augmentation:
    """The shift, and the choice of mirroring, that give a small network its best validation score.

    Augmentation pays only over many epochs, so each trial makes many over a small subset.
    """
    probe = _probe(lab)
    side = max(probe.image_shape[:2])
    shifts, mirrors = sorted({0, max(round(side / 28), 1), round(side / 10)}), (False, True)
    images = max(lab.pacing.full_training / _TRIAL_EPOCHS, _LEAST_TRIAL_IMAGES)
    allowance = Allowance(images, max(lab.clock.left * _SHARE_OF_THE_BUDGET, 0.3))
    accuracy: dict[Augmentation, float] = {}

    def trial(choice: Augmentation) -> Work[Outcome | Failure]:
        def record(outcome: Outcome | Failure) -> None:
            result = None if isinstance(outcome, Failure) else outcome.examination
            accuracy[choice] = result.parts["full"].valid_accuracy if result else 0.0

        subset = int(images / _TRIAL_EPOCHS)
        job = Job(str(probe), allowance, lab.settings.seed, choice, subset=subset)
        return Work(partial(lab.run, job, probe.effort), record)

    trials = (trial(Augmentation(by, mirror)) for by in shifts for mirror in mirrors)
    drive(partial(next, trials, None), lambda: lab.workers.slots, lab.clock.tick)
    logger.debug("Validation accuracy by augmentation: %s", accuracy)
    shift = max(shifts, key=lambda by: mean(accuracy[Augmentation(by, m)] for m in mirrors))
    # A mirror that helps alone may hinder where shifts already vary the images enough.
    alike = [by for by in shifts if bool(by) == bool(shift)]
    mirror = max(mirrors, key=lambda m: mean(accuracy[Augmentation(by, m)] for by in alike))
    return Augmentation(shift, mirror)


def _first_stage_images(lab: Lab) -> int:
    images = lab.pacing.first_stage_for(lab.clock.left, effort=2 * _probe(lab).effort)
    if images < (wanted := lab.settings.first_stage_images or 0):
        logger.warning(
            f"To fit the budget, new candidates see {images:,} images, not {wanted:,.0f}."
        )
    return images


def _stage_seconds(lab: Lab) -> float | None:
    seconds, wanted = lab.pacing.stage_seconds_for(lab.clock.left), lab.settings.train_time
    if seconds and wanted and seconds < wanted:
        logger.warning(f"To fit the budget, candidates train for {seconds:.2g} s, not {wanted:g}.")
    return seconds


def _senses(lab: Lab, stage_seconds: float | None) -> bool:
    """A fitness may need watts. The sensor gives them if its windows take little of the time."""
    if lab.settings.sensing is not None:
        return lab.settings.sensing
    if lab.settings.fitness == "accuracy" or not lab.has_sensor:
        return False
    if stage_seconds and stage_seconds < _STAGE_THAT_PAYS_FOR_SENSING:
        logger.warning(
            "The sensor would take too much of this budget, so the fitness goes by estimated "
            "watts. --set sensing=true measures them all the same."
        )
        return False
    return True


def _probe(lab: Lab) -> Architecture:
    """A small, quick network for images of any size."""
    shape = lab.data.resize.shape
    shrink = math.ceil(max(shape[:2]) / 40)
    layers = [
        f"layer:pool-avg kernel-size:{shrink} stride:{shrink} padding:same" * (shrink > 1),
        f"layer:conv-block num-filters:16 down:{'stride' if min(shape[:2]) > 16 else 'none'}",
        "layer:conv-block num-filters:32 down:pool",
        "layer:conv-block num-filters:32 down:pool",
        "layer:fc",
    ]
    return Architecture.parse(" ".join(layers), shape, len(lab.data.classes))


def _calibrated_power(lab: Lab) -> PowerModel:
    """A limit in joules is judged by the sensor in the end, so the estimates must agree with it."""
    power = lab.settings.power
    if lab.settings.max_joules is None or not lab.has_sensor:
        return power
    readings = lab.measure([Subject(str(_probe(lab)))], _SENSOR_SECONDS)
    if isinstance(readings, Failure) or readings[0].source == ESTIMATE:
        return power
    busy = "core_watts" if lab.gauge.device == "cpu" else "gpu_watts"
    return replace(power, **{busy: readings[0].watts})


def _retime(lab: Lab) -> None:
    """Timings from other hardware do not compare with ours, so a run that moved is timed again."""
    archive: dict[str, EnergyReading] = {}
    for candidate in lab.journal.candidates:
        if candidate.energy and candidate.energy.device != lab.gauge.hardware:
            unmeasured = (replace(each, energy=None) for each in candidate.modules)
            candidate = replace(candidate, modules=tuple(unmeasured))
            if isinstance(again := measured(lab, candidate, weights=None), Failure):
                candidate = replace(candidate, failure=candidate.failure or again.reason)
            else:
                candidate = with_modules_measured(lab, again, archive)
            lab.journal.put(candidate)
        archive |= {each.layers: each.energy for each in candidate.modules if each.energy}
