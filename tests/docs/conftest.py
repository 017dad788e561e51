"""A reader of the manual, who types each example of a page, in order, in a folder of stand-ins.

A command that is neither run nor in `NOT_RUN` fails. An example that needs a new input gets it
from `stand_ins`.
"""

import argparse
import io
import json
import logging
import os
import re
import runpy
import shlex
import shutil
import signal
import subprocess
import sys
import textwrap
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from itertools import product
from pathlib import Path
from random import Random
from unittest.mock import patch

import h5py
import numpy as np
import pandas as pd
import pytest
import typer
import waitress.runner
import waitress.server
from PIL import Image
from werkzeug.test import Client

import wattnas
from wattnas.api.tables import as_table
from wattnas.architecture.layers import LAYERS
from wattnas.cli import app, main
from wattnas.data.load import load_images
from wattnas.engine.strategies.base import STRATEGIES
from wattnas.predictors.base import PREDICTORS
from wattnas.settings.files import read_assignment
from wattnas.settings.model import Settings
from wattnas.spaces.grammar_space import DENSER_GRAMMAR
from wattnas.spaces.mutations import MUTATIONS

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}

NOT_RUN = {
    r"^(pip install|python3 -m venv) ": "installs; CI does that before the tests",
    r"^make ": "installs, then runs these very tests or needs a GPU",
    r"^python benchmarks/": "takes from minutes to hours",
    r"^(dask|ssh|srun|sleep) |--scheduler |scheduler=": "needs machines; test_cluster.py stands in",
}
"""Of these, only the options of wattnas and the benchmarks, and make's targets, are checked."""

SHORTER = {
    r"fashion-mnist|\bcifar10\b": "digits",  # which needs no download
    r"(min.accuracy[ =])0\.\d+": r"\g<1>0.01",
    r"(--id )\d+": r"\g<1>0",
    r"(--runs |--splits |--trials |trials=|windows=|\bseconds=)\d+": r"\g<1>1",
    r"(127\.0\.0\.1:)8050": r"\g<1>0",
    r"(wattnas view \S+)": r"\1 --port 0",
    r"\$SLURM_ARRAY_TASK_ID": "0",
}
QUICK = {
    "workers": 1,
    "device": "cpu",
    "finalists": 1,
    "first_stage_images": 1024,
    "augmentation": {"shift": 0},
}
READY_RUNS = ("runs/baseline", "runs/cifar", "runs/power", "runs/random", "runs/thesis")


def blocks(page):
    """Each fenced block's language and text. One with no language may still hold commands."""
    for language, text in re.findall(r"```(\w*)\n(.*?)```", PAGES[page].read_text("utf-8"), re.S):
        typed = language in ("bash", "console") or re.match(
            r"\$ |(\w+=\S+ )*(wattnas|python) ", text
        )
        yield "sh" if typed else language, textwrap.dedent(text)


def commands(text):
    """The words of each command. Where there are prompts, the other lines are output."""
    lines = text.replace("\\\n", "").splitlines()
    pending = ""
    for line in [each[2:] for each in lines if each.startswith("$ ")] or lines:
        pending += line
        try:
            words = shlex.split(pending, comments=True)
        except ValueError:  # a quotation goes on in the next line
            continue
        pending = ""
        yield words[1:] if words[:1] == ["exec"] else words
    assert not pending


def subcommand(words):
    """The command of wattnas that the first `words` name, and the other words."""
    command = typer.main.get_command(app)
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


