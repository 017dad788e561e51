"""Choosing, by a short trial, how many candidates train on one GPU at once."""

import logging
from collections.abc import Callable

from wattnas.workers.config import Failure
from wattnas.workers.loop import do_all
from wattnas.workers.pool import WorkerPool
from wattnas.workers.train_worker import JobResult

logger = logging.getLogger(__name__)

# All training on a shared GPU has to stop for every timing, which costs some of the gain.
_GAIN_THAT_PAYS = 1.5


def share_gpus(
    pool: WorkerPool,
    trial: Callable[[], JobResult | Failure],
    image_bytes: int,
    tick: Callable[[], None],
) -> None:
    """Double the workers on each GPU while `trial`, a short training, gains enough speed by it.

    Each worker keeps its own `image_bytes` of training images on the GPU.
    """
    gpus = [slot for slot in pool.slots if slot.gpu]
    room = min((slot.memory_bytes for slot in gpus), default=0) // (2 * image_bytes)
    most = min(room, max((slot.count for slot in gpus), default=0))
    if most < 2:
        return

    def images_a_second(count: int) -> float:
        pool.share_gpus(count)
        pool.start(pool.capacity)
        results = do_all([trial] * pool.capacity, pool.capacity, tick)
        done = (each.training for each in results if isinstance(each, JobResult))
        return sum(each.images / each.seconds for each in done)

    count, speed = 1, images_a_second(1)
    while 2 * count <= most and (shared := images_a_second(2 * count)) > _GAIN_THAT_PAYS * speed:
        count, speed = 2 * count, shared
    pool.share_gpus(count)
    logger.info("Candidates on each GPU: %d", count)
