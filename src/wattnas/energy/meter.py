"""The energy of inference on one device: from its sensor, or else a labelled estimate."""

import logging
import math
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from wattnas.energy import protocol
from wattnas.energy.hardware import NoSensorError, find_nvidia_gpu, processor_name
from wattnas.energy.power import PowerModel
from wattnas.energy.reading import ESTIMATE, EnergyReading
from wattnas.energy.sensors import Sensor, find_sensor
from wattnas.energy.timing import Lap, Workload, run_laps
from wattnas.energy.tracker import Tracker
from wattnas.errors import UserError

__all__ = ["Meter", "PowerModel", "Workload"]

logger = logging.getLogger(__name__)

# What each finalist gets when there is no sensor, and in how many turns.
TIMING_SECONDS = 0.2
TIMING_ROUNDS = 10
# Long enough for a CPU clock that ticks every 16 ms, as that of Windows does.
CLOCK_WINDOW_SECONDS = 0.25


class Meter:
    """Measures on `device`: `cpu` or `cuda:N`. The sensor is looked for when first needed.

    `gpu_uuid`, as `torch.cuda.get_device_properties` gives it, says which GPU `cuda:N` is.
    `gpu_name` names a GPU that NVML does not know.
    """

    def __init__(
        self,
        device: str = "cpu",
        power: PowerModel = PowerModel(),  # noqa: B008 (it is frozen)
        *,
        gpu_uuid: str | None = None,
        gpu_name: str | None = None,
    ) -> None:
        if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
            raise UserError(f"Energy cannot be measured on {device!r}. Choose cpu or cuda:N.")
        self.device = device
        self.power = power
        self._cuda_index = None if device == "cpu" else int(device.partition(":")[2] or 0)
        self._gpu_uuid, self._gpu_name = gpu_uuid, gpu_name

    @property
    def source(self) -> str:
        """The source of `measure`'s readings, given enough time: a sensor's name or `estimate`."""
        return self._sensor.source if self._sensor else ESTIMATE

    @property
    def advice(self) -> str | None:
        """What the estimate assumes, why there is no sensor and how to get one; None with one."""
        if isinstance(self._found, Sensor):
            return None
        unit = "core" if self._cuda_index is None else "GPU"
        return (
            f"Energy is estimated from time, at {self._busy_watts:g} W a busy {unit}. {self._found}"
        )

    @cached_property
    def hardware(self) -> str:
        """The device as its maker names it, where that can be found out."""
        if self._cuda_index is None:
            return processor_name()
        try:
            return find_nvidia_gpu(self._cuda_index, self._gpu_uuid).name
        except NoSensorError:
            return self._gpu_name or self.device

    def estimate(self, workload: Workload, seconds: float = 0.03) -> EnergyReading:
        """Time `workload` for about `seconds` after one call to warm up. Other cores may be busy.

        A network slower than `seconds` is called twice in all.
        """
        workload.call()
        return self._estimate_from(workload, run_laps(workload, seconds))

    def measure(
        self, workloads: Sequence[Workload], seconds: float | None = None
    ) -> list[EnergyReading]:
        """Measure `workloads` in turns, all from one source. Keep the device quiet meanwhile.

        `seconds` caps the whole call, but for the few calls that even a very slow network needs.
        Where the sensor fails, or has too little time to be trusted, all readings are estimates.
        """
        if not workloads:
            return []
        deadline = time.perf_counter() + (math.inf if seconds is None else seconds)
        for workload in workloads:
            workload.call()
        timing_seconds = TIMING_SECONDS * len(workloads)
        if self._sensor:
            # Enough is held back to fall back on the estimate.
            available = deadline - time.perf_counter() - timing_seconds
            if readings := protocol.read_sensor(self._sensor, workloads, available):
                return readings
        return self._time_in_turns(workloads, min(deadline, time.perf_counter() + timing_seconds))

    def measure_draw(
        self, workload: Workload, windows: int, window_seconds: float | None = None
    ) -> tuple[EnergyReading, int]:
        """A reading of any code, and how many of its `windows` were good.

        An estimate too is then the mean draw: whole windows count, and all of this process's
        threads, since arbitrary code may wait, vary from call to call, or hand its work on.
        """
        busy_seconds = time.process_time if self._cuda_index is None else time.perf_counter
        counters = (lambda: busy_seconds() * self._busy_watts,)
        clock = Sensor(ESTIMATE, self.hardware, counters, shortest_window_seconds=0.0)
        sources = [(clock, window_seconds or CLOCK_WINDOW_SECONDS)]
        if sensor := self._sensor:
            seconds = window_seconds or protocol.WINDOW_SECONDS
            if seconds >= (shortest := sensor.shortest_window_seconds):
                sources.insert(0, (sensor, seconds))
            else:
                logger.warning("The sensor needs windows of %g s; energy is estimated.", shortest)
        for source, seconds in sources:
            if kept := protocol.take_turns(source, [workload], windows, seconds):
                return protocol.summarise(source, workload, kept[0]), len(kept[0])
        raise UserError("The code used too little CPU time to be seen. Give longer windows.")

    def track(self) -> Tracker:
        """Start counting what this process and its workers spend."""
        return track([self])

    @cached_property
    def _found(self) -> Sensor | str:
        try:
            return find_sensor(self._cuda_index, self._gpu_uuid)
        except NoSensorError as reason:
            return str(reason)

    @property
    def _sensor(self) -> Sensor | None:
        return self._found if isinstance(self._found, Sensor) else None

    @property
    def _busy_watts(self) -> float:
        return self.power.core_watts if self._cuda_index is None else self.power.gpu_watts

    def _time_in_turns(self, workloads: Sequence[Workload], deadline: float) -> list[EnergyReading]:
        turn_seconds = (deadline - time.perf_counter()) / TIMING_ROUNDS / len(workloads)
        kept: list[list[Lap]] = [[] for _ in workloads]
        for _ in range(TIMING_ROUNDS):
            for workload, laps in zip(workloads, kept, strict=True):
                left = deadline - time.perf_counter()
                if not laps or laps[-1].seconds <= left:
                    laps += run_laps(workload, min(turn_seconds, left))
        return [self._estimate_from(*pair) for pair in zip(workloads, kept, strict=True)]

    def _estimate_from(self, workload: Workload, laps: list[Lap]) -> EnergyReading:
        latencies = [lap.seconds / lap.images for lap in laps]
        busy = [lap.cpu_seconds / lap.images for lap in laps]
        if self._cuda_index is not None:
            busy = latencies
        elif not all(busy):  # On Windows and in some sandboxes, CPU time ticks slower than a lap.
            busy = [latency * workload.threads for latency in latencies]
        joules_per_image = _undisturbed(busy) * self._busy_watts
        return workload.reading(
            joules_per_image=joules_per_image,
            seconds_per_image=_undisturbed(latencies),
            watts=self.power.serving_watts(joules_per_image),
            source=ESTIMATE,
            device=self.hardware,
            samples=busy,
        )


def seconds_needed(source: str, count: int) -> float:
    """How long `measure` takes over `count` workloads with no cap, on a meter of that `source`."""
    return count * (TIMING_SECONDS if source == ESTIMATE else protocol.FULL_SECONDS)


def track(meters: Sequence[Meter]) -> Tracker:
    """Start counting on several devices together: with their sensors, if each has one."""
    power, sensors = meters[0].power, [each._sensor for each in meters if each._sensor]
    counters = tuple(counter for sensor in sensors for counter in sensor.counters)
    joint = replace(sensors[0], counters=counters) if len(sensors) == len(meters) else None
    gpus = sum(each.device != "cpu" for each in meters)
    return Tracker(joint, power.core_watts, gpus * power.gpu_watts)


def _undisturbed(times: list[float]) -> float:
    """Return the lowest decile, since cold caches and other processes only make a lap slower."""
    return sorted(times)[len(times) // 10]
