"""Kill real searches at random moments, and check that nothing is lost or left behind.

    OMP_NUM_THREADS=1 python benchmarks/kills.py [--kills 50] [--seed 0]

Each search of `digits` is killed up to five times, from start-up to finishing, and then left to
end. Two in three count their evaluations, and must have the history of one that was left alone.
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import psutil

import wattnas

EVALUATIONS, FINALISTS, KILLS_IN_A_RUN = 16, 3, 5
GOALS = {"counted": f"--evaluations={EVALUATIONS}", "timed": "--budget=45s"}
OPTIONS = ["--workers=1", "--cost=macs", "--device=cpu", "--set=augmentation.shift=0"]
OPTIONS += [f"--set=finalists={FINALISTS}", "--set=first_stage_images=512"]
WRITES = {"in a file": "*/.*.partial", "in a commit": "*-journal"}
VICTIMS = ["coordinator", "worker", "all processes", *WRITES]


class Search:
    """One run, with a temporary folder of its own, and the latest command that worked on it."""

    def __init__(self, home, goal):
        self.folder, self.temporary, self.goal = home / "run", home / "tmp", goal
        self.temporary.mkdir(parents=True)
        self.process = None

    def start(self):
        command = [sys.executable, "-m", "wattnas", "search", "digits", "--out", self.folder]
        with self.folder.with_name("log").open("a") as log:
            self.process = subprocess.Popen(
                [*command, self.goal, *OPTIONS],
                env=os.environ | {"TMPDIR": str(self.temporary)},
                stdout=log,
                stderr=log,
            )

    @property
    def running(self):
        return self.process and self.process.poll() is None

    def record(self):
        return wattnas.open(self.folder).record if (self.folder / "run.sqlite").exists() else None

    def family(self):
        """Its processes, orphans too: those that inherited its temporary folder."""
        return [
            each
            for each in psutil.process_iter(["environ", "cmdline"])
            if (each.info["environ"] or {}).get("TMPDIR") == str(self.temporary)
        ]

    def workers(self):
        return [each for each in self.family() if "LokyProcess" in str(each.info["cmdline"])]

    def images(self):
        return [*self.temporary.glob("wattnas-*")]

    def wait_for(self, condition, every=0.05):
        """False if the command ends first."""
        while self.running and not condition():
            time.sleep(every)
        return self.running

    def check_tidy(self, images=True):
        deadline = time.monotonic() + 60
        while left := self.family() + self.images() * images:
            assert time.monotonic() < deadline, left
            time.sleep(0.1)


def results(run):
    """All that a kill must not change."""
    found = set()
    for each in run.candidates if run else ():
        found |= {(each.id, each.design.architecture, repr(stage)) for stage in each.stages}
        if each.final:
            model = wattnas.open(run.folder)[each.id].onnx()
            found.add((each.id, repr(each.final.stage), each.final.test_accuracy, model))
    return found


def history(run):
    stages = [[(s.valid_accuracy, s.images) for s in each.stages] for each in run.candidates]
    front = [(each.id, each.final.test_accuracy) for each in run.front]
    return [each.design for each in run.candidates], stages, front


def progress(run):
    """From 0 to 1 in exploring, and on to 2 in finishing."""
    if not run or not run.ledger.rounds:
        return 0
    if trainees := run.ledger.rounds[0].trainees:
        return 1 + sum(each.progress for each in trainees) / FINALISTS
    return min(len(run.candidates) / EVALUATIONS, 0.99)


def kill(search, victim, moment, rng):
    """Returns the phase that was hit, or None if the search ended first."""
    if not search.running:
        search.start()
        # It is under way once it has made a folder for the images, and deleted any older one.
        older = search.images()
        search.wait_for(lambda: search.images() not in ([], older))
    search.wait_for(lambda: progress(search.record()) >= moment)
    if victim == "worker":
        search.wait_for(search.workers, every=0.3)
    time.sleep(rng.uniform(0, 0.2 if moment > 0 else 3))
    before = results(search.record())
    if victim in WRITES:
        older = {*search.folder.glob(WRITES[victim])}
        search.wait_for(lambda: {*search.folder.glob(WRITES[victim])} - older, every=0.0001)
    workers = search.workers() if victim == "worker" else []
    if not search.running or (victim == "worker" and not workers):
        return None
    if workers:
        workers[0].kill()
    else:
        for each in reversed(search.family()) if victim == "all processes" else ():
            with suppress(psutil.NoSuchProcess):
                each.kill()
        search.process.kill()
        search.process.wait()
        search.check_tidy(images=victim != "all processes")  # Those wait for the next command.
    run = search.record()
    reached, kept = progress(run), results(run)
    assert before <= kept
    if workers:  # A job whose worker dies twice counts as failed.
        search.wait_for(lambda: results(search.record()) != kept)
    return "starting" if reached == 0 else "exploring" if reached < 1 else "finishing"


def finish(search):
    before = results(search.record())
    if not search.running:
        search.start()
    log = search.process.wait(), search.folder.with_name("log").read_text()
    assert log[0] == 0, log[1]
    search.check_tidy()
    run = search.record()
    assert before <= results(run)
    assert run.finished
    assert all(each.final for each in run.front)
    assert not [each.failure for each in run.candidates if "crashed" in str(each.failure)]
    assert not [*search.folder.glob(WRITES["in a file"])]
    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, hits, torn = Random(options.seed), Counter(), Counter()
    with TemporaryDirectory() as scratch:
        undisturbed = history(finish(Search(Path(scratch, "alone"), GOALS["counted"])))
        for number, kind in enumerate(itertools.cycle(["counted", "counted", "timed"])):
            if not (count := min(options.kills - hits.total(), KILLS_IN_A_RUN)):
                break
            search = Search(Path(scratch, str(number)), GOALS[kind])
            moments = sorted(rng.uniform(-0.3, 1.7) for _ in range(count))
            try:
                for victim, moment in zip(rng.sample(VICTIMS, count), moments, strict=True):
                    if not (phase := kill(search, victim, moment, rng)):
                        break
                    hits[victim, phase] += 1
                    torn[victim] += victim in WRITES and any(search.folder.glob(WRITES[victim]))
                run = finish(search)
            finally:
                search.process.kill()
            assert kind == "timed" or history(run) == undisturbed
            print(f"Search {number}, {kind}, is whole. Kills so far: {hits.total()}", flush=True)
    phases = "starting", "exploring", "finishing"
    print("\n| Killed | Starting | Exploring | Finishing | Left a write half done |")
    print("|---|---|---|---|---|")
    for victim in VICTIMS:
        counts = [*(hits[victim, phase] for phase in phases), torn[victim] or ""]
        print(f"| {victim} | {' | '.join(map(str, counts))} |")


if __name__ == "__main__":
    main()
