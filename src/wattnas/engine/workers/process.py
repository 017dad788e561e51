"""A worker process on this machine. If it crashes or hangs, it is replaced."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import lru_cache
from multiprocessing import resource_tracker
from typing import Any, TypeVar

import psutil
from loky import BrokenProcessPool, ProcessPoolExecutor
from loky.process_executor import ShutdownExecutorError

from wattnas.engine.workers.sites import Site
from wattnas.training.bench import Failure, Setup

_Result = TypeVar("_Result")

START_UP_SECONDS = 120
CRASHED = Failure("crashed: its worker died, perhaps killed for its memory")
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # By default glibc returns each large tensor to the system, and pays in page faults next step.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(2**60),  # or loky takes that for a leak, and restarts us
}


class Process:
    """It starts when first needed. With an executor of its own, a crash is one known job's."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._executor: ProcessPoolExecutor | None = None
        self._closed = False
        self._lock = threading.Lock()

    def call(
        self, setup: Setup, task: Callable[[Any], _Result], timeout: float
    ) -> _Result | Failure:
        try:
            result: _Result | Failure = _result(
                self._started(setup).submit(_work, setup, task), timeout
            )
        except TimeoutError:
            self.rest()
            return Failure(f"hung: no answer within {timeout:.0f} s")
        except (BrokenProcessPool, ShutdownExecutorError):
            self.rest()
            return CRASHED
        return result

    def rest(self) -> None:
        with self._lock:
            if self._executor:
                self._executor.shutdown(kill_workers=True)
                self._executor = None

    def close(self) -> None:
        """Stop now, busy or not, and for good."""
        self._closed = True
        self.rest()

    def _started(self, setup: Setup) -> ProcessPoolExecutor:
        with self._lock:
            if self._closed:
                raise ShutdownExecutorError
            if self._executor:
                return self._executor
            executor = self._executor = ProcessPoolExecutor(
                1, initializer=_serve, initargs=(os.getpid(),), env=_ENVIRONMENT
            )
            with _deaf_to_ctrl_c():
                ready = executor.submit(_work, setup, _warm_up if setup.trains else bool)
        _result(ready, START_UP_SECONDS)
        return executor


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A process that starts meanwhile inherits this, for the imports that come before `_serve`."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # Its start would lift the block.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _result(future: Future[_Result], timeout: float) -> _Result:
    """Waits a second at a time, so that a pause with Ctrl-Z is not taken for a hang."""
    for _ in range(math.ceil(timeout)):
        if wait([future], 1).done:
            break
    return future.result(0)


def _work(setup: Setup, task: Callable[[Any], Any]) -> Any:
    return _bench(setup).attempt(task)


def _warm_up(workbench: Any) -> None:
    workbench.warm_up()


@lru_cache(maxsize=1)
def _bench(setup: Setup) -> Any:
    _bench.cache_clear()  # first, or a card would hold the images twice
    if setup.trains:
        from wattnas.training.workbench import Workbench

        return Workbench(setup)
    from wattnas.engine.workers.gauge import Gauge

    return Gauge(setup)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent; and if that is killed outright, follow it."""

    def follow() -> None:
        with suppress(psutil.NoSuchProcess):
            leader = psutil.Process(parent)
            while leader.is_running() and leader.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, daemon=True).start()
