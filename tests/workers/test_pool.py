"""Who gets which worker, on simulated GPUs and machines."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import wattnas
from wattnas.deploy.target import DeployTarget
from wattnas.energy.meter import Meter, PowerModel
from wattnas.errors import UserError
from wattnas.training.trainer import TrainResult
from wattnas.workers.config import WorkerConfig, WorkerLostError, attempt
from wattnas.workers.gpu_sharing import share_gpus
from wattnas.workers.pool import WorkerPool
from wattnas.workers.process import CRASHED
from wattnas.workers.slots import Device, WorkerSlot, choose_measuring_slot
from wattnas.workers.train_worker import JobResult


def gpu(uuid, index=0, count=2, hardware="H100", machine="node"):
    return WorkerSlot("", machine, "cuda:0", uuid, 2**30, hardware, index=index, count=count)


def cpu(machine, hardware="Xeon", **others):
    return WorkerSlot(machine, machine, "cpu", None, 2**30, hardware, **others)


class Fake:
    """Hands a task its own slot."""

    def __init__(self, slot):
        self.slot, self.resting = slot, False

    def call(self, config, task, timeout):
        self.resting = False
        return task(self.slot)

    def release(self):
        self.resting = True


def pool_of(*slots, count=2, wait_seconds=60):
    pool = WorkerPool(wait_seconds)
    pool.config, pool.measuring_slot = (
        WorkerConfig(Path(), "accuracy", PowerModel(), slots[-1]),
        slots[-1],
    )
    pool.join([*map(Fake, slots)])
    pool.share_gpus(count)
    return pool


@pytest.fixture
def begin(until):
    """Queue a call that keeps its worker until its `end()`."""
    calls, threads = [], ThreadPoolExecutor(16)

    def queue(pool, need="training"):
        call = SimpleNamespace(may_end=threading.Event())

        def task(slot):
            call.may_end.wait()

        def requests():
            with pool._lock:
                return {*pool._waiting, *pool._running.values()}

        before, future = requests(), threads.submit(pool.call, task, 1, need)
        [request] = until(lambda: requests() - before)
        call.where = lambda: request.worker and request.worker.slot
        call.end = lambda: (call.may_end.set(), future.result())
        calls.append((pool, call))
        return call

    yield queue
    for pool, call in calls:
        pool.stop(UserError())
        call.may_end.set()
    threads.shutdown()


def test_every_gpu_has_work_before_one_has_two(begin):
    pool = pool_of(gpu("a"), gpu("a", 1), gpu("b"), gpu("b", 1))
    assert [begin(pool).where().gpu for _ in range(pool.capacity)] == ["a", "b", "a", "b"]
    assert begin(pool).where() is None


def test_measuring_drains_one_gpu_while_the_other_trains_on(begin):
    pool = pool_of(gpu("a"), gpu("a", 1), gpu("b"), gpu("b", 1))
    on_a, on_b, also_on_a = (begin(pool) for _ in range(3))
    quiet, later = begin(pool, "quiet"), begin(pool)
    assert (quiet.where(), later.where()) == (None, None)  # though b has a free slot
    on_b.end()
    assert (quiet.where().gpu, later.where()) == ("b", None)
    on_a.end()
    assert later.where().gpu == also_on_a.where().gpu == "a"
    last = begin(pool)
    assert last.where() is None
    quiet.end()
    assert last.where().gpu == "b"


def test_measuring_on_a_cpu_drains_its_machine_and_no_other(begin):
    pool = pool_of(gpu("a", machine="here"), gpu("b", machine="far"), cpu("here", trains=False))
    here, far, quiet = begin(pool), begin(pool), begin(pool, "quiet")
    assert quiet.where() is None
    here.end()
    later = begin(pool)
    assert (quiet.where().trains, later.where()) == (False, None)
    far.end()
    assert later.where().machine == "far"


def test_a_slow_board_keeps_no_trainer_waiting(begin):
    pool = pool_of(gpu("a"), cpu("board", trains=False))
    assert pool.concurrency == 1
    assert begin(pool, "timing").where().name == "board"
    assert (pool.capacity, pool.concurrency) == (1, 2)


def test_the_job_of_a_lost_worker_goes_to_another():
    pool, tried = pool_of(cpu("a"), cpu("b"), cpu("c")), []

    def task(slot):
        tried.append(slot.name)
        if slot.name != "c":
            raise WorkerLostError
        return "result"

    assert (pool.call(task, 1), tried, pool.capacity) == ("result", ["a", "b", "c"], 1)


def test_a_job_that_takes_its_workers_down_fails_at_the_third():
    pool = pool_of(*map(cpu, "abcde"))

    def task(slot):
        raise WorkerLostError

    assert (pool.call(task, 1), pool.capacity) == (CRASHED, 2)


def test_workers_that_were_gone_already_count_against_no_job():
    class Gone(Fake):
        def call(self, config, task, timeout):
            raise WorkerLostError

    pool = pool_of(cpu("board", trains=False))
    pool.join([*(Gone(cpu(name)) for name in "abcde"), Fake(cpu("alive"))])
    assert pool.call(lambda slot: slot.name, 1) == "alive"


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
    h100, a100, board = gpu("a"), gpu("b", hardware="A100"), cpu("pi", "Pi 5", trains=False)
    with pytest.raises(UserError, match="there is A100 and H100"):
        choose_measuring_slot([h100, a100], None)
    choices = [
        choose_measuring_slot([h100, a100, board], name) for name in (None, "a100", "pi", "tpu")
    ]
    assert choices == [board, a100, board, None]
    assert choose_measuring_slot([h100, sensed := replace(h100, source="nvml")], None) == sensed


def test_hardware_is_chosen_by_whole_words():
    names = "NVIDIA A10", "NVIDIA A100-SXM4", "RTX 4070", "RTX 4070 Ti", "Xeon (SapphireRapids)"
    slots = [gpu(name, hardware=name) for name in names]
    chosen = [
        choose_measuring_slot(slots, words)
        for words in ("a10", "A100", "RTX 4070", "4070 ti", "pi")
    ]
    assert chosen == [*slots[:4], None]


@pytest.mark.parametrize(
    ("saturates_at", "image_bytes", "count"), [(1, 1, 1), (2, 1, 2), (8, 1, 4), (8, 2**28, 2)]
)
def test_a_gpu_is_shared_only_as_far_as_that_pays_and_fits(saturates_at, image_bytes, count):
    pool = pool_of(*(gpu(uuid, index, 4) for uuid in "ab" for index in range(4)), count=1)

    def trial():
        slowdown = max(pool.sharing(pool.measuring_slot) / saturates_at, 1)
        return JobResult(b"", TrainResult(1000, slowdown, (), False))

    share_gpus(pool, trial, image_bytes, tick=lambda: None)
    assert pool.capacity == 2 * count
    assert sum(not worker.resting for worker in pool._workers) == 2 * count


def test_a_search_on_mixed_gpus_reads_the_chosen_one_in_quiet(tmp_path, quick, monkeypatch):
    """Threads on the CPU play two workers on each of two GPUs."""
    busy, calls, lock = [], [], threading.Lock()

    class Thread(Fake):
        def call(self, config, task, timeout):
            call = self.slot.gpu, type(task).__name__
            with lock:
                busy.append(call)
                calls.append([name for uuid, name in busy if uuid == self.slot.gpu])
                used.add(call)
            try:
                return attempt(task, config)
            finally:
                busy.remove(call)

        close = preload = Fake.release

    used, devices = set(), [Device(Meter(), 2**32, uuid) for uuid in "ab"]
    devices[0].meter.hardware, devices[1].meter.hardware = "H100", "A100"
    monkeypatch.setattr("wattnas.workers.launch.find_devices", lambda *_: devices)
    monkeypatch.setattr("wattnas.workers.launch.WorkerProcess", Thread)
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
        assert run.record.ledger.target == DeployTarget(wanted, "torch")
        assert {r.device for each in records for r in (each.energy, each.latest_energy)} == {wanted}
        assert {where for where, name in used if name == "MeasureTask"} == {uuid}
        assert {where for where, name in used if name == "TrainJob"} == {"a", "b"}
    assert ["TrainJob", "TrainJob"] in calls
    assert all(len(together) == 1 for together in calls if "MeasureTask" in together)
