"""A machine with three simulated GPUs, which CUDA numbers the other way round from NVML."""

from types import SimpleNamespace

import pynvml
import pytest
import torch

from wattnas.energy.meter import PowerModel, track
from wattnas.errors import UserError
from wattnas.workers.slots import choose_measuring_slot, find_devices, slots_on


@pytest.fixture
def gpus(add_gpu, monkeypatch):
    gpus = [add_gpu(watts, uuid=f"GPU-{watts}") for watts in (100, 200, 400)][::-1]

    def properties(device):
        gpu = gpus[torch.device(device).index]
        return SimpleNamespace(name=gpu.name, uuid=gpu.uuid[4:], total_memory=2**33)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
    monkeypatch.setattr(torch.cuda, "get_device_properties", properties)
    return gpus


def meters(name):
    return [device.meter for device in find_devices(name, PowerModel())]


def test_auto_takes_every_gpu_and_each_reads_its_own_counter(gpus, clock):
    readings = [meter.measure([clock.workload(0.01)], seconds=6)[0] for meter in meters("auto")]
    assert [each.watts for each in readings] == pytest.approx([400, 200, 100], rel=0.05)
    assert [meter.device for meter in meters("cuda:1") + meters("cpu")] == ["cuda:1", "cpu"]
    with pytest.raises(UserError, match="sees 3 CUDA devices"):
        meters("cuda:3")


@pytest.mark.parametrize(("name", "watts"), [("auto", 700), ("cuda:2", 100)])
def test_a_search_is_charged_for_the_gpus_that_it_uses(gpus, clock, name, watts):
    tracker = track(meters(name))
    clock.sleep(100)
    assert tracker.read().joules == pytest.approx(100 * watts, rel=0.01)


def test_equal_gpus_are_one_kind_even_without_nvml(gpus, monkeypatch):
    def absent():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_DRIVER_NOT_LOADED)

    monkeypatch.setattr(pynvml, "nvmlInit", absent)
    slots = slots_on(find_devices("auto", PowerModel()), workers=4, cores=16)
    assert [(slot.device[-1], slot.count) for slot in slots] == [
        *zip("0012", (2, 2, 1, 1), strict=True)
    ]
    assert choose_measuring_slot(slots, None).kind == ("Fake H100", "estimate", True)
