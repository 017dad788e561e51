"""Finding the workers of one command: on this machine, or through a scheduler."""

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
from wattnas.engine.settings import Settings
from wattnas.engine.workers.pool import Workers
from wattnas.engine.workers.process import Process
from wattnas.engine.workers.sites import (
    choose_gauge,
    find_devices,
    hardware_of,
    physical_cores,
    sites_on,
)
from wattnas.errors import UserError


@contextmanager
def hired(settings: Settings, folder: Path) -> Iterator[tuple[Workers, Tracker]]:
    """A pool that lacks only its `setup`, and the count of what it spends.

    On leaving, all workers stop at once, busy or not.
    """
    pool = Workers(settings.worker_wait)
    if settings.workers:
        pool.share_cards(settings.workers)
    with ExitStack() as stack:
        if settings.scheduler:
            tracker = _on_a_cluster(pool, settings, folder, stack)
        else:
            tracker = _on_this_machine(pool, settings, stack)
        stack.callback(pool.stop, UserError("The search has ended."))
        yield pool, tracker


def packed_layers(settings: Settings) -> bytes:
    """Every kind of layer. Another machine lacks the user's modules, so there their code goes."""
    names = {layer.__module__ for layer in LAYERS.values()}
    names |= {Path(each).stem if each.endswith(".py") else each for each in settings.plugins}
    with ExitStack() as stack:
        for name in names - cloudpickle.list_registry_pickle_by_value():
            if settings.scheduler and name in sys.modules and not name.startswith("wattnas."):
                cloudpickle.register_pickle_by_value(sys.modules[name])
                stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return bytes(cloudpickle.dumps(LAYERS))


def _on_this_machine(pool: Workers, settings: Settings, stack: ExitStack) -> Tracker:
    devices = find_devices(settings.device, settings.power)[: settings.workers]
    sites = sites_on(devices, settings.workers, physical_cores())
    if not (gauge := choose_gauge(sites, settings.measure_on)):
        raise UserError(
            f"There is no {settings.measure_on} to measure on: this search runs on "
            f"{hardware_of(sites)}. Give that name, or a word of it."
        )
    pool.gauge = gauge
    pool.join([stack.enter_context(closing(Process(site))) for site in sites])
    return track([device.meter for device in devices])


def _on_a_cluster(pool: Workers, settings: Settings, folder: Path, stack: ExitStack) -> Tracker:
    if not find_spec("distributed"):
        raise UserError("A scheduler needs Dask. Run: pip install 'wattnas[cluster]'")
    from wattnas.engine.workers.agent import Terms
    from wattnas.engine.workers.cluster import Cluster
    from wattnas.engine.workers.connection import connected

    run = hashlib.sha256(f"{socket.gethostname()}:{folder.resolve()}".encode()).hexdigest()
    terms = Terms(run, settings.device, settings.workers, settings.power)
    client = stack.enter_context(connected(settings))
    cluster = stack.enter_context(closing(Cluster(client, terms, pool)))
    pool.gauge = cluster.gather(settings.measure_on, settings.worker_wait)
    return Tracker(None, settings.power.core_watts, card_watts=0.0, elsewhere=pool.busy_joules)
