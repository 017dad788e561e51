"""What a search on a Dask cluster promises."""

import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from distributed import Client

import wattnas
from wattnas.energy.power import PowerModel
from wattnas.errors import UserError
from wattnas.workers.config import WorkerLostError
from wattnas.workers.dask.plugin import SearchPlugin, WorkerOptions
from wattnas.workers.dask.proxy import WorkerProxy

# Each job says where it starts. While the file `hold` exists, it goes no further there.
PLUGIN = """
import os, time
from pathlib import Path
from typing import Literal
from wattnas.architecture.layers import Layer

class Probe(Layer):
    kind = "probe"
    how: Literal["crash", "none"] = "none"

    def build(self, source):
        if Path("scratch").exists():
            Path("working").touch()
            while Path("hold").exists():
                time.sleep(0.02)
            if self.how == "crash":
                os._exit(9)
        return source
"""
GRAMMAR = """
<features> ::= layer:probe how:{}
<softmax> ::= layer:fc
<learning> ::= {}
"""
STRUCTURE = {
    "modules": [{"rule": "features", "fewest": 1, "most": 1, "initial": [1]}],
    "macros": ["learning"],
}
# It looks installed, so that only the worker's resource keeps it from training.
TORCH_TRAP = "open('imported-torch', 'w').close(); raise ImportError('no torch here')"
# Every process of this worker takes itself for another machine.
BOARD = """
import wattnas.energy.hardware
wattnas.energy.hardware.processor_name = lambda: "Fake Pi 5"
"""


def history(run):
    return [(each.design, each.stages[0].valid_accuracy) for each in run.record.candidates]


