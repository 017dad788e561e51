import subprocess
import sys

import pytest

from wattnas.energy.meter import Meter, PowerModel

WORKER = """
import time
while time.process_time() < 0.3: pass
print(flush=True)
input()
"""


def test_a_sensor_counts_from_the_start_of_tracking(rig, clock):
    clock.sleep(50)
    tracker = rig.meter.track()
    for _ in range(200):
        clock.sleep(0.03)  # Faster than a GPU's counter ticks.
        spent = tracker.read()

    assert (spent.joules, spent.seconds) == (pytest.approx(600, rel=0.02), pytest.approx(6))
    assert spent.source == rig.source


def test_the_total_survives_counter_wraps(clock, add_zone):
    add_zone("0", "package-0", 100, range_joules=1000)
    tracker = Meter().track()
    for seconds in range(2, 62, 2):
        clock.sleep(2)
        assert tracker.read().joules == pytest.approx(100 * seconds)


def test_a_gpu_without_a_sensor_is_charged_throughout(clock):
    tracker = Meter("cuda:0", PowerModel(gpu_watts=200)).track()
    clock.sleep(60)
    spent = tracker.read()
    assert (spent.joules, spent.source) == (pytest.approx(12_000, rel=0.01), "estimate")


@pytest.mark.parametrize("seen_alive", [True, False])
def test_the_estimate_includes_workers_that_were_killed(clock, seen_alive):
    tracker = Meter(power=PowerModel(core_watts=100)).track()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WORKER], **pipes) as worker:
        worker.stdout.readline()
        if seen_alive:
            assert tracker.read().joules > 25
        worker.kill()

    spent = tracker.read()
    assert 25 < spent.joules < 55, "0.3 CPU seconds, counted once"
    assert spent.source == "estimate"
