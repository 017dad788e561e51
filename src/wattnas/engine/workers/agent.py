"""What runs inside a Dask worker: it keeps one search's data, and minds its worker processes.

The coroutines are called through `Client.run`, which names `dask_worker` for them.
"""

import asyncio
import multiprocessing
import pickle
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.util import find_spec
from textwrap import shorten
from typing import Any

from distributed import Worker, WorkerPlugin

from wattnas.energy.power import PowerModel
from wattnas.engine.workers.process import Process
from wattnas.engine.workers.scratch import scratch_folder
from wattnas.engine.workers.sites import Site, find_devices, physical_cores, sites_on
from wattnas.engine.workers.worker import WorkerLostError
from wattnas.errors import UserError
from wattnas.training.bench import Failure

LEASE_SECONDS = 60.0
_NAME = "wattnas"


@dataclass(frozen=True)
class Terms:
    """The settings that bear on a worker. `run` is the same for every command on one run."""

    run: str
    device: str
    workers: int | None
    power: PowerModel


class Agent(WorkerPlugin):
    """It leaves with its Dask worker, or when the search has not renewed its lease."""

    def __init__(self, run: str, sites: list[Site], scratch: str) -> None:
        self.run, self.renewed = run, time.monotonic()
        self.processes = [Process(site) for site in sites]
        self._files = ExitStack()
        self.folder = self._files.enter_context(scratch_folder(scratch))
        self.threads = ThreadPoolExecutor(len(sites) + 1)
        self.dismissed = False

    def setup(self, worker: Worker) -> None:
        # A nanny makes its worker a daemon, which Python allows no children lest they be orphaned.
        # Ours follow their parent by themselves.
        multiprocessing.current_process().daemon = False
        self._expiry = asyncio.ensure_future(self._expire(worker))

    def teardown(self, worker: Worker) -> None:
        self.dismissed = True
        for process in self.processes:
            process.close()
        self.threads.shutdown(wait=False)
        self._files.close()

    def renew(self) -> None:
        self.renewed = time.monotonic()

    def store(self, name: str, offset: int, piece: bytes) -> None:
        (path := self.folder / name).touch()
        with path.open("r+b") as file:
            file.seek(offset)
            file.write(piece)

    def call(self, index: int, order: bytes) -> bytes:
        """Both ways go as bytes, so that Dask's event loop never waits for an import."""
        setup, task, timeout = pickle.loads(order)
        process, setup = self.processes[index], replace(setup, data_folder=self.folder)
        # A process that died while idle, or that cannot start, is no fault of this task.
        if all(isinstance(process.call(setup, bool, 60), Failure) for _ in range(2)):
            raise UserError("Its processes do not start. See its log.")
        return pickle.dumps(process.call(setup, task, timeout))

    def rest(self, index: int) -> None:
        self.processes[index].rest()

    async def _expire(self, worker: Worker) -> None:
        while not self.dismissed:
            if time.monotonic() - self.renewed > LEASE_SECONDS:
                await worker.plugin_remove(_NAME)
            await asyncio.sleep(1)


async def enlist(terms: Terms, dask_worker: Worker) -> list[Site] | None:
    """Take on a search, in place of an earlier command on its run. None while serving another."""
    try:
        sites = await asyncio.to_thread(_survey, terms, dask_worker)
        if _NAME in dask_worker.plugins and not _agent_of(terms.run, dask_worker):
            return None
        agent = Agent(terms.run, sites, dask_worker.local_directory)
    except (OSError, RuntimeError) as error:  # a full disk, a missing library or a broken card
        raise UserError(f"{shorten(str(error), 200).rstrip('.')}.") from None
    await dask_worker.plugin_add(agent, _NAME, catch_errors=False)
    return sites


async def ask(run: str, method: Callable[..., Any], *arguments: Any, dask_worker: Worker) -> Any:
    """Call a method of the agent of `run`. Raises `WorkerLostError` if that has left."""
    if not (agent := _agent_of(run, dask_worker)):
        raise WorkerLostError
    try:
        return await asyncio.wrap_future(agent.threads.submit(method, agent, *arguments))
    except (OSError, ImportError) as error:  # The caller would take an OSError for the network's.
        raise UserError(f"{error}.") from None
    finally:
        if agent.dismissed:
            raise WorkerLostError


async def dismiss(run: str, dask_worker: Worker) -> None:
    if _agent_of(run, dask_worker):
        await dask_worker.plugin_remove(_NAME)


def _agent_of(run: str, worker: Worker) -> Agent | None:
    agent = worker.plugins.get(_NAME)
    return agent if isinstance(agent, Agent) and agent.run == run and not agent.dismissed else None


def _survey(terms: Terms, worker: Worker) -> list[Site]:
    name = str(worker.name)
    if "measuring" in worker.state.total_resources or not find_spec("torch"):
        return sites_on(find_devices("cpu", terms.power), 1, 1, name, trains=False)
    cores = min(worker.state.nthreads, physical_cores())
    return sites_on(find_devices(terms.device, terms.power), terms.workers, cores, name)
