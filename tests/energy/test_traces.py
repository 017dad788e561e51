"""Counters recorded on real GPUs by `make gpu`, replayed under the measuring protocol."""

import json
from bisect import bisect
from pathlib import Path

import pynvml
import pytest

from wattnas.energy.meter import Meter
from wattnas.energy.sensors import find_sensor

TRACES = sorted(Path(__file__).with_name("traces").glob("*.json"))


@pytest.mark.parametrize("path", [None, *TRACES], ids=lambda p: p.stem if p else "simulated")
def test_a_window_reads_the_mean_draw_of_a_trace(path, clock, add_gpu, record, monkeypatch):
    add_gpu(300)
    workload = clock.workload(0.003)
    trace = json.loads(path.read_text()) if path else record(find_sensor(0), workload, clock)
    seconds, joules, start = trace["seconds"], trace["joules"], clock.now

    def millijoules(_):
        return round(1e3 * joules[bisect(seconds, seconds[0] + clock.now - start) - 1])

    monkeypatch.setattr(pynvml, "nvmlDeviceGetTotalEnergyConsumption", millijoules)
    [reading] = Meter("cuda:0").measure([workload], seconds=5)
    assert reading.source == "nvml"
    assert reading.watts == pytest.approx(joules[-1] / (seconds[-1] - seconds[0]), rel=0.05)
