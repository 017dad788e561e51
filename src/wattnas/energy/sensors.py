"""Finding the energy counters of one device.

Only zeus's device layer is used. Its monitor adds up every GPU, takes `psys` for a second
processor, reports zero where it has no reading, and takes seconds to import.
"""

import platform
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from wattnas.energy.hardware import NoSensorError, find_nvidia_gpu, processor_name

# The second is where zeus's instructions mount the first inside a container.
RAPL_FOLDERS = (
    Path("/sys/class/powercap/intel-rapl"),
    Path("/zeus_sys/class/powercap/intel-rapl"),
)
ROCM_DRIVER = Path("/dev/kfd")

# A GPU's counter ticks about every 100 ms, which is up to 5% of such a window.
GPU_WINDOW_SECONDS = 2.0
PROCESSOR_WINDOW_SECONDS = 0.5

Counts = tuple[float, ...]


@dataclass(frozen=True)
class Sensor:
    """The cumulative energy counters, in joules, that together cover one device."""

    source: str
    device: str
    counters: tuple[Callable[[], float], ...]
    shortest_window_seconds: float

    def read(self) -> Counts | None:
        """Every counter's present value, or None if the driver fails to answer."""
        from zeus.exception import ZeusBaseError

        try:
            return tuple(counter() for counter in self.counters)
        except (OSError, ZeusBaseError):
            return None


def joules_between(before: Counts | None, after: Counts | None) -> float | None:
    """The energy used between two readings; None if a counter wrapped, was reset or stood still."""
    if before is None or after is None:
        return None
    steps = [new - old for old, new in zip(before, after, strict=True)]
    return sum(steps) if min(steps) >= 0 and any(steps) else None


def find_sensor(cuda_index: int | None, gpu_uuid: str | None = None) -> Sensor:
    """A sensor that was seen to count, for a GPU or else for the CPU. Raises `NoSensorError`."""
    if cuda_index is None:
        on_apple_silicon = (sys.platform, platform.machine()) == ("darwin", "arm64")
        sensor = _apple() if on_apple_silicon else _rapl()
    elif ROCM_DRIVER.exists():
        from zeus.device.gpu.nvidia import nvml_is_available

        sensor = _nvidia(cuda_index, gpu_uuid) if nvml_is_available() else _amd(cuda_index)
    else:
        sensor = _nvidia(cuda_index, gpu_uuid)

    start = sensor.read()
    for _ in range(50):
        time.sleep(0.01)
        if joules_between(start, sensor.read()):
            return sensor
    raise NoSensorError(
        f"The {sensor.source} energy counter stands still, as it does in most virtual machines. "
        "Run on the hardware itself to measure."
    )


def _rapl() -> Sensor:
    folder = next(filter(Path.is_dir, RAPL_FOLDERS), None)
    absent = NoSensorError(
        "This machine shows no CPU energy counter; virtual machines rarely do. "
        "To measure, use Linux on an Intel or AMD processor, Apple silicon, or a GPU."
    )
    if folder is None:
        raise absent

    from zeus.device.cpu.common import ZeusCPUNoPermissionError
    from zeus.device.cpu.rapl import RAPLFile, ZeusRAPLFileInitError

    paths = [*folder.glob("intel-rapl:*"), *folder.glob("intel-rapl:*/intel-rapl:*")]
    try:
        zones = [RAPLFile(str(path)) for path in paths]
    except ZeusCPUNoPermissionError:
        raise NoSensorError(
            "Only root may read the CPU's energy counters. To measure, run: "
            f"sudo find {folder}/ -name energy_uj -exec chmod a+r {{}} +"
        ) from None
    except (ZeusRAPLFileInitError, OSError):
        raise absent from None

    # Other zones repeat these: `core` is part of a package, and `psys` contains them all.
    counted = [zone for zone in zones if zone.name.startswith(("package-", "dram"))]
    if not counted:
        raise absent
    counters = tuple(partial(_read_zone, Path(zone.energy_uj_path)) for zone in counted)
    return Sensor("rapl", processor_name(), counters, PROCESSOR_WINDOW_SECONDS)


def _read_zone(microjoules: Path) -> float:
    # `RAPLFile.read` spawns a process to watch for wraps. That fails inside a daemon, runs an
    # unguarded user's script a second time, and still misses a wrap at the end of a window.
    return float(microjoules.read_text()) / 1e6


def _apple() -> Sensor:
    if not find_spec("zeus_apple_silicon"):
        raise NoSensorError("To measure on Apple silicon, run: pip install 'zeus[apple]'")

    from zeus.device.soc.apple import AppleSilicon, ZeusAppleInitError

    try:
        chip = AppleSilicon()
    except ZeusAppleInitError as error:
        raise NoSensorError(f"The chip's energy counters do not open: {error}") from None

    def joules() -> float:
        used = chip.get_total_energy_consumption()
        return ((used.cpu_total_mj or 0) + (used.dram_mj or 0)) / 1e3

    return Sensor("apple", processor_name(), (joules,), PROCESSOR_WINDOW_SECONDS)


def _nvidia(cuda_index: int, uuid: str | None) -> Sensor:
    gpu = find_nvidia_gpu(cuda_index, uuid)

    from zeus.device.gpu.nvidia import NVIDIAGPU
    from zeus.exception import ZeusBaseError

    try:
        millijoules = NVIDIAGPU(gpu.nvml_index).get_total_energy_consumption
        millijoules()
    except ZeusBaseError as error:
        raise NoSensorError(
            f"The {gpu.name} gives no energy count ({error}). "
            "To measure, use a GPU of the Volta generation or newer."
        ) from None
    return Sensor("nvml", gpu.name, (lambda: millijoules() / 1e3,), GPU_WINDOW_SECONDS)


def _amd(cuda_index: int) -> Sensor:
    from zeus.device import get_gpus
    from zeus.exception import ZeusBaseError

    try:
        gpu = get_gpus().gpus[cuda_index]
        name, counts = gpu.get_name(), gpu.supports_get_total_energy_consumption()
    except (ZeusBaseError, IndexError, ValueError) as error:
        raise NoSensorError(
            f"AMD SMI does not answer ({error}). Check that amd-smi runs."
        ) from None
    if not counts:
        raise NoSensorError(f"The {name} has no reliable energy counter. Measure on another GPU.")
    millijoules = gpu.get_total_energy_consumption
    return Sensor("amdsmi", name, (lambda: millijoules() / 1e3,), GPU_WINDOW_SECONDS)
