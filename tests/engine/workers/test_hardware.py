"""What a worker does about its own cards and disk, both simulated."""

import asyncio
import weakref
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from wattnas.energy.power import PowerModel
from wattnas.engine.workers import agent, process, station
from wattnas.errors import UserError
from wattnas.training.bench import Setup
from wattnas.training.device import occupy
from wattnas.training.workbench import Workbench

SETUP = Setup(Path(), "accuracy", PowerModel(), 1)
TERMS = agent.Terms("run", "cpu", 1, PowerModel())


def test_a_worker_keeps_to_its_card_and_its_share(monkeypatch):
    cuda = Mock()
    cuda.get_device_properties.return_value.total_memory = 400
    monkeypatch.setattr("wattnas.training.device.torch", SimpleNamespace(cuda=cuda))
    occupy("cpu", 100)
    assert not cuda.mock_calls
    occupy("cuda:1", 100)
    cuda.set_device.assert_called_once_with("cuda:1")
    cuda.set_per_process_memory_fraction.assert_called_once_with(0.25)


def test_a_full_card_fails_the_candidate_and_a_fault_stops_the_search():
    def attempt(message):
        return Workbench.attempt(None, Mock(side_effect=RuntimeError(f"CUDA error: {message}")))

    for message in ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`"):
        assert attempt(message).reason.startswith("out of memory")
    with pytest.raises(RuntimeError):
        attempt("an illegal memory access was encountered")


def test_a_new_setup_frees_the_images_before_it_loads_them_again(monkeypatch):
    class Bench:
        def __init__(self, setup):
            assert not alive
            alive.add(self)

    alive = weakref.WeakSet()
    monkeypatch.setattr("wattnas.training.workbench.Workbench", Bench)
    try:
        assert process._bench(SETUP) is process._bench(SETUP)
        process._bench(replace(SETUP, memory_bytes=1))
    finally:
        process._bench.cache_clear()


@pytest.mark.parametrize("fault", [OSError("libcudnn.so.9"), RuntimeError("CUDA error:\nbusy")])
def test_a_broken_worker_says_why_and_does_not_pass_for_a_lost_one(monkeypatch, fault):
    monkeypatch.setattr(agent, "_survey", Mock(side_effect=fault))
    with pytest.raises(UserError, match=r"libcudnn|CUDA error: busy"):
        asyncio.run(agent.enlist(TERMS, Mock()))


def test_large_images_arrive_whole_in_small_pieces_and_once(tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "images").write_bytes(content := bytes(range(251)) * 40_000)
    theirs, ours = agent.Agent("run", [], tmp_path), station.Station(None, "", TERMS)
    ours.ask = Mock(side_effect=lambda method, *arguments: method(theirs, *arguments))
    for _ in range(2):
        ours.supply(replace(SETUP, data_folder=source))
    assert ((theirs.folder / "images").read_bytes() == content, ours.ask.call_count) == (True, 3)
    assert theirs.folder.stat().st_mode & 0o077 == 0