class Reader:
    def __init__(self, page, pick):
        self.page, self.names = page, {"wattnas": wattnas, "pick": pick, "__name__": "__main__"}

    def read(self):
        for language, text in blocks(self.page):
            for pattern, short in SHORTER.items():
                text = re.sub(pattern, short, text)
            if language == "python":
                code = compile(text, self.page, "exec")
                if not self._excused(text):
                    exec(code, self.names)
            elif language == "sh":
                for words in commands(text):
                    with patch.dict(os.environ), as_in_a_new_process():
                        self._type(words)
            elif language == "js":
                Path("search.json").write_text(text, "utf-8")

    def _type(self, words):
        while words and re.match(r"\w+=", words[0]):
            os.environ.update([words.pop(0).split("=", 1)])
        line = " ".join(words)
        print("$", line)
        if self._excused(line):
            self._check_options(*words)
        elif words:
            for name in re.findall(r"--plugin (\S+\.py)", line):
                Path(name).write_text(plugin_of(self.page), "utf-8")
            self._run(*words)

    @staticmethod
    def _excused(text):
        return any(re.search(pattern, text) for pattern in NOT_RUN)

    @staticmethod
    def _run(program, *arguments):
        if program == "wattnas":
            with (
                patch("sys.argv", [program, *arguments]),
                redirect_stdout(io.StringIO()),
                pytest.raises(SystemExit) as stop,
            ):
                main()
            assert not stop.value.code
        elif program == "waitress-serve":
            assert waitress.runner.run([program, *arguments]) == 0
        else:
            assert program == "openssl", f"Teach the reader {program}, or list it in NOT_RUN."
            subprocess.run([program, *arguments], check=True, capture_output=True)

    @staticmethod
    def _check_options(program, *arguments):
        if program == "wattnas":
            command, words = subcommand(list(arguments))
            assignments = command.make_context(program, words).params.get("assignments") or ()
            Settings.merged(dict(map(read_assignment, assignments)))
        elif program == "make":
            subprocess.run(["make", "-n", *arguments], cwd=ROOT, check=True, capture_output=True)
        elif program == "python":
            parse = argparse.ArgumentParser.parse_args
            with (
                patch("sys.argv", list(arguments)),
                patch("sys.path", [str(ROOT / "benchmarks"), *sys.path]),
                patch("argparse.ArgumentParser.parse_args", lambda it: sys.exit(parse(it))),
                pytest.raises(SystemExit) as stop,
            ):
                runpy.run_path(str(ROOT / arguments[0]), run_name="__main__")
            assert isinstance(stop.value.code, argparse.Namespace)


@contextmanager
def as_in_a_new_process():
    """No class or plugin of a user comes in, and none gets out."""

    def withdraw():
        return [
            (registry, name, registry.pop(name))
            for registry in (LAYERS, MUTATIONS, PREDICTORS, STRATEGIES)
            for name, cls in [*registry.items()]
            if not cls.__module__.startswith("wattnas.")
        ]

    outside = withdraw()
    try:
        yield
    finally:
        withdraw()
        for plugin in Path().glob("*.py"):
            sys.modules.pop(plugin.stem, None)
        for registry, name, cls in outside:
            registry[name] = cls


def plugin_of(page):
    return "\n".join(
        text for kind, text in blocks(page) if kind == "python" and re.search("^class ", text, re.M)
    )


def briefly(function, data, *arguments, **settings):
    """Call `search`, `experiment` or `train` with the smallest budget."""
    Settings.merged({key: settings.pop(key, None) for key in ("budget", "evaluations")})
    goal = {"budget": "1s"} if function.__name__ == "train" else {"evaluations": 2}
    if str(settings.get("out")) in READY_RUNS:  # This example is what makes it.
        shutil.rmtree(settings["out"])
    return function(data, *arguments, **settings | goal | ({} if as_table(data) else QUICK))


def serve_one_page(server):
    path = os.environ.get("WATTNAS_PREFIX", "") + "/"
    page = Client(server.application).get(path, environ_base={"REMOTE_ADDR": "127.0.0.1"})
    server.task_dispatcher.shutdown()
    server.close()
    assert page.status_code == 200


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory, digits_run):
    """A folder with a small version of each input that the manual names."""
    folder = tmp_path_factory.mktemp("stand-ins")
    _write_images(folder)
    _write_tables(folder, digits_run)
    _write_other_tools_files(folder)
    for name in READY_RUNS:
        shutil.copytree(digits_run.folder, folder / name)
    for name in ("mine", "small", "large"):
        digits_run.best().export(folder / f"{name}.onnx")
    (folder / "my.grammar").write_text(next(blocks("grammar.md"))[1], "utf-8")
    return folder


