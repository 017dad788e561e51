"""One Dask worker, as the search sees it.

Work goes through `Client.run` and not as Dask tasks. The pool has already chosen the worker, and
Dask must neither move nor repeat a job; and `run` fails as soon as its worker is gone.
"""

import asyncio
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from distributed import Client

from wattnas.errors import UserError
from wattnas.workers.config import Failure, Result, Task, WorkerConfig, WorkerLostError
from wattnas.workers.dask import plugin
from wattnas.workers.dask.plugin import SearchPlugin, WorkerOptions
from wattnas.workers.measuring import IMAGES
from wattnas.workers.process import CRASHED, START_UP_SECONDS
from wattnas.workers.slots import WorkerSlot

# All workers get their data at once over one link, and each piece has to arrive in time.
_PIECE_BYTES = 2**22
_ANSWER_SECONDS = 120.0
_DETACH_SECONDS = 3.0


class WorkerProxy:
    """`gone` is done when the worker is lost. Its result is a reason if it must not join again."""

    def __init__(self, client: Client, address: str, options: WorkerOptions) -> None:
        self._client, self._address, self._options = client, address, options
        self.gone: Future[str | None] = Future()
        self._leaving, self._uploading = threading.Lock(), threading.Lock()
        self._uploaded = False

    def attach(self) -> list["RemoteWorker"]:
        """Return its workers, or none while it serves another search. Raise `WorkerLostError`."""
        ours = version("wattnas")
        try:  # This needs only the standard library on the worker.
            theirs = f"wattnas {self._run(version, 'wattnas')}"
        except PackageNotFoundError:
            theirs = "no wattnas"
        if theirs != f"wattnas {ours}":
            raise self._refuse(f"It has {theirs}, and this search has {ours}. Install that there.")
        try:
            slots = self._run(plugin.attach, self._options)
        except ImportError as error:
            raise self._refuse(f"{error}. Install it there.") from None
        return [RemoteWorker(self, index, slot) for index, slot in enumerate(slots or ())]

    def ask(self, method: Callable[..., Any], *arguments: Any, seconds: float = 0.0) -> Any:
        """Call a method of its `SearchPlugin`, which should take `seconds` at most."""
        return self._run(plugin.ask, self._options.run, method, *arguments, seconds=seconds)

    def upload(self, config: WorkerConfig) -> None:
        """Send the data, unless that has been done."""
        with self._uploading:
            if self._uploaded:
                return
            for path in config.data_folder.glob("*" if config.slot.trains else IMAGES):
                with path.open("rb") as file:
                    for offset in range(0, path.stat().st_size, _PIECE_BYTES):
                        self.ask(SearchPlugin.store, path.name, offset, file.read(_PIECE_BYTES))
            self._uploaded = True

    def leave(self, reason: str | None = None) -> None:
        """Mark the worker as gone, so that every call waiting for it raises `WorkerLostError`."""
        with self._leaving:
            if not self.gone.done():
                self.gone.set_result(reason)

    def detach(self) -> None:
        """Stop the worker's processes and delete its data. If this fails, its lease expires."""
        with suppress(WorkerLostError):
            reply = self._send(plugin.detach, self._options.run)
            wait([reply], _DETACH_SECONDS)
            reply.cancel()

    def _run(self, function: Callable[..., Any], *arguments: Any, seconds: float = 0.0) -> Any:
        if self.gone.done():
            raise WorkerLostError
        reply = self._send(function, *arguments)
        wait([reply, self.gone], seconds + _ANSWER_SECONDS, FIRST_COMPLETED)
        try:
            return reply.result(timeout=0)[self._address]
        except (OSError, WorkerLostError):  # A TimeoutError is an OSError.
            reply.cancel()
            self.leave()
            raise WorkerLostError from None
        except UserError as error:
            raise self._refuse(str(error)) from None

    def _send(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        client: Any = self._client
        if client.status != "running":
            self.leave()
            raise WorkerLostError
        call = client.run(function, *arguments, workers=[self._address], asynchronous=True)
        return asyncio.run_coroutine_threadsafe(call, client.loop.asyncio_loop)

    def _refuse(self, reason: str) -> WorkerLostError:
        self.leave(f"The worker {self._address} cannot be used. {reason}")
        return WorkerLostError()


@dataclass(eq=False)
class RemoteWorker:
    """Worker process number `index` of the Dask worker behind `proxy`."""

    proxy: WorkerProxy
    index: int
    slot: WorkerSlot

    def call(self, config: WorkerConfig, task: Task[Result], timeout: float) -> Result | Failure:
        self.proxy.upload(config)
        config = config if config.slot.trains else replace(config, layers=None)
        request, seconds = pickle.dumps((config, task, timeout)), timeout + START_UP_SECONDS
        answer = self.proxy.ask(SearchPlugin.call, self.index, request, seconds=seconds)
        result: Result | Failure = pickle.loads(answer)
        # Pre-emption may kill the process a moment before its Dask worker.
        if result == CRASHED and wait([self.proxy.gone], timeout=1).done:
            raise WorkerLostError
        return result

    def release(self) -> None:
        with suppress(WorkerLostError):
            self.proxy.ask(SearchPlugin.release, self.index)
