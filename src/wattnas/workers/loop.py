"""The one loop: keep every worker busy, and record each result as it comes."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Work(Generic[_Result]):
    """`do` waits for a worker on a thread of its own; `record` runs on the loop's thread."""

    do: Callable[[], _Result]
    record: Callable[[_Result], None]


def drive(
    next_work: Callable[[], Work[Any] | None],
    capacity: Callable[[], int],
    tick: Callable[[], object],
) -> None:
    """Run until nothing is running and `next_work` has no more.

    At least every second it calls `tick`, and asks `capacity` how many may run at once.
    """
    running: dict[Future[Any], Work[Any]] = {}
    threads = ThreadPoolExecutor(sys.maxsize)  # It starts a thread only when none is idle.
    try:
        while True:
            while len(running) < capacity() and (work := next_work()):
                running[threads.submit(work.do)] = work
            if not running:
                return
            for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                running.pop(future).record(future.result())
            tick()
    finally:
        threads.shutdown(wait=False)  # After an interrupt, the threads end with their workers.


def do_all(
    tasks: Sequence[Callable[[], _Result]], at_once: int, tick: Callable[[], object] = bool
) -> list[_Result]:
    """Do `tasks`, at most `at_once` at a time, and return their results in order."""
    results: dict[int, _Result] = {}
    works = (Work(task, partial(results.__setitem__, at)) for at, task in enumerate(tasks))
    drive(partial(next, works, None), lambda: at_once, tick)
    return [results[at] for at in range(len(tasks))]