def _write_images(folder):
    digits = load_images("digits").test
    for number, (image, label) in enumerate(zip(digits.images, digits.labels, strict=True)):
        (home := folder / "photos" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(home / f"{number}.png")
    shutil.copytree(folder / "photos", folder / "DATA")
    shutil.copytree(folder / "photos" / "0", folder / "new-photos")


def _write_tables(folder, run):
    random, wiring = Random(0), ["0>1", "1>2", "2>3", "3>4", "4>5", "5>6"]
    table = pd.DataFrame(
        {
            "architecture": " ".join(["input", *chain, "output :", *wiring[: len(chain) + 1]]),
            "valid_accuracy": 0.8 + (chain.count("conv3x3") + random.random()) / 50,
            "test_accuracy": 0.8 + (chain.count("conv3x3") + random.random()) / 50,
            "parameters": random.randrange(10**5, 10**6),
            "joules_per_image": random.random(),
        }
        for depth in (3, 4, 5)
        for chain in product(("conv3x3", "conv1x1", "maxpool3x3"), repeat=depth)
    )
    table[["architecture"]].to_csv(folder / "candidates.csv", index=False)
    measured = table["valid_accuracy"].where(table.index % 10 > 0)
    table.assign(valid_accuracy=measured).to_csv(folder / "results.csv", index=False)
    for name in ("nasbench201.parquet", "DATA/nasbench101.parquet"):
        table.to_parquet(folder / name)
    scored = run.frame()[["architecture"]].assign(synflow=1.0, zico=2.0)
    scored.to_csv(folder / "new-scored.csv", index=False)


def _write_other_tools_files(folder):
    adjacency = np.zeros((1, 7, 7), np.int8)
    adjacency[0, [0, 0, 1, 2], [1, 2, 3, 3]] = 1
    with h5py.File(folder / "nasbench.hdf5", "w") as file:
        file.update(hash=[b"a"], num_vertices=[4], trainable_parameters=[1], adjacency=adjacency)
        file.update(operations=[[-1, 0, 2, -2, 0, 0, 0]], metrics=np.full((1, 4, 3, 2, 4), 0.5))
    shutil.copy(folder / "nasbench.hdf5", folder / "nasbench_full.tfrecord")  # read by its content

    shutil.copy(DENSER_GRAMMAR, folder / "cnn.grammar")
    (folder / "config.json").write_text('{"EVOLUTIONARY": {"lambda": 2}}')
    phenotype = "layer:fc act:softmax num-units:10 bias:True input:-1 learning:adam lr:0.01"
    individual = {"id": 0, "phenotype": phenotype, "fitness": 0.5, "trainable_parameters": 650}
    individual |= {"metrics": {"accuracy_test": 0.5}, "num_epochs": 1, "time": 1.0}
    (run := folder / "experiments" / "run_0").mkdir(parents=True)
    (run / "gen_0.csv").write_text(json.dumps([individual]))


@pytest.fixture
def reader_of(stand_ins, digits_run, tmp_path, monkeypatch):
    """Examples run in this process, to save imports. What they register or set is undone."""
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "home"))
    monkeypatch.setenv("WATTNAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(waitress.server.BaseWSGIServer, "run", serve_one_page)
    for name in ("search", "experiment", "train"):
        monkeypatch.setattr(wattnas, name, partial(briefly, getattr(wattnas, name)))
    logger = logging.getLogger("wattnas")
    monkeypatch.setattr(logger, "handlers", [])
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.getsignal(number))
        stack.enter_context(as_in_a_new_process())
        yield partial(Reader, pick=digits_run.best())


def pytest_generate_tests(metafunc):
    """A module with `HALF` gets every other page of examples: xdist shares out whole files."""
    if hasattr(metafunc.module, "HALF"):
        pages = [page for page in PAGES if {"sh", "python"} & dict(blocks(page)).keys()]
        metafunc.parametrize("page", pages[metafunc.module.HALF :: 2])
    elif "page" in metafunc.fixturenames:
        metafunc.parametrize("page", PAGES)


@pytest.fixture(scope="session")
def manual():
    """For tests, which cannot import this file: `PAGES`, `blocks`, `plugin_of`, `subcommand`."""
    return sys.modules[__name__]
