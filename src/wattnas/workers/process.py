"""A worker process on this machine. If it crashes or hangs, it is replaced."""

import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing import resource_tracker
from typing import Any

import psutil
from loky import BrokenProcessPool, ProcessPoolExecutor
from loky.process_executor import ShutdownExecutorError

from wattnas.errors import UserError
from wattnas.workers.config import Failure, Result, Task, WorkerConfig, attempt
from wattnas.workers.slots import WorkerSlot

START_UP_SECONDS = 120
CRASHED = Failure("crashed: its worker died, perhaps killed for its memory")
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # By default glibc returns each large tensor to the system, and pays in page faults next step.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(2**60),  # Otherwise loky sees a leak, and restarts it.
}


class WorkerProcess:
    """Starts when first needed. It has its own executor, so a crash belongs to one known job."""

    def __init__(self, slot: WorkerSlot) -> None:
        self.slot = slot
        self._executor: ProcessPoolExecutor | None = None
        self._closed = self._is_warm = False
        self._lock = threading.Lock()

    def call(self, config: WorkerConfig, task: Task[Result], timeout: float) -> Result | Failure:
        try:
            future: Future[Result | Failure] = self._started(config).submit(attempt, task, config)
            return _result(future, timeout)
        except TimeoutError:
            self.release()
            return Failure(f"hung: no answer within {timeout:.0f} s")
        except (BrokenProcessPool, ShutdownExecutorError):
            self.release()
            return CRASHED

    def preload(self) -> None:
        """Start the process and its slow imports, without waiting for them."""
        with self._lock:
            self._submit(_import_for_training)

    def release(self) -> None:
        with self._lock:
            if self._executor:
                self._executor.shutdown(kill_workers=True)
                self._executor, self._is_warm = None, False

    def close(self) -> None:
        """Stop the process now, even if it is busy, and never start it again."""
        self._closed = True
        self.release()

    def _started(self, config: WorkerConfig) -> ProcessPoolExecutor:
        with self._lock:
            if self._closed:
                raise ShutdownExecutorError
            if self._executor and self._is_warm:
                return self._executor
            executor, ready = self._submit(attempt, _warm_up, config)
            self._is_warm = True
        if isinstance(failure := _result(ready, START_UP_SECONDS), Failure):
            raise UserError(f"A worker cannot start on {self.slot.device} ({failure.reason}).")
        return executor

    def _submit(self, *call: Any) -> tuple[ProcessPoolExecutor, Future[Any]]:
        """Submit a function and its arguments to the process, which starts if it has not."""
        self._executor = self._executor or ProcessPoolExecutor(
            1, initializer=_initialise, initargs=(os.getpid(),), env=_ENVIRONMENT
        )
        with _ctrl_c_blocked():
            return self._executor, self._executor.submit(*call)


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Block Ctrl-C. A process that starts meanwhile inherits the block until `_initialise` runs."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # Starting it later would lift the block.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _result(future: Future[Result], timeout: float) -> Result:
    """Wait a second at a time, so that a pause with Ctrl-Z is not taken for a hang."""
    for _ in range(math.ceil(timeout)):
        if wait([future], 1).done:
            break
    return future.result(0)


def _import_for_training() -> None:
    for name in ("wattnas.workers.train_worker", "torch._dynamo"):  # Optimisers import the second.
        import_module(name)


def _warm_up(config: WorkerConfig) -> None:
    """Do torch's late imports now, so that they count against no candidate."""
    if config.slot.trains:
        from wattnas.training.trainer import TrainBudget
        from wattnas.workers.train_worker import TrainJob

        TrainJob("layer:fc input_size:8x8", TrainBudget(images=1), then="pause")(config)


def _initialise(parent: int) -> None:
    """Ignore Ctrl-C, which the parent handles, and exit if the parent is killed."""

    def exit_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
