"""Running a workload against the clock."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wattnas.energy.reading import EnergyReading

# Shorter than the scheduler's time slice, so that most laps escape being interrupted.
LAP_SECONDS = 0.001


@dataclass(frozen=True)
class Workload:
    """Inference that can be repeated: each `call` handles `batch_size` images already in memory.

    With one thread, `call` must do its work on the thread that calls it. `synchronise` waits
    for work that was only queued, as on a GPU. Where the cost depends on the image, only a whole
    `cycle` of calls is a fair sample.
    """

    call: Callable[[], object]
    batch_size: int
    runtime: str
    threads: int = 1
    synchronise: Callable[[], object] = lambda: None
    cycle: int = 1

    def reading(
        self,
        *,
        joules_per_image: float,
        seconds_per_image: float,
        watts: float,
        source: str,
        device: str,
        samples: Sequence[float],
    ) -> EnergyReading:
        """These figures with the conditions that they hold under, and the spread of `samples`."""
        spread = None
        if len(samples) > 1:
            low, median, high = statistics.quantiles(samples, n=4, method="inclusive")
            spread = (high - low) / median
        return EnergyReading(
            joules_per_image,
            seconds_per_image,
            watts,
            source,
            device,
            self.runtime,
            self.batch_size,
            self.threads,
            spread,
        )


@dataclass(frozen=True)
class Lap:
    """An unbroken series of calls, finished on the device."""

    images: int
    seconds: float
    cpu_seconds: float


def run_laps(workload: Workload, seconds: float, lap_seconds: float = LAP_SECONDS) -> list[Lap]:
    """Keep `workload` busy for `seconds`, or for one cycle if that takes longer."""
    deadline = time.perf_counter() + seconds
    laps, cycle = [], workload.cycle
    calls = cycle
    while calls:
        lap = _run_lap(workload, calls)
        laps.append(lap)
        seconds_per_call = max(lap.seconds / calls, 1e-8)
        affordable = int(max(deadline - time.perf_counter(), 0) / seconds_per_call)
        calls = cycle * min(math.ceil(lap_seconds / seconds_per_call / cycle), affordable // cycle)
    return laps


def _run_lap(workload: Workload, calls: int) -> Lap:
    # The thread's own clock leaves out whatever else this process is doing.
    cpu_clock = time.thread_time if workload.threads == 1 else time.process_time
    call = workload.call
    workload.synchronise()
    cpu_start, start = cpu_clock(), time.perf_counter()
    for _ in range(calls):
        call()
    workload.synchronise()
    seconds = time.perf_counter() - start
    return Lap(calls * workload.batch_size, seconds, cpu_clock() - cpu_start)
