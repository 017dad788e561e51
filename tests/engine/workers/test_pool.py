"""Who gets which worker, on simulated cards and machines."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import wattnas
from wattnas.energy.meter import Meter, PowerModel
from wattnas.engine.crowding import share_cards
from wattnas.engine.settings import Settings
from wattnas.engine.workers.pool import Workers
from wattnas.engine.workers.process import CRASHED
from wattnas.engine.workers.sites import Device, Site, choose_gauge
from wattnas.engine.workers.worker import WorkerLostError
from wattnas.errors import UserError
from wattnas.training.bench import Setup
from wattnas.training.trainer import Exercise
from wattnas.training.workbench import Outcome, Workbench


def card(uuid, seat=0, seats=2, hardware="H100", machine="node"):
    return Site("", machine, "cuda:0", uuid, 2**30, hardware, seat=seat, seats=seats)


def cpu(machine, hardware="Xeon", **others):
    return Site(machine, machine, "cpu", None, 2**30, hardware, **others)


class Fake:
    """Hands a task its own site."""

    def __init__(self, site):
        self.site, self.resting = site, False

    def call(self, setup, task, timeout):
        self.resting = False
        return task(self.site)

    def rest(self):
        self.resting = True


def pool_of(*sites, seats=2, wait_seconds=60):
    pool = Workers(wait_seconds)
    pool.setup, pool.gauge = Setup(Path(), "accuracy", PowerModel(), 1), sites[-1]
    pool.join([*map(Fake, sites)])
    pool.share_cards(seats)
    return pool


@pytest.fixture
def begin(until):
    """Queue a call that keeps its worker until its `end()`."""
    calls, threads = [], ThreadPoolExecutor(16)

    def queue(pool, need="training"):
        call = SimpleNamespace(may_end=threading.Event())

        def task(site):
            call.may_end.wait()

        def requests():
            with pool._lock:
                return {*pool._waiting, *pool._running.values()}

        before, future = requests(), threads.submit(pool.call, task, 1, need)
        [request] = until(lambda: requests() - before)
        call.where = lambda: request.worker and request.worker.site
        call.end = lambda: (call.may_end.set(), future.result())
        calls.append((pool, call))
        return call

    yield queue
    for pool, call in calls:
        pool.stop(UserError())
        call.may_end.set()
    threads.shutdown()


def test_every_card_has_work_before_one_has_two(begin):
    pool = pool_of(card("a"), card("a", 1), card("b"), card("b", 1))
    assert [begin(pool).where().card for _ in range(pool.slots)] == ["a", "b", "a", "b"]
    assert begin(pool).where() is None


def test_a_card_counts_as_shared_also_between_dask_workers():
    assert pool_of(card("a"), card("a", 1)).has_shared_cards
    assert pool_of(card("a"), card("a"), seats=1).has_shared_cards
    unshared = pool_of(cpu("x"), cpu("y"), card("a"), card("a", 1), card("b"), seats=1)
    assert not unshared.has_shared_cards


def test_measuring_drains_one_card_while_the_other_trains_on(begin):
    pool = pool_of(card("a"), card("a", 1), card("b"), card("b", 1))
    on_a, on_b, also_on_a = (begin(pool) for _ in range(3))
    quiet, later = begin(pool, "quiet"), begin(pool)
    assert (quiet.where(), later.where()) == (None, None)  # though b has a free seat
    on_b.end()
    assert (quiet.where().card, later.where()) == ("b", None)
    on_a.end()
    assert later.where().card == also_on_a.where().card == "a"
    last = begin(pool)
    assert last.where() is None
    quiet.end()
    assert last.where().card == "b"


def test_measuring_on_a_cpu_drains_its_machine_and_no_other(begin):
    pool = pool_of(card("a", machine="here"), card("b", machine="far"), cpu("here", trains=False))
    here, far, quiet = begin(pool), begin(pool), begin(pool, "quiet")
    assert quiet.where() is None
    here.end()
    later = begin(pool)
    assert (quiet.where().trains, later.where()) == (False, None)
    far.end()
    assert later.where().machine == "far"


def test_a_slow_board_keeps_no_trainer_waiting(begin):
    pool = pool_of(card("a"), cpu("board", trains=False))
    assert pool.openings == 1
    assert begin(pool, "timing").where().name == "board"
    assert (pool.slots, pool.openings) == (1, 2)


def test_the_job_of_a_lost_worker_goes_to_another():
    pool, tried = pool_of(cpu("a"), cpu("b"), cpu("c")), []

    def task(site):
        tried.append(site.name)
        if site.name != "c":
            raise WorkerLostError
        return "result"

    assert (pool.call(task, 1), tried, pool.slots) == ("result", ["a", "b", "c"], 1)


def test_a_job_that_takes_its_workers_down_fails_at_the_third():
    pool = pool_of(*map(cpu, "abcde"))

    def task(site):
        raise WorkerLostError

    assert (pool.call(task, 1), pool.slots) == (CRASHED, 2)


def test_workers_that_were_gone_already_count_against_no_job():
    class Gone(Fake):
        def call(self, setup, task, timeout):
            raise WorkerLostError

    pool = pool_of(cpu("board", trains=False))
    pool.join([*(Gone(cpu(name)) for name in "abcde"), Fake(cpu("alive"))])
    assert pool.call(lambda site: site.name, 1) == "alive"


def test_a_job_is_blamed_for_its_second_crash_only():
    for answers, result in ((["result"], "result"), ([CRASHED, "result"], CRASHED)):
        answers.insert(0, CRASHED)
        assert pool_of(cpu("a")).call(lambda _, left=answers: left.pop(0), 1) == result


def test_a_call_waits_for_a_worker_to_join_but_not_for_ever(begin):
    pool = pool_of(cpu("board", trains=False))
    waiting = begin(pool)
    pool.join([Fake(cpu("late"))])
    assert waiting.where().name == "late"
    with pytest.raises(UserError, match="no worker to train"):
        pool_of(cpu("board", trains=False), wait_seconds=0).call(bool, 1)


def test_the_measuring_kind_is_never_a_guess():
    h100, a100, board = card("a"), card("b", hardware="A100"), cpu("pi", "Pi 5", trains=False)
    with pytest.raises(UserError, match="there is A100 and H100"):
        choose_gauge([h100, a100], None)
    choices = [choose_gauge([h100, a100, board], name) for name in (None, "a100", "pi", "tpu")]
    assert choices == [board, a100, board, None]
    assert choose_gauge([h100, sensed := replace(h100, source="nvml")], None) == sensed


def test_hardware_is_chosen_by_whole_words():
    names = "NVIDIA A10", "NVIDIA A100-SXM4", "RTX 4070", "RTX 4070 Ti", "Xeon (SapphireRapids)"
    sites = [card(name, hardware=name) for name in names]
    chosen = [choose_gauge(sites, words) for words in ("a10", "A100", "RTX 4070", "4070 ti", "pi")]
    assert chosen == [*sites[:4], None]


@pytest.mark.parametrize(
    ("saturates_at", "image_bytes", "seats"), [(1, 1, 1), (2, 1, 2), (8, 1, 4), (8, 2**28, 2)]
)
def test_a_card_is_shared_only_as_far_as_that_pays_and_fits(saturates_at, image_bytes, seats):
    pool = pool_of(*(card(uuid, seat, 4) for uuid in "ab" for seat in range(4)), seats=1)

    def run(job, effort):
        slowdown = max(pool.sharing(pool.gauge) / saturates_at, 1)
        return Outcome(b"", Exercise(1000, slowdown, (), False))

    lab = SimpleNamespace(
        workers=pool,
        run=run,
        settings=Settings(),
        augmentation=None,
        clock=SimpleNamespace(left=3600, tick=lambda: None),
        data=SimpleNamespace(train=SimpleNamespace(images=np.empty(image_bytes, np.uint8))),
    )
    share_cards(lab, SimpleNamespace(effort=1))
    assert pool.slots == 2 * seats
    assert sum(not worker.resting for worker in pool._workers) == 2 * seats


def test_a_search_on_mixed_cards_reads_the_chosen_one_in_quiet(tmp_path, quick, monkeypatch):
    """Threads on the CPU play two workers on each of two cards."""
    busy, calls, lock = [], [], threading.Lock()

    class Thread(Fake):
        def call(self, setup, task, timeout):
            bench = Workbench(setup)
            bench._meter.hardware = self.site.hardware
            call = self.site.card, getattr(task, "func", task).__name__
            with lock:
                busy.append(call)
                calls.append([name for uuid, name in busy if uuid == self.site.card])
                used.add(call)
            try:
                return bench.attempt(task)
            finally:
                busy.remove(call)

        close = Fake.rest

    used, devices = set(), [Device(Meter(), 2**32, uuid) for uuid in "ab"]
    devices[0].meter.hardware, devices[1].meter.hardware = "H100", "A100"
    monkeypatch.setattr("wattnas.engine.workers.hiring.find_devices", lambda *_: devices)
    monkeypatch.setattr("wattnas.engine.workers.hiring.Process", Thread)
    monkeypatch.setattr("torch.set_flush_denormal", lambda _: None)  # It would outlast this test.
    settings = quick | {"workers": 4, "cost": "energy", "max_macs": 50_000, "measuring_batch": 1}
    with pytest.raises(UserError, match="--measure-on"):
        wattnas.search("digits", out=tmp_path, evaluations=6, **settings)

    for wanted, uuid, count in (("A100", "b", 6), ("H100", "a", 7)):
        used.clear()
        run = wattnas.search(
            "digits", out=tmp_path, evaluations=count, measure_on=wanted, **settings
        )
        records = run.record.candidates
        assert {r.device for each in records for r in (each.energy, each.latest_energy)} == {wanted}
        assert {where for where, name in used if name in ("quote", "measure")} == {uuid}
        assert {where for where, name in used if name == "run"} == {"a", "b"}
    assert ["run", "run"] in calls
    assert all(len(together) == 1 for together in calls if {"quote", "measure"} & {*together})
