"""The checks that no fake can stand in for. They need a GPU that nothing else is using."""

import json
import re
import statistics
import time

import pynvml
import pytest

from wattnas.energy.hardware import find_nvidia_gpu
from wattnas.energy.meter import Meter, Workload
from wattnas.energy.sensors import find_sensor, joules_between

pytestmark = pytest.mark.gpu


@pytest.fixture
def uuid():
    import torch

    return str(torch.cuda.get_device_properties(0).uuid)


def convolutions(count):
    import torch

    layers = [torch.nn.Conv2d(64, 64, 3, padding=1) for _ in range(count)]
    network = torch.nn.Sequential(*layers).cuda().requires_grad_(False)
    images = torch.rand(256, 64, 32, 32, device="cuda")
    return Workload(lambda: network(images), 256, "torch", synchronise=torch.cuda.synchronize)


def test_the_counter_ticks_often_and_agrees_with_polled_power(uuid):
    sensor = find_sensor(0, uuid)
    handle = pynvml.nvmlDeviceGetHandleByIndex(find_nvidia_gpu(0, uuid).nvml_index)
    workload = convolutions(4)

    def poll(seconds):
        end = time.perf_counter() + seconds
        while (now := time.perf_counter()) < end:
            yield now, sensor.read(), pynvml.nvmlDeviceGetPowerUsage(handle) / 1e3
            workload.call()
            workload.synchronise()

    list(poll(2))  # Polled power is an average over the last second.
    times, counts, watts = zip(*poll(5), strict=True)
    seconds = times[-1] - times[0]

    assert seconds / len(set(counts)) < 0.15
    counted_watts = joules_between(counts[0], counts[-1]) / seconds
    assert counted_watts == pytest.approx(statistics.mean(watts), rel=0.1)


def test_the_counter_is_recorded_for_machines_without_a_gpu(uuid, record, request):
    trace = record(find_sensor(0, uuid), convolutions(4), time)
    assert trace["joules"][-1] > 0
    (folder := request.path.with_name("traces")).mkdir(exist_ok=True)
    name = re.sub(r"\W+", "-", trace["device"]).lower()
    (folder / f"{name}.json").write_text(json.dumps(trace))


def test_readings_repeat_and_a_costlier_network_reads_higher(uuid):
    workloads = [convolutions(4)] * 10 + [convolutions(16)]
    *repeats, costlier = Meter("cuda:0", gpu_uuid=uuid).measure(workloads, seconds=72)
    joules = [reading.joules_per_image for reading in repeats]

    assert costlier.source == "nvml"
    assert statistics.stdev(joules) / statistics.mean(joules) < 0.03
    assert costlier.joules_per_image > 2 * max(joules)
