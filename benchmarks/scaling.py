"""The scaling figures in docs/benchmarks.md.

    OMP_NUM_THREADS=1 python benchmarks/scaling.py [pool] [busy] [advantage] [--data DIR]

pool       Evaluations a second with one and two local workers, and with two on Dask over loopback.
busy       The share of time for which one coordinator keeps simulated workers busy.
advantage  How much of guided's lead over random is left when many evaluations run at once.
           DIR holds nasbench201.parquet.
"""

import argparse
import heapq
import itertools
import logging
import math
import time
from contextlib import contextmanager
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from distributed import Client, LocalCluster
from table_search import FIRST_SEED, hypervolume_201

import wattnas
from wattnas.architecture.network import Architecture
from wattnas.deploy.validator import Validation
from wattnas.energy.meter import Meter
from wattnas.energy.reading import EnergyReading
from wattnas.engine.exploration import Exploration
from wattnas.inference.part import PartResult
from wattnas.training.modules import Network
from wattnas.training.trainer import TrainResult
from wattnas.training.weights import save_weights
from wattnas.workers.measuring import MeasureTask
from wattnas.workers.pool import WorkerPool
from wattnas.workers.slots import WorkerSlot
from wattnas.workers.train_worker import JobResult

EVALUATION_SECONDS = 30
WARM_UP = 4  # evaluations


class EnoughError(Exception):
    """Ends a search once the part that is timed is over."""


def search_until(enough, **settings):
    """Search `digits` until `enough` holds for its progress."""

    def on_progress(progress):
        if enough(progress):
            raise EnoughError

    with TemporaryDirectory() as folder:
        try:
            wattnas.search(
                "digits", out=folder, on_progress=on_progress, augmentation={"shift": 0}, **settings
            )
        except EnoughError:
            return
    raise AssertionError("The search ended too soon.")


def evaluations_a_second(evaluations, **settings):
    """Of networks that all cost the same, counted from when every worker has started."""
    times, record = [], Exploration._record

    def timed(*arguments):
        record(*arguments)
        times.append(time.monotonic())

    def enough(_):
        return len(times) > WARM_UP + evaluations

    with TemporaryDirectory() as folder, patch.object(Exploration, "_record", timed):
        (grammar := Path(folder, "alike.grammar")).write_text(
            "<features> ::= layer:conv-block num-filters:32\n"
            "<classification> ::= layer:dropout rate:0\n"
            "<softmax> ::= layer:fc\n"
            "<learning> ::= learning:adamw [lr,float,1,0.001,0.01]\n"
        )
        module = {"rule": "features", "fewest": 3, "most": 3, "initial": [3]}
        space = {"grammar": grammar, "structure": {"modules": [module], "macros": ["learning"]}}
        fixed = {"strategy": "random", "first_stage_images": 16_384, "device": "cpu"}
        search_until(enough, evaluations=10 * evaluations + 10, **space, **fixed, **settings)
    return evaluations / (times[WARM_UP + evaluations] - times[WARM_UP])


