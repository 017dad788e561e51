"""The one loop: keep every slot busy, and record each result as it comes."""

import sys
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Work(Generic[_Result]):
    """`do` waits for a worker on a thread of its own; `record` runs on the loop's thread."""

    do: Callable[[], _Result]
    record: Callable[[_Result], None]


def drive(
    next_work: Callable[[], Work[Any] | None], slots: Callable[[], int], tick: Callable[[], None]
) -> None:
    """Run until nothing is running and `next_work` has no more.

    At least every second, `tick` comes and `slots` is asked anew.
    """
    running: dict[Future[Any], Work[Any]] = {}
    threads = ThreadPoolExecutor(sys.maxsize)  # It starts a thread only when none is idle.
    try:
        while True:
            while len(running) < slots() and (work := next_work()):
                running[threads.submit(work.do)] = work
            if not running:
                return
            for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                running.pop(future).record(future.result())
            tick()
    finally:
        threads.shutdown(wait=False)  # after an interrupt, the threads end with their workers
