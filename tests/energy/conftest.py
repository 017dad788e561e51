"""A simulated machine: a clock, and fake drivers underneath the real zeus."""

from dataclasses import dataclass
from types import SimpleNamespace

import pynvml
import pytest

from wattnas.energy import meter, protocol, sensors, timing, tracker
from wattnas.energy.meter import Meter, Workload


class Clock:
    """Stands in for the `time` module. Time passes only in sleeps and in its own workloads."""

    def __init__(self):
        self.now = 0.0
        self.cpu = 0.0
        self.watchers = []

    def perf_counter(self):
        return self.now

    def thread_time(self):
        return self.cpu

    process_time = thread_time

    def sleep(self, seconds):
        self.now += seconds
        for watcher in self.watchers:
            watcher(seconds)

    def work(self, seconds, cores=1):
        self.cpu += seconds * cores
        self.sleep(seconds)

    def workload(self, seconds, batch_size=1):
        return Workload(lambda: self.work(seconds), batch_size, "fake")


@dataclass
class Counter:
    """Energy used at a steady draw, which a test may change."""

    watts: float
    joules: float = 0.0

    def advance(self, seconds):
        self.joules += self.watts * seconds


@dataclass
class Gpu(Counter):
    uuid: str = "GPU-aaaa-0000"
    name: str = "Fake H100"
    mig: bool = False
    error: int | None = None


@dataclass
class Rig:
    meter: Meter
    counter: Counter
    source: str


@pytest.fixture
def clock(monkeypatch, tmp_path):
    """A machine that has no sensor until a test adds one."""
    clock = Clock()
    for module in (meter, protocol, sensors, timing, tracker):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(sensors, "RAPL_FOLDERS", (tmp_path / "intel-rapl",))
    monkeypatch.setattr(sensors, "ROCM_DRIVER", tmp_path / "kfd")
    monkeypatch.setattr(sensors, "platform", SimpleNamespace(machine=lambda: "x86_64"))
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: fail(pynvml.NVML_ERROR_DRIVER_NOT_LOADED))
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        monkeypatch.delenv(name, raising=False)
    return clock


def fail(code):
    raise pynvml.NVMLError(code)


@pytest.fixture
def add_zone(clock, tmp_path):
    """Add a RAPL zone, such as `0` or `0:1`, to a tree laid out as the kernel's is."""

    def add(number, name, watts, range_joules=262_144):
        folder = tmp_path / "intel-rapl" / f"intel-rapl:{number.split(':')[0]}"
        if ":" in number:
            folder /= f"intel-rapl:{number}"
        folder.mkdir(parents=True)
        (folder / "name").write_text(f"{name}\n")
        (folder / "max_energy_range_uj").write_text(f"{range_joules * 10**6}\n")
        zone = Counter(watts)
        file = (folder / "energy_uj").open("wb", buffering=0)
        files.append(file)

        def advance(seconds):
            zone.advance(seconds)
            file.seek(0)
            file.write(b"%020d\n" % (zone.joules % range_joules * 1e6))

        advance(0)
        clock.watchers.append(advance)
        return zone

    files = []
    yield add
    for file in files:
        file.close()


@pytest.fixture
def add_gpu(clock, monkeypatch):
    """Add an NVIDIA GPU whose counter ticks every 100 ms."""
    gpus = []

    def millijoules(gpu):
        if gpu.error:
            fail(gpu.error)
        return round((gpu.joules - gpu.watts * (clock.now % 0.1)) * 1e3)

    driver = {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetCount": lambda: len(gpus),
        "nvmlDeviceGetHandleByIndex": lambda index: gpus[index],
        "nvmlDeviceGetUUID": lambda gpu: gpu.uuid,
        "nvmlDeviceGetName": lambda gpu: gpu.name,
        "nvmlDeviceGetMigMode": lambda gpu: [int(gpu.mig)] * 2,
        "nvmlDeviceGetC2cModeInfoV": lambda gpu: fail(pynvml.NVML_ERROR_NOT_SUPPORTED),
        "nvmlDeviceGetTotalEnergyConsumption": millijoules,
    }
    for name, function in driver.items():
        monkeypatch.setattr(pynvml, name, function)

    def add(watts, **options):
        gpus.append(Gpu(watts, **options))
        clock.watchers.append(gpus[-1].advance)
        return gpus[-1]

    return add


@pytest.fixture
def counter(clock):
    counter = Counter(100)
    clock.watchers.append(counter.advance)
    return counter


@pytest.fixture
def rapl(add_zone):
    return Rig(Meter(), add_zone("0", "package-0", 100), "rapl")


@pytest.fixture
def nvml(add_gpu):
    return Rig(Meter("cuda:0"), add_gpu(100), "nvml")


@pytest.fixture
def apple(counter, monkeypatch):
    from zeus.device.soc import apple

    def metrics():
        shares = {"cpu_total_mj": 900, "dram_mj": 100, "gpu_mj": 5000}
        used = {name: round(counter.joules * share) for name, share in shares.items()}
        return apple.AppleSiliconMeasurement(**used)

    library = SimpleNamespace(
        AppleEnergyMonitor=lambda: SimpleNamespace(get_cumulative_energy=metrics)
    )
    monkeypatch.setattr(apple, "zeus_apple_silicon", library)
    monkeypatch.setattr(sensors, "find_spec", lambda name: True)
    monkeypatch.setattr(sensors, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(sensors, "platform", SimpleNamespace(machine=lambda: "arm64"))
    return Rig(Meter(), counter, "apple")


@pytest.fixture
def amdsmi(counter, monkeypatch):
    gpu = SimpleNamespace(
        get_name=lambda: "Fake MI300",
        supports_get_total_energy_consumption=lambda: True,
        get_total_energy_consumption=lambda: round(counter.joules * 1e3),
    )
    sensors.ROCM_DRIVER.touch()
    monkeypatch.setattr("zeus.device.gpu._gpus", SimpleNamespace(gpus=[gpu]))
    return Rig(Meter("cuda:0"), counter, "amdsmi")


@pytest.fixture
def record():
    """Each step of a sensor's counter over 6 s of a workload, after 2 s to warm up."""

    def trace(sensor, workload, clock):
        start, first_seen = clock.perf_counter() + 2, {}
        while (now := clock.perf_counter() - start) < 6:
            if now >= 0:
                first_seen.setdefault(sum(sensor.read()), round(now, 4))
            workload.call()
            workload.synchronise()
        joules = [round(each - min(first_seen), 3) for each in first_seen]
        return {"device": sensor.device, "seconds": [*first_seen.values()], "joules": joules}

    return trace


@pytest.fixture(params=["rapl", "nvml", "apple", "amdsmi"])
def rig(request):
    """Each kind of sensor in turn, drawing 100 W."""
    return request.getfixturevalue(request.param)