def pool(arguments):
    count = arguments.evaluations
    one, two = (evaluations_a_second(n * count, workers=n) for n in (1, 2))
    with (
        TemporaryDirectory() as folder,
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=folder,
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        dask = evaluations_a_second(2 * count, scheduler=client)
    print(f"One local worker: {one:.2f} evaluations a second")
    print(f"Two local workers: {two / one:.2f} times one")
    print(f"Two Dask workers: {dask / one:.2f} times one, and {dask / two:.2f} times two local")


class Sleeper:
    """A worker that takes from half to one and a half times `seconds` to make a result up."""

    def __init__(self, index, seconds, spans):
        self.slot = WorkerSlot("", f"machine {index}", "cpu", None, 2**30, "simulated")
        self.seconds, self.spans = seconds, spans

    def call(self, config, task, timeout):
        if isinstance(task, MeasureTask):
            seconds = [5e-6 + len(file) / 5e9 for file in task.files]
            conditions = "estimate", "simulated", "onnxruntime", 1, 1, None
            return [EnergyReading(10 * each, each, 30, *conditions) for each in seconds]
        start, rng = time.monotonic(), Random(task.seed)
        seconds = self.seconds * rng.uniform(0.5, 1.5)
        self.spans.append((start, start + seconds))
        network = Architecture.parse(task.architecture, (8, 8, 1), 10)
        images = task.images_before + task.budget.images
        error = min(20 * (network.macs * images) ** -0.25 * rng.lognormvariate(0, 0.1), 0.9)
        part, weights = (
            PartResult(1 - error, network.macs, network.parameters),
            save_weights(Network(network)),
        )
        time.sleep(max(start + seconds - time.monotonic(), 0))
        training = TrainResult(int(task.budget.images), seconds, (1.0,), stopped_early=False)
        return JobResult(weights, training, Validation({"full": part}))


def busy(arguments):
    """Only the workers are simulated. The coordinator's own work is not sped up with them."""
    seconds, spans = EVALUATION_SECONDS / arguments.speed_up, []

    @contextmanager
    def sleepers(settings, folder):
        workers = WorkerPool()
        workers.join([Sleeper(index, seconds, spans) for index in range(arguments.workers)])
        workers.measuring_slot = workers.slots[0]
        yield workers, Meter().track()

    with patch("wattnas.orchestration.assembly.launch_workers", sleepers):
        search_until(
            lambda _: len(spans) >= arguments.rounds * arguments.workers, evaluations=10**6
        )
    starts, ends = np.array(spans).T

    def share(since, until):
        worked = (ends.clip(since, until) - starts.clip(since, until)).sum()
        return worked / (until - since) / arguments.workers

    first, last = starts.min(), starts.max()
    print(
        f"{arguments.workers} workers, {len(spans)} evaluations of {seconds:g} s: "
        f"{share(first, last):.1%} busy, and {share(last - (last - first) / 4, last):.1%} "
        "in the last quarter"
    )


def drive_in_simulated_time(next_work, capacity, tick):
    """Each piece of work takes a random time, so results come late and out of order."""
    rng, order, running, now = Random(0), itertools.count(), [], 0.0
    while True:
        while len(running) < capacity() and (work := next_work()):
            heapq.heappush(running, (now + rng.uniform(0.5, 1.5), next(order), work))
        if not running:
            return
        now, _, work = heapq.heappop(running)
        work.record(work.do())


def advantage(arguments):
    query, score, _ = hypervolume_201(arguments.data)
    seeds = range(FIRST_SEED, FIRST_SEED + arguments.seeds)

    def scores(strategy, capacity):
        with (
            patch("wattnas.engine.exploration.drive", drive_in_simulated_time),
            # With a second rung, guided's predictions lag as they do in training.
            patch.multiple(
                "wattnas.orchestration.tables.TableEvaluator", capacity=capacity, rungs=2
            ),
        ):
            return np.array([score(query(strategy, seed, arguments.queries)) for seed in seeds])

    print(f"Hypervolume on NAS-Bench-201 after {arguments.queries} queries, {len(seeds)} seeds")
    means = []
    for strategy, capacity in (("random", 1), ("guided", 1), ("guided", arguments.workers)):
        means.append((each := scores(strategy, capacity)).mean())
        error = each.std(ddof=1) / math.sqrt(len(each))
        print(f"{strategy}, {capacity} at once: {means[-1]:.3f} ± {error:.3f}", flush=True)
    chance, few, many = means
    print(f"Of the lead, {(many - chance) / (few - chance):.0%} is kept")


def main():
    parts = {"pool": pool, "busy": busy, "advantage": advantage}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--evaluations", type=int, default=20, help="pool: for each worker")
    parser.add_argument("--workers", type=int, default=64, help="busy and advantage")
    parser.add_argument("--rounds", type=int, default=10, help="busy: evaluations for each worker")
    parser.add_argument("--speed-up", type=float, default=4, help="busy: of the evaluations")
    parser.add_argument("--queries", type=int, default=200, help="advantage")
    parser.add_argument("--seeds", type=int, default=3, help="advantage")
    parser.add_argument("--data", type=Path, help="advantage")
    arguments = parser.parse_args()
    chosen = arguments.parts or [*parts]
    if not set(chosen) <= parts.keys():
        parser.error(f"choose from {', '.join(parts)}")
    if "advantage" in chosen and not arguments.data:
        parser.error("advantage needs --data")
    for name in chosen:
        parts[name](arguments)


if __name__ == "__main__":
    main()
