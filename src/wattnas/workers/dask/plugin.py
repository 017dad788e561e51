"""The plugin in a Dask worker, which keeps one search's data and runs its worker processes.

The coroutines are called through `Client.run`, which passes `dask_worker` to them.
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
from wattnas.errors import UserError
from wattnas.workers.config import Failure, WorkerLostError
from wattnas.workers.process import WorkerProcess
from wattnas.workers.scratch import scratch_folder
from wattnas.workers.slots import WorkerSlot, find_devices, physical_cores, slots_on

LEASE_SECONDS = 60.0
_NAME = "wattnas"


@dataclass(frozen=True)
class WorkerOptions:
    """The settings that affect a worker. `run` is the same for every command on one run."""

    run: str
    device: str
    workers: int | None
    power: PowerModel


class SearchPlugin(WorkerPlugin):
    """Serves one search, until its Dask worker closes or the search stops renewing its lease."""

    def __init__(self, run: str, slots: list[WorkerSlot], scratch: str) -> None:
        self.run, self.renewed = run, time.monotonic()
        self.processes = [WorkerProcess(slot) for slot in slots]
        self._files = ExitStack()
        self.folder = self._files.enter_context(scratch_folder(scratch))
        self.threads = ThreadPoolExecutor(len(slots) + 1)
        self.detached = False

    def setup(self, worker: Worker) -> None:
        # Dask's nanny makes its worker a daemon, and Python forbids a daemon to have children.
        # Ours cannot become orphans, because they exit when their parent does.
        multiprocessing.current_process().daemon = False
        self._expiry = asyncio.ensure_future(self._expire(worker))

    def teardown(self, worker: Worker) -> None:
        self.detached = True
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

    def call(self, index: int, request: bytes) -> bytes:
        """Run a task. Both ways use bytes, so that Dask's event loop never waits for imports."""
        config, task, timeout = pickle.loads(request)
        process, config = self.processes[index], replace(config, data_folder=self.folder)
        # A process that died while idle, or that cannot start, is no fault of this task.
        if all(isinstance(process.call(config, bool, 60), Failure) for _ in range(2)):
            raise UserError("Its processes do not start. See its log.")
        return pickle.dumps(process.call(config, task, timeout))

    def release(self, index: int) -> None:
        self.processes[index].release()

    async def _expire(self, worker: Worker) -> None:
        while not self.detached:
            if time.monotonic() - self.renewed > LEASE_SECONDS:
                await worker.plugin_remove(_NAME)
            await asyncio.sleep(1)


async def attach(options: WorkerOptions, dask_worker: Worker) -> list[WorkerSlot] | None:
    """Install the plugin of a run and return its slots, or None if another run has the worker."""
    try:
        slots = await asyncio.to_thread(_find_slots, options, dask_worker)
        if _NAME in dask_worker.plugins and not _plugin_of(options.run, dask_worker):
            return None
        plugin = SearchPlugin(options.run, slots, dask_worker.local_directory)
    except (OSError, RuntimeError) as error:  # a full disk, a missing library or a broken GPU
        raise UserError(f"{shorten(str(error), 200).rstrip('.')}.") from None
    await dask_worker.plugin_add(plugin, _NAME, catch_errors=False)
    return slots


async def ask(run: str, method: Callable[..., Any], *arguments: Any, dask_worker: Worker) -> Any:
    """Call a method of the plugin of `run`. Raise `WorkerLostError` if that plugin is gone."""
    if not (plugin := _plugin_of(run, dask_worker)):
        raise WorkerLostError
    try:
        return await asyncio.wrap_future(plugin.threads.submit(method, plugin, *arguments))
    except (OSError, ImportError) as error:  # The caller takes an OSError for a lost worker.
        raise UserError(f"{error}.") from None
    finally:
        if plugin.detached:
            raise WorkerLostError


async def detach(run: str, dask_worker: Worker) -> None:
    if _plugin_of(run, dask_worker):
        await dask_worker.plugin_remove(_NAME)


def _plugin_of(run: str, worker: Worker) -> SearchPlugin | None:
    plugin = worker.plugins.get(_NAME)
    if isinstance(plugin, SearchPlugin) and plugin.run == run and not plugin.detached:
        return plugin
    return None


def _find_slots(options: WorkerOptions, worker: Worker) -> list[WorkerSlot]:
    name = str(worker.name)
    if "measuring" in worker.state.total_resources or not find_spec("torch"):
        return slots_on(find_devices("cpu", options.power), 1, 1, name, trains=False)
    cores = min(worker.state.nthreads, physical_cores())
    return slots_on(find_devices(options.device, options.power), options.workers, cores, name)
