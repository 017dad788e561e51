"""The pool, which assigns tasks to workers while workers join and leave."""

import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, Protocol

from wattnas.errors import UserError
from wattnas.workers.config import Failure, Result, Task, WorkerConfig, WorkerLostError
from wattnas.workers.loop import do_all
from wattnas.workers.process import CRASHED
from wattnas.workers.slots import WorkerSlot

_MOST_CRASHES, _MOST_ATTEMPTS = 2, 3

Need = Literal["training", "timing", "quiet"]
"""`timing` needs a worker of the measuring kind, and `quiet` also its GPU or machine to itself."""


class Worker(Protocol):
    slot: WorkerSlot

    def call(self, config: WorkerConfig, task: Task[Result], timeout: float) -> Result | Failure:
        """Call `task` in the worker's process and wait for it, or raise `WorkerLostError`.

        A task that crashes, or takes over `timeout` seconds, fails.
        """

    def release(self) -> None:
        """Free all of the worker's memory until the next call."""


@dataclass(eq=False)
class _Request:
    need: Need
    worker: Worker | None = None
    served: threading.Event = field(default_factory=threading.Event)


class WorkerPool:
    """Serves calls in the order they come. Any thread may use it.

    Before the first call, set `config`, and `measuring_slot` to a slot of the kind that measures.
    A call waits `wait_seconds` for a worker to join. A worker `patience` seconds late has hung.
    """

    measuring_slot: WorkerSlot
    config: WorkerConfig

    def __init__(self, wait_seconds: float = 0.0, patience: float = 30.0) -> None:
        self._wait_seconds, self._patience = wait_seconds, patience
        self._workers_on_a_gpu = 1
        self._workers: list[Worker] = []
        self._waiting: list[_Request] = []
        self._running: dict[Worker, _Request] = {}
        self._lock = threading.RLock()
        self._stopped: UserError | None = None
        self._busy_joules = 0.0

    @property
    def slots(self) -> list[WorkerSlot]:
        """The slots of all workers, including those that are not in use."""
        return [worker.slot for worker in self._workers]

    @property
    def capacity(self) -> int:
        """The number of trainings that can run at once. It is 1 when no worker is left."""
        return max(len(self._eligible("training")), 1)

    @property
    def concurrency(self) -> int:
        """`capacity`, plus the evaluations that only wait for other hardware to measure them."""
        with self._lock:
            requests = *self._waiting, *self._running.values()
            away = sum(each.need != "training" for each in requests)
            mixed = any(each.kind != self.measuring_slot.kind for each in self.slots)
            return self.capacity + mixed * min(away, self.capacity)

    def busy_joules(self) -> float:
        """Estimate the energy of all calls so far, from how long each kept a core or a GPU busy."""
        return self._busy_joules

    def sharing(self, slot: WorkerSlot) -> int:
        """Return how many workers are in use on the device of `slot`."""
        return min(slot.count, self._workers_on_a_gpu) if slot.gpu else slot.count

    def share_gpus(self, count: int) -> None:
        """Use `count` slots on each GPU. Call this only while nothing runs."""
        self._workers_on_a_gpu = count
        for worker in self._workers:
            if worker.slot.index >= self.sharing(worker.slot):
                worker.release()

    def join(self, workers: Collection[Worker]) -> None:
        with self._lock:
            # GPUs come first, and every device gets one task before any gets a second.
            everyone = (*self._workers, *workers)
            self._workers = sorted(everyone, key=lambda each: (not each.slot.gpu, each.slot.index))
            self._assign()

    def leave(self, workers: Collection[Worker]) -> None:
        with self._lock:
            self._workers = [each for each in self._workers if each not in workers]
            self._assign()

    def stop(self, error: UserError) -> None:
        """Raise `error` in every call that waits for a worker, now or later."""
        self._stopped = self._stopped or error

    def check(self) -> None:
        if self._stopped:
            raise self._stopped

    def call(
        self, task: Task[Result], seconds: float, need: Need = "training", *, retry: bool = True
    ) -> Result | Failure:
        """Run `task`, which should take `seconds` at most, on a worker and wait for it.

        A worker may be killed from outside. The task is therefore blamed only for the second
        process that dies under it (without `retry`, the first), or for the third lost worker.
        """
        attempts = crashes = 0
        while attempts < _MOST_ATTEMPTS and crashes < (_MOST_CRASHES if retry else 1):
            with self._reserved(need) as worker, suppress(WorkerLostError):
                if attempts:
                    self._call_on(worker, bool, 60)  # Finding it lost here costs no attempt.
                attempts += 1
                if (result := self._call_on(worker, task, seconds + self._patience)) != CRASHED:
                    return result
                crashes += 1
        return CRASHED

    def start(self, count: int) -> None:
        """Start `count` workers now, so that starting them takes none of a job's time."""

        def wake(worker: Worker) -> None:
            with suppress(WorkerLostError):
                self._call_on(worker, bool, 60)

        do_all([partial(wake, worker) for worker in self._eligible("training")[:count]], count)

    def _call_on(self, worker: Worker, task: Task[Result], timeout: float) -> Result | Failure:
        slot, sharing, power = worker.slot, self.sharing(worker.slot), self.config.power
        watts = power.gpu_watts / sharing if slot.gpu else power.core_watts
        started = time.monotonic()
        try:
            return worker.call(replace(self.config, slot=slot, sharing=sharing), task, timeout)
        except WorkerLostError:
            self.leave([worker])
            raise
        finally:
            with self._lock:
                self._busy_joules += watts * (time.monotonic() - started)

    @contextmanager
    def _reserved(self, need: Need) -> Iterator[Worker]:
        self.check()
        request = _Request(need)
        try:
            with self._lock:
                self._waiting.append(request)
                self._assign()
            self._wait_for(request)
            assert request.worker
            yield request.worker
        finally:
            with self._lock:
                if request.worker:
                    del self._running[request.worker]
                else:
                    self._waiting.remove(request)
                self._assign()

    def _wait_for(self, request: _Request) -> None:
        last_seen = time.monotonic()
        while not request.served.wait(0.2):
            self.check()
            if self._eligible(request.need):
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > self._wait_seconds:
                hardware = self.measuring_slot.hardware
                to = "train" if request.need == "training" else f"measure on {hardware}"
                raise UserError(
                    f"For {self._wait_seconds:g} s there has been no worker to {to}. "
                    "Start one; the same command then resumes."
                )

    def _eligible(self, need: Need) -> list[Worker]:
        in_use = [each for each in self._workers if each.slot.index < self.sharing(each.slot)]
        if need == "training":
            return [each for each in in_use if each.slot.trains]
        return [each for each in in_use if each.slot.kind == self.measuring_slot.kind]

    def _assign(self) -> None:
        """Give free workers to requests. A `quiet` one reserves the least busy GPU or machine."""
        running = self._running
        closed = {
            each.slot.sensor_scope for each, request in running.items() if request.need == "quiet"
        }
        for request in tuple(self._waiting):
            free = [
                each for each in self._eligible(request.need) if not each.slot.resources & closed
            ]
            if request.need == "quiet" and free:
                busy = Counter(place for each in running for place in each.slot.resources)
                least_busy = min(free, key=lambda each: busy[each.slot.sensor_scope])
                closed.add(least_busy.slot.sensor_scope)
                free = [] if busy[least_busy.slot.sensor_scope] else [least_busy]
            if worker := next((each for each in free if each not in running), None):
                self._waiting.remove(request)
                request.worker, running[worker] = worker, request
                request.served.set()
