import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import product
from urllib.parse import urlencode

import pytest

import wattnas
from wattnas.runs.records import Final

from ..analysis.synthetic import (
    evolve,
    plain_candidate,
    write_run,
    write_run_at_chance,
    write_seeded_run,
)
from .chromium import QUIET

MARKUP = '<img src=x onerror="window.ran=1"><b>%{y}<i> é#&'


@pytest.fixture(scope="session")
def markup():
    return MARKUP


@pytest.fixture(scope="session")
def runs(tmp_path_factory, cli):
    """A folder with every kind of experiment."""
    root = tmp_path_factory.mktemp("dashboard") / "runs"
    for number in range(3):
        evolve(root / "baseline" / f"run_{number}", 40, number, strategy="denser")
        evolve(root / "power" / f"run_{number}", 60, 10 + number, thrift=500, fitness="frugal")
    evolve(root / "guided", 40, 0, by_generation=False)
    write_seeded_run(root / "seeded")
    write_run_at_chance(root / "useless")

    write_run(root / "troubled" / "run_0", finished=False)
    write_run(root / "troubled" / "run_1", plain_candidate(0, None), finished=False)
    write_run(root / "troubled" / "run_2", plain_candidate(0, 0.5), finished=False)
    write_run(root / "troubled" / "run_3")
    (root / "troubled" / "run_3" / "run.sqlite").write_bytes(b"no database" * 100)

    first, failed = plain_candidate(0, 0.9), plain_candidate(1, None, parent=0)
    final = Final(0, first.stages[0], first.energy, 0.5, ((0, 0, 3), (1, 0, 2)))
    design = replace(failed.design, mutations=(MARKUP,), architecture="layer:<i>x layer:fc")
    candidates = replace(first, final=final), replace(failed, design=design, failure="=1+1")
    write_run(root / f"x{MARKUP}", *candidates, classes=(MARKUP, "</script>"), note="</script>")

    _write_table(root.parent / "cells.csv")
    wattnas.search(root.parent / "cells.csv", out=root / "table", evaluations=12, strategy="random")
    _write_fast_denser_results(root.parent / "raw" / "run_0")
    cli("import", root.parent / "raw", root / "imported")
    (root / "baseline" / "run_1" / "run.sqlite").touch()  # The newest experiment opens first.
    return root


def _write_table(path):
    cells = product(("conv", "pool", "wide"), repeat=3)
    lines = [
        f"input {' '.join(cell)} output : 0>1 1>2 2>3 3>4,{0.5 + at * 7 % 27 / 99},{1 + at}"
        for at, cell in enumerate(cells)
    ]
    path.write_text("\n".join(["architecture,valid_accuracy,joules_per_image", *lines]))


def _write_fast_denser_results(folder):
    folder.mkdir(parents=True)
    for generation in range(3):
        individuals = [
            {
                "id": slot,
                "phenotype": f"layer:fc num-units:{8 + 2 * generation + slot} input:-1 "
                "layer:fc act:softmax num-units:10 input:0 learning:adam lr:0.01",
                "fitness": 0.5 + generation / 10 + slot / 100,
                "metrics": {"loss": [2.0, 1.0]},
            }
            for slot in range(2)
        ]
        (folder / f"gen_{generation}.csv").write_text(json.dumps(individuals))


@pytest.fixture(scope="session")
def server(runs):
    """The address of `wattnas view`."""
    command = [sys.executable, "-m", "wattnas", "view", runs, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def browser():
    """Playwright holds an event loop, which the tests of other modules must not meet."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        instance = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield instance.new_context(viewport={"width": 1400, "height": 1000})
        instance.close()


@pytest.fixture
def page(browser, server):
    """It must log no error but a lost connection, and ask nothing of any other server."""
    page, faults = browser.new_page(), []
    own = (server, "file:", "data:", "blob:")
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield page
    page.close()
    assert [each for each in faults if "ERR_CONNECTION_REFUSED" not in str(each)] == []


@pytest.fixture
def visit(page, server):
    return lambda **query: page.goto(f"{server}?{urlencode(query)}")
