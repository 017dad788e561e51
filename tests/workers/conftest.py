"""A real Dask scheduler and real workers on loopback, each process in a folder of its own."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


class Dask:
    def __init__(self, folder, options=()):
        self.folder, self.options, self.processes = folder, options, {}
        self.address = None

    def start_scheduler(self, port=0):
        (file := self.folder / "scheduler.json").unlink(missing_ok=True)
        self._start("scheduler", "scheduler", "--port", port, "--scheduler-file", file)
        self.address = json.loads(wait_until(lambda: self._whole(file)))["address"]

    def start_worker(self, name, *options, packages=None):
        """`packages` is a folder that comes first on its import path."""
        options = "--name", name, "--nthreads", 1, "--local-directory", "scratch", *options
        self._start(name, "worker", self.address, *options, packages=packages)
        wait_until(lambda: "Registered to" in self.log(name))

    def log(self, name):
        return (self.folder / name / "log").read_text()

    def files(self, name):
        return sorted(
            path.name for path in (self.folder / name).glob("scratch/**/wattnas-*/images/*")
        )

    def family(self, name):
        root = psutil.Process(self.processes[name].pid)
        return [root, *root.children(recursive=True)]

    def kill(self, name):
        """As pre-emption might: the processes that train go first."""
        for process in reversed(self.family(name)):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.processes.pop(name).wait()

    def close(self):
        for name in reversed([*self.processes]):
            self.kill(name)

    def _start(self, name, *arguments, packages=None):
        (home := self.folder / name).mkdir(exist_ok=True)
        loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        command = [sys.executable, "-m", "dask", *map(str, (*arguments, *loopback, *self.options))]
        environment = os.environ | {"TMPDIR": str(home), "PYTHONPATH": str(packages or "")}
        with (home / "log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                command, cwd=home, env=environment, stdout=log, stderr=log
            )

    @staticmethod
    def _whole(file):
        return file.exists() and (text := file.read_text()).rstrip().endswith("}") and text


@pytest.fixture
def until():
    return wait_until


@pytest.fixture
def new_dask(tmp_path):
    """Starts a scheduler, with options that its workers get too."""
    clusters = []

    def start(*options):
        (folder := tmp_path / f"cluster{len(clusters)}").mkdir()
        clusters.append(Dask(folder, options))
        clusters[-1].start_scheduler()
        return clusters[-1]

    yield start
    for cluster in clusters:
        cluster.close()


@pytest.fixture
def closed_port():
    """Bound, so that nothing else can take it, but not listening."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]