def command(folder, *options):
    arguments = [sys.executable, "-m", "wattnas", "search", "digits", "--out", "run", *options]
    return subprocess.Popen(
        arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


def with_probe(folder, how="none", learning="learning:adamw [lr,float,1,0.001,0.01]"):
    """Options for a plugin and a grammar that only the search's own folder has."""
    (folder / "probe.py").write_text(PLUGIN)
    (folder / "my.grammar").write_text(GRAMMAR.format(how, learning))
    return ["--plugin=probe.py", "--grammar=my.grammar", f"--set=structure={STRUCTURE}"]


def recorded(folder):
    with suppress(UserError):
        return wattnas.open(folder / "run").record.candidates
    return []


def test_workers_join_and_die_without_loss_or_repeats(new_dask, tmp_path, quick_options, until):
    dask = new_dask()
    dask.start_worker("first", "--no-nanny")
    (dask.folder / "first" / "hold").touch()
    options = [*with_probe(tmp_path), *quick_options, "--strategy=random", "--evaluations=6"]
    with command(tmp_path, *options, "--scheduler", dask.address) as search:
        try:
            until((dask.folder / "first" / "working").exists)
            dask.start_worker("second")
            until(lambda: len(recorded(tmp_path)) == 5)  # The stuck worker holds up no one.
            assert not [c for c in psutil.Process(search.pid).net_connections() if not c.raddr]
            assert len(dask.files("second")) == 7
            dask.kill("first")
            messages = search.communicate(timeout=120)[1]
        finally:
            search.kill()
    assert (search.returncode, messages) == (0, "")
    run = wattnas.open(tmp_path / "run")
    assert run.finished
    assert [(len(each.stages), each.failure) for each in run.record.candidates] == [(1, None)] * 6
    assert len({pick.architecture for pick in run.candidates}) == 6
    assert dask.files("second") == []

    # A candidate that crashes is its own fault, and costs the cluster no worker.
    (tmp_path / "run").rename(tmp_path / "done")
    options = with_probe(tmp_path, "crash | layer:probe how:none", "learning:adamw")
    options += [*quick_options, "--evaluations=2", "--scheduler", dask.address]
    with command(tmp_path, *options) as search:
        assert search.communicate(timeout=120)[1] == ""
    reasons = sorted((each.failure or "fine").partition(":")[0] for each in recorded(tmp_path))
    assert reasons == ["crashed", "fine"]


def test_the_same_command_resumes_after_a_kill(new_dask, tmp_path, quick, quick_options, until):
    settings = quick | {"strategy": "random", "evaluations": 30, "max_macs": 50_000}
    options = [*quick_options, "--strategy=random", "--evaluations=30", "--max-macs=50000"]
    dask = new_dask()
    dask.start_worker("first", "--no-nanny")
    with command(tmp_path, *options, "--scheduler", dask.address) as search:
        until(lambda: recorded(tmp_path))
        search.kill()
    before = len(recorded(tmp_path))

    def kill_the_scheduler(progress):
        if len(progress.run.candidates) > before and "scheduler" in dask.processes:
            dask.kill("scheduler")

    settings |= {"out": tmp_path / "run", "scheduler": dask.address}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wattnas.budget.clock._SECONDS_BETWEEN_TICKS", 0)
        with pytest.raises(UserError, match="is gone"):
            wattnas.search("digits", on_progress=kill_the_scheduler, **settings)
    assert before < len(recorded(tmp_path)) < 30

    dask.start_scheduler()
    dask.start_worker("second", "--no-nanny")
    resumed = wattnas.search("digits", **settings | {"scheduler": dask.address})
    local = wattnas.search("digits", **settings | {"scheduler": None, "out": tmp_path / "local"})
    assert history(resumed) == history(local)


def test_a_board_without_torch_takes_every_reading(new_dask, tmp_path, quick):
    (packages := tmp_path / "site").mkdir()
    (packages / "torch.py").write_text(TORCH_TRAP)
    (packages / "sitecustomize.py").write_text(BOARD)
    dask = new_dask()
    dask.start_worker("trainer", "--no-nanny")
    dask.start_worker("board", "--no-nanny", "--resources", "measuring=1", packages=packages)
    files = set()
    settings = quick | {"cost": "energy", "partition": True, "max_latency": "1s"}
    with Client(dask.address, set_as_default=False) as client:
        run = wattnas.search(
            "digits",
            out=tmp_path / "run",
            evaluations=3,
            scheduler=client,
            on_progress=lambda _: files.update(dask.files("board")),
            **settings,
        )
        assert client.status == "running"
    finals = [each.final for each in run.record.candidates if each.final]
    readings = [each.energy for each in (*run.record.candidates, *finals)]
    readings += [part.energy for final in finals for part in final.stage.parts.values()]
    assert len(readings) > 3 + len(finals)
    assert {reading.device for reading in readings} == {"Fake Pi 5"}
    assert not (dask.folder / "board" / "imported-torch").exists()
    assert files == {"valid_images.npy"}
    assert "scheduler" not in run.record.header.settings


def test_tls_admits_only_its_own_and_stays_out_of_the_run(new_dask, tmp_path, quick):
    def certificate(name):
        cert, key = tmp_path / f"{name}.pem", tmp_path / f"{name}.key"
        request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=wattnas"
        subprocess.run([*request.split(), "-out", cert, "-keyout", key], check=True)
        return {"tls_ca_file": cert, "tls_cert": cert, "tls_key": key}

    ours, theirs = certificate("ours"), certificate("theirs")
    dask = new_dask(*(f"--{name.replace('_', '-')}={path}" for name, path in ours.items()))
    dask.start_worker("worker", "--no-nanny")
    settings = quick | {"out": tmp_path / "run", "evaluations": 1, "scheduler": dask.address}
    for wrong, message in [
        ({}, "needs the settings tls_ca_file"),
        (theirs, "Cannot reach a Dask scheduler"),
        (ours | {"tls_key": theirs["tls_key"]}, "do not match"),
        (ours | {"tls_key": tmp_path / "absent"}, "No such file"),
        (ours | {"scheduler": dask.address.replace("tls", "tcp")}, "has to start with tls://"),
    ]:
        with pytest.raises(UserError, match=message):
            wattnas.search("digits", **settings | wrong)

    assert wattnas.search("digits", **settings, **ours).finished
    stored = b"".join(path.read_bytes() for path in (tmp_path / "run").glob("run.*"))
    assert b"digits" in stored
    assert not [text for text in (b"ours.key", b"PRIVATE KEY", b"tls://") if text in stored]


def test_a_missing_or_mismatched_worker_is_explained(new_dask, tmp_path, quick):
    dask = new_dask()
    settings = quick | {"out": tmp_path / "run", "scheduler": dask.address}
    with pytest.raises(UserError, match="has no free worker to train"):
        wattnas.search("digits", worker_wait=0.1, **settings)

    (record := tmp_path / "site" / "wattnas-0.0.1.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: wattnas\nVersion: 0.0.1\n")
    dask.start_worker("old", "--no-nanny", packages=record.parent)
    with pytest.raises(UserError, match=r"It has wattnas 0\.0\.1, and this search has"):
        wattnas.search("digits", **settings)


def test_a_worker_serves_one_search_until_that_falls_silent(new_dask, until):
    dask = new_dask()
    dask.start_worker("worker", "--no-nanny")
    with Client(dask.address, set_as_default=False) as client:
        [address] = client.nthreads()
        one, other = (
            WorkerProxy(client, address, WorkerOptions(run, "cpu", 3, PowerModel())) for run in "ab"
        )
        assert len(one.attach()) == 3
        one.ask(SearchPlugin.store, "images", 0, b"private")
        assert (other.attach(), dask.files("worker")) == ([], ["images"])

        client.run(exec, "from wattnas.workers.dask import plugin; plugin.LEASE_SECONDS = 0")
        until(lambda: not dask.files("worker"))
        assert until(other.attach)
        with pytest.raises(WorkerLostError):
            one.ask(SearchPlugin.renew)


def test_an_unreachable_scheduler_is_explained(cli, tmp_path, closed_port):
    address = f"tcp://127.0.0.1:{closed_port}"
    lines = cli("search", "digits", "--scheduler", address, succeeds=False, cwd=tmp_path).stderr
    assert f"Cannot reach a Dask scheduler at {address}" in lines
    assert len(lines.splitlines()) == 2


def test_nothing_imports_dask_unless_asked():
    script = (
        "import sys, wattnas.cli, wattnas.orchestration.images; print('distributed' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"False\n"
