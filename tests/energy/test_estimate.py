import itertools
import math

import pytest

from wattnas.energy.meter import Meter, PowerModel, Workload
from wattnas.errors import UserError


def test_the_estimate_is_cpu_time_at_the_stated_wattage(clock):
    power = PowerModel(core_watts=4, idle_watts=2, images_per_second=1000)
    workload = Workload(lambda: clock.work(0.001, cores=2), 10, "fake", threads=2)
    reading = Meter(power=power).estimate(workload)

    assert reading.seconds_per_image == pytest.approx(0.0001)
    assert reading.joules_per_image == pytest.approx(0.0002 * 4)
    assert reading.watts == pytest.approx(2 + 0.0008 * 1000)
    assert (reading.source, reading.batch_size, reading.threads) == ("estimate", 10, 2)


def test_on_a_gpu_the_estimate_is_elapsed_time_at_the_gpus_wattage(nvml, clock):
    meter = Meter("cuda:0", PowerModel(gpu_watts=300))
    reading = meter.estimate(Workload(lambda: clock.work(0.001, cores=0.1), 1, "fake"))
    assert (reading.source, reading.joules_per_image) == ("estimate", pytest.approx(0.3))


def test_the_reference_network_draws_100_watts_by_default(clock):
    assert Meter().estimate(clock.workload(477e-6)).watts == pytest.approx(100, abs=0.5)


def test_a_cold_start_and_interruptions_do_not_move_the_estimate(clock):
    calls = itertools.count()

    def call():
        number = next(calls)
        clock.work(0.1 if number == 0 else 0.0003 if number < 10 else 0.0001)
        if number % 40 == 39:
            clock.sleep(0.004)

    reading = Meter().estimate(Workload(call, 1, "fake"))
    assert reading.seconds_per_image == pytest.approx(0.0001)
    assert reading.joules_per_image == pytest.approx(0.001)


def test_time_spent_waiting_for_a_core_is_not_charged(clock):
    reading = Meter().estimate(Workload(lambda: clock.work(0.01, cores=0.5), 1, "fake"))
    assert reading.joules_per_image == pytest.approx(0.005 * 10)


def test_a_coarse_cpu_clock_never_makes_a_network_free(clock):
    clock.thread_time = lambda: clock.cpu // 0.0156 * 0.0156
    assert Meter().estimate(clock.workload(0.0001)).joules_per_image == pytest.approx(0.001)


@pytest.mark.parametrize(("call_seconds", "limit"), [(1e-5, 0.031), (0.008, 0.04), (3, 6)])
def test_an_estimate_takes_its_allowance_or_two_calls(clock, call_seconds, limit):
    reading = Meter().estimate(clock.workload(call_seconds))
    assert reading.seconds_per_image == pytest.approx(call_seconds)
    assert clock.now <= limit


def test_slow_networks_are_called_only_twice_when_time_is_short(clock):
    readings = Meter().measure([clock.workload(1), clock.workload(2)], seconds=0.1)
    assert [(r.seconds_per_image, r.spread) for r in readings] == [(1, None), (2, None)]
    assert clock.now == 6


@pytest.mark.parametrize("watts", [0, -1, math.nan, math.inf])
def test_an_impossible_wattage_is_refused(watts):
    with pytest.raises(UserError, match="core_watts"):
        PowerModel(core_watts=watts)


def test_an_unknown_device_is_refused():
    with pytest.raises(UserError, match="cpu or cuda:N"):
        Meter("tpu")
