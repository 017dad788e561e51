"""How many candidates train on one card at once: as many as a short trial shows to pay."""

import logging
from functools import partial

from wattnas.architecture.network import Architecture
from wattnas.engine.lab import Lab
from wattnas.engine.loop import Work, drive
from wattnas.training.trainer import Allowance
from wattnas.training.workbench import Failure, Job, Outcome

logger = logging.getLogger(__name__)

_TRIAL_SECONDS = 1.5
_LEAST_SECONDS_LEFT = 300.0  # Each step of the trial waits for new processes to start.
# A shared card has to be drained for every timing, which takes back some of the gain.
_GAIN_THAT_PAYS = 1.5


def share_cards(lab: Lab, probe: Architecture) -> None:
    """Double the workers on each card while that speeds up the training of `probe` enough."""
    workers = lab.workers
    cards = [site for site in workers.sites if site.card]
    if not cards or lab.settings.workers or lab.clock.left < _LEAST_SECONDS_LEFT:
        return
    # Each worker keeps the training images on the card.
    room = min(site.memory_bytes for site in cards) // (2 * lab.data.train.images.nbytes)
    most = min(room, max(site.seats for site in cards))
    if most < 2:
        return
    seats, speed = 1, _images_a_second(lab, probe, seats=1)
    while 2 * seats <= most:
        crowded = _images_a_second(lab, probe, 2 * seats)
        if crowded <= _GAIN_THAT_PAYS * speed:
            break
        seats, speed = 2 * seats, crowded
    workers.share_cards(seats)
    logger.info("Candidates on each card: %d", seats)


def _images_a_second(lab: Lab, probe: Architecture, seats: int) -> float:
    """Of all workers together."""
    lab.workers.share_cards(seats)
    lab.workers.start(slots := lab.workers.slots)
    job = Job(str(probe), Allowance(seconds=_TRIAL_SECONDS), 0, lab.augmentation, then="pause")
    outcomes: list[Outcome | Failure] = []
    trials = iter([Work(partial(lab.run, job, probe.effort), outcomes.append)] * slots)
    drive(partial(next, trials, None), lambda: slots, lab.clock.tick)
    done = (each.exercise for each in outcomes if isinstance(each, Outcome))
    return sum(each.images / each.seconds for each in done)
