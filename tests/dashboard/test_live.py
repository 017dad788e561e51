"""The dashboard while runs grow, and while its server is out of reach."""

import re
import shutil
import subprocess
import sys
from itertools import product

import pytest

from ..analysis.synthetic import plain_candidate, write_run
from .driving import PLOT, expect, open_tab, until

UNHURRIED = """
import time
from wattnas.engine.strategies.base import Strategy, at_random

class Unhurried(Strategy):
    name = "unhurried"

    def propose(self, situation):
        time.sleep(0.1)
        return at_random(situation)
"""


@pytest.fixture
def folder(runs):
    yield runs / "live"
    shutil.rmtree(runs / "live", ignore_errors=True)


@pytest.fixture
def search(folder, tmp_path):
    """`wattnas search` on a table, slowed so that it would run for over a minute."""
    cells = enumerate(product(("conv", "pool", "wide"), repeat=6))
    edges = " ".join(f"{at}>{at + 1}" for at in range(7))
    rows = [
        f"input {' '.join(cell)} output : {edges},{0.5 + at * 7 % 729 / 2000},{(1 + at) / 1e6}"
        for at, cell in cells
    ]
    table, plugin = tmp_path / "cells.csv", tmp_path / "unhurried.py"
    table.write_text("\n".join(["architecture,valid_accuracy,joules_per_image", *rows]))
    plugin.write_text(UNHURRIED)
    command = [sys.executable, "-m", "wattnas", "search", table, "--out", folder]
    command += ["--plugin", plugin, "--strategy", "unhurried", "--evaluations", "700"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        yield
        process.kill()


def test_a_running_search_adds_rows_under_an_open_filter_and_a_moved_slider(page, visit, search):
    visit(experiment="live", tab="table")
    total, (left, right) = page.locator("#total"), map(page.get_by_role("slider").nth, (0, 1))
    expect(total).to_have_text(re.compile(r"\d\d candidates"))
    left.press("ArrowRight")
    expect(page).to_have_url(re.compile("evaluations.live=2%2C$"))
    expect(page.locator(".ag-row[row-index='0'] [col-id=id]")).to_have_text("1")
    end = right.get_attribute("aria-valuenow")

    page.locator(".ag-header-cell[col-id=joules_per_image] .ag-header-cell-filter-button").click()
    page.get_by_role("combobox", name="Filtering operator").first.click()
    page.get_by_role("option", name="Less than", exact=True).click()
    field = page.get_by_placeholder("in µJ").first
    field.press_sequentially("300")
    expect(page).to_have_url(re.compile("filter=.*300"))
    expect(total).not_to_have_text(total.inner_text())
    expect(field).to_be_focused()
    expect(field).to_have_value("300")
    expect(page.locator("#matching")).to_have_text(re.compile(r"\d+ of"))
    expect(left).to_have_attribute("aria-valuenow", "2")
    expect(right).not_to_have_attribute("aria-valuenow", end)


def test_a_zoom_outlasts_new_candidates_and_a_lost_connection(page, visit, folder):
    models = plain_candidate(0, 0.5), plain_candidate(1, 0.6, 1.0001e-4)
    journal = write_run(folder / "run_0", *models, finished=False)
    visit(experiment="live")
    front = page.locator("#tab-front")
    until(front, "traces[1].name == 'provisional front' && traces[1].x.length == 2")
    expect(page.get_by_label("Run 0 · unfinished, at 50%")).to_be_checked()
    ticks = front.locator(".xtick").all_text_contents()
    assert len(set(ticks)) == len(ticks) > 2

    box = front.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 200, steps=2)
    page.mouse.up()
    until(front, "axes.yaxis.range[1] < 0.6")
    zoom = front.locator(PLOT).evaluate(
        "({ _fullLayout: a }) => `${a.xaxis.range},${a.yaxis.range}`"
    )

    notice = page.get_by_text("The server does not answer")
    page.route("**/update*", lambda route: route.abort("connectionrefused"))
    expect(notice).to_be_visible()
    journal.commit(plain_candidate(2, 0.9, 2e-4))
    write_run(folder / "run_1", plain_candidate(0, 0.7), finished=False)
    page.unroute("**/update*")
    until(front, "traces[1].x.length == 3 && traces[2]?.y[0] == 0.7")
    until(front, f"`${{axes.xaxis.range}},${{axes.yaxis.range}}` == '{zoom}'")
    expect(notice).to_be_hidden()
    expect(page.get_by_label("Run 1")).to_be_checked()
    assert page.url.endswith("?experiment=live")

    page.route("**/update*", lambda route: route.abort("connectionrefused"))
    page.get_by_label("Run 1").uncheck()
    expect(front.locator(PLOT)).to_be_hidden()
    page.unroute("**/update*")
    expect(open_tab(page, "Settings")).to_contain_text("live, run 0")
