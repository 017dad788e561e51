"""The running total of what a search itself spends."""

import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from wattnas.energy.reading import ESTIMATE, Spending
from wattnas.energy.sensors import Sensor, joules_between


class Tracker:
    """Energy and time since it was made. Read it every few seconds; it runs no thread.

    With no sensor, energy is estimated as `core_watts` for each CPU second of this process and
    its descendants, plus `gpu_watts` throughout, plus the joules spent `elsewhere`.
    """

    def __init__(
        self,
        sensor: Sensor | None,
        core_watts: float,
        gpu_watts: float,
        elsewhere: Callable[[], float] = float,
    ) -> None:
        self._elsewhere = elsewhere
        self._core_watts = core_watts
        self._gpu_watts = gpu_watts
        self._start = time.perf_counter()
        self._clock = _ProcessTreeClock()
        self._draw = _MeanDraw(sensor) if sensor else None

    def read(self) -> Spending:
        seconds = time.perf_counter() - self._start
        if self._draw and (watts := self._draw.watts()):
            return Spending(watts * seconds, seconds, self._draw.sensor.source)
        joules = self._clock.cpu_seconds() * self._core_watts + seconds * self._gpu_watts
        return Spending(joules + self._elsewhere(), seconds, ESTIMATE)


class _MeanDraw:
    """A sensor's mean draw over the intervals in which it counted, and so across wraps."""

    def __init__(self, sensor: Sensor) -> None:
        self.sensor = sensor
        self._counts, self._time = sensor.read(), time.perf_counter()
        self._joules = self._seconds = 0.0

    def watts(self) -> float | None:
        counts, now = self.sensor.read(), time.perf_counter()
        if joules := joules_between(self._counts, counts):
            self._joules += joules
            self._seconds += now - self._time
        if counts is not None and counts != self._counts:  # Or else wait for the next tick.
            self._counts, self._time = counts, now
        return self._joules / self._seconds if self._seconds else None


class _ProcessTreeClock:
    """CPU seconds of this process and its descendants, dead or alive.

    Two sums each miss something, so the larger is taken. What we saw each process use misses
    its last moments. What the system credits to parents misses orphans, and exists only on Linux.
    """

    def __init__(self) -> None:
        self._seen: dict[psutil.Process, float] = {}
        self._seen_at_start, self._credited_at_start = self._sums()
        self._seconds = 0.0

    def cpu_seconds(self) -> float:
        seen, credited = self._sums()
        self._seconds = max(
            self._seconds, seen - self._seen_at_start, credited - self._credited_at_start
        )
        return self._seconds

    def _sums(self) -> tuple[float, float]:
        credited = 0.0
        root = psutil.Process()
        # Parents come first, so a child that is reaped meanwhile is not counted twice.
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                times = process.cpu_times()
                self._seen[process] = times.user + times.system
                credited += self._seen[process] + times.children_user + times.children_system
        return sum(self._seen.values()), credited
