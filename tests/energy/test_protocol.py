import itertools

import pynvml
import pytest

from wattnas.energy.meter import Meter, Workload, seconds_needed


def once_after(clock, seconds, event):
    due = [clock.now + seconds]

    def watch(_):
        if due and clock.now >= due[0]:
            due.clear()
            event()

    clock.watchers.insert(0, watch)


def test_calls_shorter_than_the_counters_tick_are_measured_well(nvml, clock):
    small, large = nvml.meter.measure([clock.workload(0.003, 64), clock.workload(0.012, 64)])

    assert small.joules_per_image == pytest.approx(100 * 0.003 / 64, rel=0.02)
    assert large.joules_per_image == pytest.approx(100 * 0.012 / 64, rel=0.02)
    assert (small.device, small.runtime, small.batch_size) == ("Fake H100", "fake", 64)
    assert small.spread < 0.02


def test_work_queued_on_a_gpu_is_waited_for(nvml, clock):
    queue = []

    def synchronise():
        clock.sleep(sum(queue))
        queue.clear()

    workload = Workload(lambda: queue.append(0.01), 1, "fake", synchronise=synchronise)
    assert nvml.meter.measure([workload])[0].joules_per_image == pytest.approx(1.0, rel=0.03)
    assert nvml.meter.estimate(workload).seconds_per_image == pytest.approx(0.01)


@pytest.mark.parametrize("sensor", [True, False])
def test_workloads_take_turns(clock, add_gpu, sensor):
    if sensor:
        add_gpu(100)
    order = []
    workloads = [
        Workload(lambda name=name: (order.append(name), clock.work(0.005)), 1, "fake")
        for name in "abc"
    ]
    Meter("cuda:0").measure(workloads)

    assert "abc" * 5 in "".join(name for name, _ in itertools.groupby(order))


def test_windows_in_which_rapl_wraps_are_taken_again(clock, add_zone):
    # It wraps every 9 s, so about every other window holds a wrap.
    add_zone("0", "package-0", 100, range_joules=900)
    (reading,) = Meter().measure([clock.workload(0.05)])

    assert (reading.source, reading.watts) == ("rapl", pytest.approx(100))
    assert reading.spread == pytest.approx(0, abs=1e-6)


def test_a_small_zone_that_resets_is_not_hidden_by_a_large_one(rapl, clock, add_zone):
    memory = add_zone("0:0", "dram", 10)
    clock.sleep(10)
    for seconds in (3, 9):
        once_after(clock, seconds, lambda: setattr(memory, "joules", 0))

    assert rapl.meter.measure([clock.workload(0.05)])[0].watts == pytest.approx(110)


def test_a_counter_that_resets_costs_only_a_retry(rig, clock):
    rig.counter.joules = 10_000
    clock.sleep(0)
    once_after(clock, 3, lambda: setattr(rig.counter, "joules", 0))

    (reading,) = rig.meter.measure([clock.workload(0.05)])
    assert (reading.source, reading.watts) == (rig.source, pytest.approx(100, rel=0.03))


def test_a_counter_that_freezes_turns_every_reading_into_an_estimate(rig, clock, caplog):
    once_after(clock, 6.5, lambda: setattr(rig.counter, "watts", 0))
    readings = rig.meter.measure([clock.workload(0.01), clock.workload(0.02)])

    assert [reading.source for reading in readings] == ["estimate"] * 2
    assert readings[1].joules_per_image == pytest.approx(2 * readings[0].joules_per_image)
    assert "gave no reading" in caplog.text


def test_a_gpu_that_stops_answering_gives_the_estimate(nvml, clock):
    once_after(clock, 2, lambda: setattr(nvml.counter, "error", pynvml.NVML_ERROR_GPU_IS_LOST))
    assert nvml.meter.measure([clock.workload(0.01)])[0].source == "estimate"


@pytest.mark.parametrize(
    ("seconds", "source"), [(0.3, "estimate"), (6, "estimate"), (9, "nvml"), (40, "nvml")]
)
def test_measuring_keeps_to_its_cap_and_trusts_no_short_window(nvml, clock, seconds, source):
    readings = nvml.meter.measure([clock.workload(0.004)] * 3, seconds)

    assert 0.5 * min(seconds, 0.6) < clock.now <= seconds
    assert {reading.source for reading in readings} == {source}


def test_retries_keep_to_the_cap(nvml, clock):
    once_after(clock, 0.2, lambda: setattr(nvml.counter, "watts", 0))
    nvml.meter.measure([clock.workload(0.01)], seconds=5)
    assert clock.now <= 5


@pytest.mark.parametrize("sensor", [True, False])
def test_the_time_needed_is_known_beforehand(clock, add_gpu, sensor):
    if sensor:
        add_gpu(100)
    meter = Meter("cuda:0")
    meter.measure([clock.workload(0.002)] * 2)
    assert clock.now == pytest.approx(seconds_needed(meter.source, 2), rel=0.1)


def test_no_workloads_give_no_readings(nvml):
    assert nvml.meter.measure([]) == []
