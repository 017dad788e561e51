"""How quickly the dashboard and the report answer, in Chromium, on made-up runs.

    python benchmarks/dashboard_speed.py [--candidates 750 7500] [--repeats 5]

A time runs from the request or the click to the first frame after the last chart was drawn.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

sys.path.append(str(Path(__file__).parents[1]))
from tests.analysis.synthetic import evolve
from tests.dashboard.chromium import QUIET

RUNS = 5
WATTNAS = [sys.executable, "-m", "wattnas"]

# Notes the time of each click, and of the frame after each drawing of a chart or a table's rows.
STOPWATCH = """
window.drawn = 0;
document.addEventListener("click", () => (window.clicked = performance.now()), true);
new MutationObserver((changes) => {
  const inside = ({ target }) => target.closest?.(".scatterlayer, .ag-root");
  if (changes.some(inside)) {
    requestAnimationFrame(() => setTimeout(() => (window.drawn = performance.now())));
  }
}).observe(document, { subtree: true, childList: true, attributeFilter: ["d"] });
"""
SETTLED = "drawn > (window.clicked ?? 0) && performance.now() - drawn > 700"

CONTROLS = {
    "a run, on the front": ("front", ["Run 1 · finished"]),
    "tighten one chart": ("charts", ["Tighten"]),
    "a run, on four charts": ("charts", ["Run 1 · finished"]),
    "best or all, on four charts": ("charts", ["All individuals", "The fittest"]),
    "a run, on the table": ("table", ["Run 0 · finished"]),
}


@contextmanager
def serving(folder):
    command = [*WATTNAS, "view", folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


@contextmanager
def visit(browser, url):
    """With an empty cache."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.add_init_script(STOPWATCH)
        page.goto(url)
        yield page


def seconds_until_drawn(page):
    page.wait_for_function(SETTLED, polling=250)
    return page.evaluate("(drawn - (window.clicked ?? 0)) / 1000")


def timings(browser, folder, repeats):
    start = time.perf_counter()
    with serving(folder) as url:
        yield "the server starts and reads the runs", time.perf_counter() - start
        firsts = []
        for _ in range(repeats):
            with visit(browser, url) as page:
                firsts.append(seconds_until_drawn(page))
        yield "the first chart", median(firsts)
        for name, (tab, labels) in CONTROLS.items():
            with visit(browser, f"{url}?tab={tab}") as page:
                seconds_until_drawn(page)
                answers = []
                for turn in range(repeats):
                    page.get_by_text(labels[turn % len(labels)], exact=True).first.click(force=True)
                    answers.append(seconds_until_drawn(page))
                yield name, median(answers)
    start = time.perf_counter()
    command = [*WATTNAS, "report", folder, "--out", folder / "report.html"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    yield "wattnas report", time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, nargs="+", default=[750, 7500])
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        for count in arguments.candidates:
            with tempfile.TemporaryDirectory() as name:
                for number in range(RUNS):
                    evolve(Path(name, f"run_{number}"), count, seed=number, thrift=300)
                print(f"{RUNS} runs of {count:,} candidates; medians of {arguments.repeats}")
                for what, seconds in timings(browser, Path(name), arguments.repeats):
                    print(f"{seconds:8.2f} s  {what}", flush=True)


if __name__ == "__main__":
    main()
