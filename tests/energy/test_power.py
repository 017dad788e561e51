import itertools
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import wattnas
from wattnas.errors import UserError


@pytest.fixture(autouse=True)
def no_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)


def test_calls_shorter_than_a_tick_are_measured_by_every_sensor(rig, clock):
    def double(number):
        clock.work(0.01)
        return 2 * number

    reading = wattnas.power(double, 21, windows=3, device=rig.meter.device)
    assert (reading.result, reading.source, reading.windows) == (42, rig.source, 3)
    assert (reading.joules, reading.seconds, reading.watts) == pytest.approx((1, 0.01, 100), 0.03)
    assert reading.spread < 0.03


def test_the_windows_decide_how_long_it_takes(rapl, clock):
    assert wattnas.power(clock.work, 0.01, windows=10, window_seconds=1).windows == 10
    assert clock.now == pytest.approx(12, abs=0.3)


def test_windows_too_short_for_the_sensor_give_an_estimate(nvml, clock, caplog):
    reading = wattnas.power(clock.work, 0.01, window_seconds=0.1, device="cuda", gpu_watts=300)
    assert (reading.source, reading.watts) == ("estimate", pytest.approx(300))
    assert "windows of 2 s" in caplog.text


def test_a_sensor_that_stops_gives_an_estimate_and_never_zero(rapl, clock):
    calls = itertools.count()

    def function():
        rapl.counter.watts = 0 if next(calls) else 100
        clock.work(0.01)

    reading = wattnas.power(function)
    assert (reading.source, reading.joules) == ("estimate", pytest.approx(0.1))


@pytest.mark.parametrize("cores", [0.1, 1, 3])
def test_an_estimate_is_the_mean_draw_of_the_busy_cores(clock, cores):
    reading = wattnas.power(clock.work, 0.002, cores, core_watts=4)
    assert (reading.source, reading.watts) == ("estimate", pytest.approx(4 * cores))
    assert reading.joules == pytest.approx(0.002 * 4 * cores)


def test_occasional_slow_calls_count(clock):
    costs = itertools.cycle([0.001] * 9 + [0.011])
    reading = wattnas.power(lambda: clock.work(next(costs)), window_seconds=2)
    assert reading.seconds == pytest.approx(0.002, rel=0.03)


def test_an_estimate_counts_other_threads():
    def spin():
        end = time.thread_time() + 0.02
        while time.thread_time() < end:
            pass

    with ThreadPoolExecutor(1) as pool:
        reading = wattnas.power(lambda: pool.submit(spin).result(), window_seconds=0.05)
    assert reading.source == "estimate"
    assert reading.joules >= 0.02 * 10


@pytest.mark.parametrize("by_torch", [True, False])
def test_queued_work_is_waited_for(add_gpu, clock, monkeypatch, by_torch):
    add_gpu(100)
    queue = []

    def wait(*_):
        clock.sleep(sum(queue))
        queue.clear()

    if by_torch:
        add_gpu(300, uuid="GPU-bbbb")
        cuda = SimpleNamespace(
            is_initialized=lambda: True,
            device_count=lambda: 2,
            get_device_properties=lambda _: SimpleNamespace(uuid="bbbb"),
            synchronize=wait,
        )
        monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    options = {} if by_torch else {"synchronise": wait}
    reading = wattnas.power(queue.append, 0.01, device="cuda:0", **options)
    assert reading.joules == pytest.approx(3 if by_torch else 1, rel=0.03)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (42, {}, "not its result"),
        (lambda: (yield), {}, "returns a generator"),
        (list, {"windows": 0}, "windows is 0"),
        (list, {"window_seconds": -1}, "window_seconds is -1"),
        (list, {"device": "tpu"}, "cpu or cuda:N"),
    ],
)
def test_a_mistake_is_named(function, options, message):
    with pytest.raises(UserError, match=message):
        wattnas.power(function, **options)
