"""Worker processes on this machine. One that crashes or hangs is replaced."""

import os
import shutil
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from queue import LifoQueue
from typing import TypeVar

import psutil
from loky import BrokenProcessPool, ProcessPoolExecutor
from loky.process_executor import ShutdownExecutorError

from wattnas.engine.loop import Work, drive
from wattnas.training.workbench import Failure, Setup, Workbench

_Result = TypeVar("_Result")

_START_UP_SECONDS = 120
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # By default glibc returns each large tensor to the system, and pays in page faults next step.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(2**60),  # or loky takes that for a leak, and restarts us
}


class Workers:
    """Each process has an executor of its own, so that a crash is the fault of one known job."""

    def __init__(self, slots: int, setup: Setup) -> None:
        self.slots, self.setup = slots, setup
        self._all = [_Process() for _ in range(slots)]
        self._idle: LifoQueue[_Process] = LifoQueue()  # so that none starts until it is needed
        for process in self._all:
            self._idle.put(process)
        self._turnstile = threading.Lock()

    def call(
        self, task: Callable[[Workbench], _Result], timeout: float, *, quiet: bool = False
    ) -> _Result | Failure:
        """Run `task` on an idle worker and wait for it. Any thread may call this.

        If `quiet`, it waits until all are idle, and keeps them so.
        """
        with self._turnstile:
            taken = [self._idle.get() for _ in range(self.slots if quiet else 1)]
        try:
            return taken[0].call(self.setup, task, timeout)
        finally:
            for process in reversed(taken):
                self._idle.put(process)

    def start(self, count: int) -> None:
        """Have `count` workers ready, so that starting them comes out of no job's time."""
        processes = [self._idle.get() for _ in range(min(count, self.slots))]
        works = (
            Work(partial(each.call, self.setup, bool, 60), lambda _: None) for each in processes
        )
        drive(partial(next, works, None), self.slots, tick=lambda: None)
        for process in processes:
            self._idle.put(process)

    def close(self) -> None:
        """Stop all workers now, busy or not."""
        for process in self._all:
            process.close()


class _Process:
    def __init__(self) -> None:
        self._executor: ProcessPoolExecutor | None = None
        self._closed = False
        self._lock = threading.Lock()

    def call(
        self, setup: Setup, task: Callable[[Workbench], _Result], timeout: float
    ) -> _Result | Failure:
        try:
            result: _Result | Failure = (
                self._started(setup).submit(_work, setup, task).result(timeout)
            )
        except TimeoutError:
            self._kill()
            return Failure(f"hung: no answer within {timeout:.0f} s")
        except (BrokenProcessPool, ShutdownExecutorError):
            self._kill()
            return Failure("crashed: its worker died, perhaps killed for its memory")
        return result

    def close(self) -> None:
        self._closed = True
        self._kill()

    def _started(self, setup: Setup) -> ProcessPoolExecutor:
        with self._lock:
            if self._closed:
                raise ShutdownExecutorError
            if self._executor:
                return self._executor
            executor = self._executor = ProcessPoolExecutor(
                1, initializer=_serve, initargs=(os.getpid(), setup.data_folder), env=_ENVIRONMENT
            )
            ready = executor.submit(_work, setup, Workbench.warm_up)
        ready.result(_START_UP_SECONDS)
        return executor

    def _kill(self) -> None:
        with self._lock:
            if self._executor:
                self._executor.shutdown(kill_workers=True)
                self._executor = None


def _work(setup: Setup, task: Callable[[Workbench], _Result]) -> _Result | Failure:
    return _workbench(setup).attempt(task)


@lru_cache(maxsize=1)
def _workbench(setup: Setup) -> Workbench:
    return Workbench(setup)


def _serve(parent: int, data_folder: os.PathLike[str]) -> None:
    """Leave Ctrl-C to the coordinator; and if that is killed outright, clean up and follow it."""

    def follow() -> None:
        with suppress(psutil.NoSuchProcess):
            coordinator = psutil.Process(parent)
            while coordinator.is_running() and coordinator.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        shutil.rmtree(data_folder, ignore_errors=True)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, daemon=True).start()
