import builtins
import multiprocessing
import subprocess
import sys

import pynvml
import pytest

from wattnas.energy.meter import Meter


def watts(meter, clock):
    (reading,) = meter.measure([clock.workload(0.05)])
    assert reading.source != "estimate"
    return reading.watts


def test_100_watts_for_2_seconds_are_200_joules_on_every_sensor(rig, clock):
    (reading,) = rig.meter.measure([clock.workload(2.0)])

    assert reading.joules_per_image == pytest.approx(200, rel=0.01)
    assert reading.watts == pytest.approx(100, rel=0.01)
    assert reading.source == rig.meter.source == rig.source
    assert rig.meter.advice is None


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_no_sensor_gives_advice_and_an_estimate_instead_of_zero(clock, device):
    meter = Meter(device)
    (reading,) = meter.measure([clock.workload(0.001)])

    assert reading.source == meter.source == "estimate"
    assert reading.joules_per_image > 0
    assert "estimated" in meter.advice


def test_a_run_on_the_cpu_does_not_read_a_gpu(clock, add_gpu, add_zone):
    add_gpu(300)
    assert Meter("cpu").source == "estimate"
    add_zone("0", "package-0", 40)
    assert watts(Meter("cpu"), clock) == pytest.approx(40)


def test_a_counter_that_never_moves_is_no_sensor(rig):
    rig.counter.watts = 0
    assert rig.meter.source == "estimate"
    assert "stands still" in rig.meter.advice


def test_only_packages_and_memory_are_summed(clock, add_zone):
    add_zone("0", "package-0", 40)
    add_zone("0:0", "core", 30)
    add_zone("0:1", "dram", 5)
    add_zone("1", "psys", 200)
    add_zone("2", "package-1", 20)
    assert watts(Meter(), clock) == pytest.approx(65)


def test_root_only_counters_give_advice_and_then_the_estimate(rapl, clock, monkeypatch):
    def open_as_a_user(path, *arguments):
        if path.endswith("/energy_uj"):
            raise PermissionError(path)
        return builtins.open(path, *arguments)  # noqa: PTH123

    monkeypatch.setattr("zeus.device.cpu.rapl.open", open_as_a_user, raising=False)

    assert "chmod a+r" in rapl.meter.advice
    assert rapl.meter.measure([clock.workload(0.01)])[0].source == "estimate"


def test_rapl_is_read_inside_a_daemon_process(rapl, clock, monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert watts(rapl.meter, clock) == pytest.approx(100)


@pytest.fixture
def eight_gpus(add_gpu):
    for index in range(8):
        add_gpu(100 + 20 * index, uuid=f"GPU-{index}{index}ab-cdef", name=f"GPU {index}")


@pytest.mark.parametrize(
    ("device", "uuid", "environment"),
    [
        ("cuda:0", "55ab-cdef", {}),
        ("cuda:0", "55ab-cdef", {"CUDA_VISIBLE_DEVICES": "2"}),
        ("cuda:1", None, {"CUDA_VISIBLE_DEVICES": "GPU-22ab-cdef,GPU-55ab-cdef"}),
        ("cuda", None, {"CUDA_VISIBLE_DEVICES": "GPU-55"}),
        ("cuda:5", None, {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}),
        ("cuda:1", None, {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": "7,5"}),
    ],
)
def test_only_the_models_gpu_counts(eight_gpus, clock, monkeypatch, device, uuid, environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    meter = Meter(device, gpu_uuid=uuid)

    assert watts(meter, clock) == pytest.approx(200, rel=0.03)
    assert meter.estimate(clock.workload(0.01)).device == "GPU 5"


@pytest.mark.parametrize("uuid", [None, "9999"])
def test_a_gpu_in_doubt_is_not_guessed(eight_gpus, uuid):
    assert "CUDA_VISIBLE_DEVICES" in Meter("cuda:0", gpu_uuid=uuid).advice


def test_a_mig_slice_named_in_the_environment_is_explained(nvml, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-1234")
    assert "MIG slice" in nvml.meter.advice


def test_a_gpu_cut_into_mig_slices_is_not_read_whole(nvml):
    nvml.counter.mig = True
    assert "MIG slice" in nvml.meter.advice


def test_a_gpu_without_the_counter_says_so_beforehand_and_is_estimated(nvml, clock):
    nvml.counter.error = pynvml.NVML_ERROR_NOT_SUPPORTED

    assert "Volta" in nvml.meter.advice
    (reading,) = nvml.meter.measure([clock.workload(0.01)])
    assert (reading.source, reading.device) == ("estimate", "Fake H100")


def test_a_machine_without_a_sensor_stays_quiet_and_never_imports_zeus():
    script = """
import sys
from wattnas.energy import sensors
from wattnas.energy.meter import Meter, Workload
sensors.RAPL_FOLDERS = ()
work = Workload(lambda: None, 1, "python")
Meter("cuda:0").estimate(work, 0.001)
Meter().measure([work], 0.001)
Meter().track().read()
print(*{"zeus", "torch"} & set(sys.modules), end="")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("", "")
