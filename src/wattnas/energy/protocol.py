"""Reading a sensor: long windows, taken in turns, with the doubtful ones thrown away."""

import logging
import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

from wattnas.energy.reading import EnergyReading
from wattnas.energy.sensors import Sensor, joules_between
from wattnas.energy.timing import Workload, run_laps

logger = logging.getLogger(__name__)

WINDOWS = 4
WINDOW_SECONDS = 5.0
ATTEMPTS = 3
# A turn is a cool-down, a warm-up and a window; the first two each last this share of the window.
PAUSE = 0.1
TURN = 1 + 2 * PAUSE
FULL_SECONDS = WINDOWS * WINDOW_SECONDS * TURN
# Waiting for a GPU empties its queue, so it is done seldom.
LAP_SECONDS = 0.05


@dataclass(frozen=True)
class SensorWindow:
    joules: float
    seconds: float
    images: int


def read_sensor(
    sensor: Sensor, workloads: Sequence[Workload], seconds: float
) -> list[EnergyReading] | None:
    """A reading of every workload within `seconds`, or None if any lacks a trustworthy window."""
    deadline = time.perf_counter() + seconds
    # A little is held back, so that a late wake-up does not cost the last workload its turn.
    seconds_each = 0.98 * seconds / len(workloads) / TURN
    rounds = int(min(WINDOWS, seconds_each / sensor.shortest_window_seconds))
    if rounds < 1:
        logger.info("There is too little time to trust the sensor; energy is estimated.")
        return None
    window_seconds = min(WINDOW_SECONDS, seconds_each / rounds)
    kept = take_turns(sensor, workloads, rounds, window_seconds, deadline)
    if kept is None:
        return None
    return [summarise(sensor, *pair) for pair in zip(workloads, kept, strict=True)]


def take_turns(
    sensor: Sensor,
    workloads: Sequence[Workload],
    rounds: int,
    window_seconds: float,
    deadline: float = math.inf,
) -> list[list[SensorWindow]] | None:
    """The good windows of each workload, at most `rounds`; None if the first of any fails."""
    kept: list[list[SensorWindow]] = [[] for _ in workloads]
    for _ in range(rounds):
        for workload, windows in zip(workloads, kept, strict=True):
            if window := _take_turn(sensor, workload, window_seconds, deadline):
                windows.append(window)
            elif not windows:
                logger.warning("The %s sensor gave no reading; energy is estimated.", sensor.source)
                return None
    return kept


def _take_turn(
    sensor: Sensor, workload: Workload, seconds: float, deadline: float
) -> SensorWindow | None:
    for _ in range(ATTEMPTS):
        if time.perf_counter() + seconds * TURN > deadline:
            break
        time.sleep(seconds * PAUSE)
        run_laps(workload, seconds * PAUSE, LAP_SECONDS)

        before, start = sensor.read(), time.perf_counter()
        laps = run_laps(workload, seconds, LAP_SECONDS)
        after, end = sensor.read(), time.perf_counter()
        if joules := joules_between(before, after):
            return SensorWindow(joules, end - start, sum(lap.images for lap in laps))
        logger.info("The %s counter wrapped, was reset or stood still.", sensor.source)
    return None


def summarise(sensor: Sensor, workload: Workload, windows: list[SensorWindow]) -> EnergyReading:
    energies = [window.joules / window.images for window in windows]
    joules_per_image = statistics.median(energies)
    seconds_per_image = statistics.median(window.seconds / window.images for window in windows)
    return workload.reading(
        joules_per_image=joules_per_image,
        seconds_per_image=seconds_per_image,
        watts=joules_per_image / seconds_per_image,
        source=sensor.source,
        device=sensor.device,
        samples=energies,
    )
