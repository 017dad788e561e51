"""Launching the workers of one command, on this machine or through a Dask scheduler."""

import hashlib
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

import cloudpickle

from wattnas.architecture.layers import LAYERS
from wattnas.energy.meter import track
from wattnas.energy.tracker import Tracker
from wattnas.errors import UserError
from wattnas.settings.model import Settings
from wattnas.workers.pool import WorkerPool
from wattnas.workers.process import WorkerProcess
from wattnas.workers.slots import (
    choose_measuring_slot,
    find_devices,
    hardware_of,
    physical_cores,
    slots_on,
)


@contextmanager
def launch_workers(
    settings: Settings, folder: Path, *, preload: bool = False
) -> Iterator[tuple[WorkerPool, Tracker]]:
    """Yield a pool that lacks only its `config`, and the tracker of the energy that it uses.

    When the block ends, all workers stop at once, even busy ones. With `preload`, this machine's
    workers start now, and not with their first task.
    """
    pool = WorkerPool(settings.worker_wait, settings.patience)
    if settings.workers:
        pool.share_gpus(settings.workers)
    with ExitStack() as stack:
        if settings.scheduler:
            tracker = _on_a_cluster(pool, settings, folder, stack)
        else:
            tracker = _on_this_machine(pool, settings, stack, preload)
        stack.callback(pool.stop, UserError("The search has ended."))
        yield pool, tracker


def packed_layers(settings: Settings) -> bytes:
    """Return a pickle of every kind of layer. For a cluster it includes the user's own code."""
    names = {layer.__module__ for layer in LAYERS.values()}
    names |= {Path(each).stem if each.endswith(".py") else each for each in settings.plugins}
    with ExitStack() as stack:
        for name in names - cloudpickle.list_registry_pickle_by_value():
            if settings.scheduler and name in sys.modules and not name.startswith("wattnas."):
                cloudpickle.register_pickle_by_value(sys.modules[name])
                stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return bytes(cloudpickle.dumps(LAYERS))


def _on_this_machine(
    pool: WorkerPool, settings: Settings, stack: ExitStack, preload: bool
) -> Tracker:
    devices = find_devices(settings.device, settings.power)[: settings.workers]
    slots = slots_on(devices, settings.workers, physical_cores())
    if not (measuring_slot := choose_measuring_slot(slots, settings.measure_on)):
        raise UserError(
            f"There is no {settings.measure_on} to measure on: this search runs on "
            f"{hardware_of(slots)}. Give that name, or a word of it."
        )
    pool.measuring_slot = measuring_slot
    workers = [stack.enter_context(closing(WorkerProcess(slot))) for slot in slots]
    pool.join(workers)
    for worker in workers if preload else ():
        if worker.slot.index < pool.sharing(worker.slot):
            worker.preload()
    return track([device.meter for device in devices])


def _on_a_cluster(pool: WorkerPool, settings: Settings, folder: Path, stack: ExitStack) -> Tracker:
    if not find_spec("distributed"):
        raise UserError("A scheduler needs Dask. Run: pip install 'wattnas[cluster]'")
    from wattnas.workers.dask.cluster import Cluster
    from wattnas.workers.dask.connection import connected
    from wattnas.workers.dask.plugin import WorkerOptions

    run = hashlib.sha256(f"{socket.gethostname()}:{folder.resolve()}".encode()).hexdigest()
    options = WorkerOptions(run, settings.device, settings.workers, settings.power)
    client = stack.enter_context(connected(settings))
    cluster = stack.enter_context(closing(Cluster(client, options, pool)))
    pool.measuring_slot = cluster.wait_for_workers(settings.measure_on, settings.worker_wait)
    return Tracker(None, settings.power.core_watts, gpu_watts=0.0, elsewhere=pool.busy_joules)
