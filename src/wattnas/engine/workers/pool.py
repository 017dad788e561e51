"""Which worker does what, while workers come and go."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypeVar

from wattnas.engine.loop import Work, drive
from wattnas.engine.workers.process import CRASHED
from wattnas.engine.workers.sites import Site
from wattnas.engine.workers.worker import Worker, WorkerLostError
from wattnas.errors import UserError
from wattnas.training.bench import Failure, Setup

_Result = TypeVar("_Result")

_MOST_CRASHES, _MOST_ATTEMPTS = 2, 3

Need = Literal["training", "timing", "quiet"]
"""Any worker that trains; one of the measuring kind; or that with its card or machine to itself."""


@dataclass(eq=False)
class _Request:
    need: Need
    worker: Worker | None = None
    served: threading.Event = field(default_factory=threading.Event)


class Workers:
    """Serves calls in the order they come. Any thread may use it.

    Before the first call, set `gauge` to a site of the kind that measures, and `setup`.
    A call for which there is no worker waits `wait_seconds` for one to join.
    """

    gauge: Site
    setup: Setup

    def __init__(self, wait_seconds: float = 0.0) -> None:
        self._wait_seconds = wait_seconds
        self._seats_on_a_card = 1
        self._workers: list[Worker] = []
        self._waiting: list[_Request] = []
        self._running: dict[Worker, _Request] = {}
        self._lock = threading.RLock()
        self._stopped: UserError | None = None
        self._busy_joules = 0.0

    @property
    def sites(self) -> list[Site]:
        """Every seat, filled or not."""
        return [worker.site for worker in self._workers]

    @property
    def slots(self) -> int:
        """How many trainings can run at once. With no worker left, one waits for the next."""
        return max(len(self._suited("training")), 1)

    @property
    def openings(self) -> int:
        """`slots`, and more for trained networks that are away to be measured."""
        with self._lock:
            away = sum(
                each.need != "training" for each in (*self._waiting, *self._running.values())
            )
            mixed = any(each.kind != self.gauge.kind for each in self.sites)
            return self.slots + mixed * min(away, self.slots)

    @property
    def has_shared_cards(self) -> bool:
        """Whether two train on one card, be they of one Dask worker or of several."""
        cards = [each.site.card for each in self._suited("training") if each.site.card]
        return len(set(cards)) < len(cards)

    def busy_joules(self) -> float:
        """An estimate for all calls so far, from how long each kept a core or a card busy."""
        return self._busy_joules

    def sharing(self, site: Site) -> int:
        """How many workers are in use on the device of `site`."""
        return min(site.seats, self._seats_on_a_card) if site.card else site.seats

    def share_cards(self, seats: int) -> None:
        """Fill so many seats on each card. Call it while nothing runs."""
        self._seats_on_a_card = seats
        for worker in self._workers:
            if worker.site.seat >= self.sharing(worker.site):
                worker.rest()

    def join(self, workers: Collection[Worker]) -> None:
        with self._lock:
            # Cards first, and every device has work before any has more.
            everyone = (*self._workers, *workers)
            self._workers = sorted(everyone, key=lambda each: (not each.site.card, each.site.seat))
            self._assign()

    def leave(self, workers: Collection[Worker]) -> None:
        with self._lock:
            self._workers = [each for each in self._workers if each not in workers]
            self._assign()

    def stop(self, error: UserError) -> None:
        """From now on, whoever waits for a worker gets `error`."""
        self._stopped = self._stopped or error

    def check(self) -> None:
        if self._stopped:
            raise self._stopped

    def call(
        self,
        task: Callable[[Any], _Result],
        timeout: float,
        need: Need = "training",
        *,
        repeats: bool = True,
    ) -> _Result | Failure:
        """Run `task` on a worker and wait for it.

        A worker may be killed from outside, so the task starts afresh, and is blamed only for the
        second process that dies under it, or the third worker. Unless it `repeats`, one is enough.
        """
        attempts = crashes = 0
        while attempts < _MOST_ATTEMPTS and crashes < (_MOST_CRASHES if repeats else 1):
            with self._held(need) as worker, suppress(WorkerLostError):
                if attempts:
                    self._wake(worker)  # One that was gone already does not count.
                attempts += 1
                if (result := self._call_on(worker, task, timeout)) != CRASHED:
                    return result
                crashes += 1
        return CRASHED

    def start(self, count: int) -> None:
        """Have `count` workers ready, so that starting them comes out of no job's time."""

        def wake(worker: Worker) -> None:
            with suppress(WorkerLostError):
                self._wake(worker)

        first = self._suited("training")[:count]
        works = (Work(partial(wake, worker), lambda _: None) for worker in first)
        drive(partial(next, works, None), lambda: count, tick=lambda: None)

    def _wake(self, worker: Worker) -> None:
        self._call_on(worker, bool, 60)

    def _call_on(
        self, worker: Worker, task: Callable[[Any], _Result], timeout: float
    ) -> _Result | Failure:
        site, sharing, power = worker.site, self.sharing(worker.site), self.setup.power
        setup = replace(
            self.setup,
            device=site.device,
            memory_bytes=site.memory_bytes // sharing,
            most_threads=sharing,
            trains=site.trains,
        )
        watts = power.gpu_watts / sharing if site.card else power.core_watts
        started = time.monotonic()
        try:
            return worker.call(setup, task, timeout)
        except WorkerLostError:
            self.leave([worker])
            raise
        finally:
            with self._lock:
                self._busy_joules += watts * (time.monotonic() - started)

    @contextmanager
    def _held(self, need: Need) -> Iterator[Worker]:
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
            if self._suited(request.need):
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > self._wait_seconds:
                to = "train" if request.need == "training" else f"measure on {self.gauge.hardware}"
                raise UserError(
                    f"For {self._wait_seconds:g} s there has been no worker to {to}. "
                    "Start one; the same command then resumes."
                )

    def _suited(self, need: Need) -> list[Worker]:
        return [
            worker
            for worker in self._workers
            if worker.site.seat < self.sharing(worker.site)
            if (worker.site.trains if need == "training" else worker.site.kind == self.gauge.kind)
        ]

    def _assign(self) -> None:
        """A request for quiet closes the least busy card or machine to all who come after it."""
        running = self._running
        closed = {each.site.sensed for each, request in running.items() if request.need == "quiet"}
        for request in tuple(self._waiting):
            free = [each for each in self._suited(request.need) if not each.site.loads & closed]
            if request.need == "quiet" and free:
                busy = Counter(place for each in running for place in each.site.loads)
                calmest = min(free, key=lambda each: busy[each.site.sensed])
                closed.add(calmest.site.sensed)
                free = [] if busy[calmest.site.sensed] else [calmest]
            if worker := next((each for each in free if each not in running), None):
                self._waiting.remove(request)
                request.worker, running[worker] = worker, request
                request.served.set()
