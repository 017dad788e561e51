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
from typing import Any, TypeVar

from distributed import Client

from wattnas.engine.workers import agent, gauge
from wattnas.engine.workers.agent import Agent, Terms
from wattnas.engine.workers.process import CRASHED, START_UP_SECONDS
from wattnas.engine.workers.sites import Site
from wattnas.engine.workers.worker import WorkerLostError
from wattnas.errors import UserError
from wattnas.training.bench import Failure, Setup

_Result = TypeVar("_Result")

# All stations are supplied at once over one link, and each piece has to arrive in time.
_PIECE_BYTES = 2**22
_ANSWER_SECONDS = 120.0
_FAREWELL_SECONDS = 3.0


class Station:
    """`gone` is done once it is of no more use: with the reason, if it must not join again."""

    def __init__(self, client: Client, address: str, terms: Terms) -> None:
        self._client, self._address, self._terms = client, address, terms
        self.gone: Future[str | None] = Future()
        self._leaving, self._supplying = threading.Lock(), threading.Lock()
        self._supplied = False

    def enlist(self) -> list["Remote"]:
        """Its workers; none while it serves another search. Raises `WorkerLostError`."""
        ours = version("wattnas")
        try:  # The standard library answers, whatever else the worker has.
            theirs = f"wattnas {self._run(version, 'wattnas')}"
        except PackageNotFoundError:
            theirs = "no wattnas"
        if theirs != f"wattnas {ours}":
            raise self._refuse(f"It has {theirs}, and this search has {ours}. Install that there.")
        try:
            sites = self._run(agent.enlist, self._terms)
        except ImportError as error:
            raise self._refuse(f"{error}. Install it there.") from None
        return [Remote(self, index, site) for index, site in enumerate(sites or ())]

    def ask(self, method: Callable[..., Any], *arguments: Any, seconds: float = 0.0) -> Any:
        """Call a method of its `Agent`, which should take `seconds` at most."""
        return self._run(agent.ask, self._terms.run, method, *arguments, seconds=seconds)

    def supply(self, setup: Setup) -> None:
        """Send the data, unless that has been done."""
        with self._supplying:
            if self._supplied:
                return
            for path in setup.data_folder.glob("*" if setup.trains else gauge.IMAGES):
                with path.open("rb") as file:
                    for offset in range(0, path.stat().st_size, _PIECE_BYTES):
                        self.ask(Agent.store, path.name, offset, file.read(_PIECE_BYTES))
            self._supplied = True

    def leave(self, reason: str | None = None) -> None:
        """All who wait for it get `WorkerLostError`."""
        with self._leaving:
            if not self.gone.done():
                self.gone.set_result(reason)

    def dismiss(self) -> None:
        """Stop its processes and delete its data. If it does not hear, its lease runs out."""
        with suppress(WorkerLostError):
            reply = self._send(agent.dismiss, self._terms.run)
            wait([reply], _FAREWELL_SECONDS)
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
class Remote:
    """Process number `index` of a station."""

    station: Station
    index: int
    site: Site

    def call(
        self, setup: Setup, task: Callable[[Any], _Result], timeout: float
    ) -> _Result | Failure:
        self.station.supply(setup)
        order = pickle.dumps(
            (setup if setup.trains else replace(setup, layers=None), task, timeout)
        )
        answer = self.station.ask(Agent.call, self.index, order, seconds=timeout + START_UP_SECONDS)
        result: _Result | Failure = pickle.loads(answer)
        # Pre-emption may kill the process a moment before its Dask worker.
        if result == CRASHED and wait([self.station.gone], timeout=1).done:
            raise WorkerLostError
        return result

    def rest(self) -> None:
        with suppress(WorkerLostError):
            self.station.ask(Agent.rest, self.index)
