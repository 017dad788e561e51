"""What a worker does about its own GPUs and disk, both simulated."""

import asyncio
import weakref
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from wattnas.energy.power import PowerModel
from wattnas.errors import UserError
from wattnas.training.device import occupy
from wattnas.workers import train_worker
from wattnas.workers.config import WorkerConfig, attempt
from wattnas.workers.dask import plugin
from wattnas.workers.dask import proxy as proxy
from wattnas.workers.slots import WorkerSlot

SLOT = WorkerSlot("", "here", "cpu", None, 2**30, "Xeon")
CONFIG = WorkerConfig(Path(), "accuracy", PowerModel(), SLOT)
OPTIONS = plugin.WorkerOptions("run", "cpu", 1, PowerModel())


def test_a_worker_keeps_to_its_gpu_and_its_share(monkeypatch):
    cuda = Mock()
    cuda.get_device_properties.return_value.total_memory = 400
    monkeypatch.setattr("wattnas.training.device.torch", SimpleNamespace(cuda=cuda))
    occupy("cpu", 100)
    assert not cuda.mock_calls
    occupy("cuda:1", 100)
    cuda.set_device.assert_called_once_with("cuda:1")
    cuda.set_per_process_memory_fraction.assert_called_once_with(0.25)


def test_a_full_gpu_fails_the_candidate_and_a_fault_stops_the_search():
    def failing(message):
        return attempt(Mock(side_effect=RuntimeError(f"CUDA error: {message}")), CONFIG)

    for message in ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`"):
        assert failing(message).reason.startswith("out of memory")
    with pytest.raises(RuntimeError):
        failing("an illegal memory access was encountered")


def test_a_new_config_frees_the_images_before_it_loads_them_again(monkeypatch):
    class Worker:
        def __init__(self, config):
            assert not alive
            alive.add(self)

        def run(self, job):
            return id(self)

    alive, job = weakref.WeakSet(), train_worker.TrainJob("layer:fc", None)
    monkeypatch.setattr(train_worker, "TrainWorker", Worker)
    try:
        assert job(CONFIG) == job(CONFIG)
        job(replace(CONFIG, sharing=2))
    finally:
        train_worker._worker.cache_clear()


@pytest.mark.parametrize("fault", [OSError("libcudnn.so.9"), RuntimeError("CUDA error:\nbusy")])
def test_a_broken_worker_says_why_and_does_not_pass_for_a_lost_one(monkeypatch, fault):
    monkeypatch.setattr(plugin, "_find_slots", Mock(side_effect=fault))
    with pytest.raises(UserError, match=r"libcudnn|CUDA error: busy"):
        asyncio.run(plugin.attach(OPTIONS, Mock()))


def test_large_images_arrive_whole_in_small_pieces_and_once(tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "images").write_bytes(content := bytes(range(251)) * 40_000)
    theirs, ours = plugin.SearchPlugin("run", [], tmp_path), proxy.WorkerProxy(None, "", OPTIONS)
    ours.ask = Mock(side_effect=lambda method, *arguments: method(theirs, *arguments))
    for _ in range(2):
        ours.upload(replace(CONFIG, data_folder=source))
    assert ((theirs.folder / "images").read_bytes() == content, ours.ask.call_count) == (True, 3)
    assert theirs.folder.stat().st_mode & 0o077 == 0
