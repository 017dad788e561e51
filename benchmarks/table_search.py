"""The table figures in docs/benchmarks.md: our strategies beside Optuna's samplers.

    OMP_NUM_THREADS=1 python benchmarks/table_search.py DATA [--only 201 ...] [--methods guided ...]

DATA is a folder with nasbench101.parquet and nasbench201.parquet. Every method pays once for each
distinct row that it queries; repeats and invalid cells are free.
"""

import argparse
import time
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import moocore
import numpy as np
import optuna

import wattnas
from wattnas.architecture import nasbench101
from wattnas.architecture.graph import parse_graph
from wattnas.errors import UserError

FIRST_SEED = 1000  # No setting was chosen on these seeds.
SAMPLERS = {
    "optuna-tpe": optuna.samplers.TPESampler,
    "optuna-nsga2": lambda seed: optuna.samplers.NSGAIISampler(population_size=20, seed=seed),
}
METHODS = ["guided", "pareto", "evolution", "top-k", "random", *SAMPLERS]
OPERATIONS_201 = ["none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3"]
MOST_TRIALS = 10  # for each query; a sampler that only repeats itself then ends with what it has


def queried_by_wattnas(table, strategy, seed, count, target, cost):
    with TemporaryDirectory() as folder:
        settings = {"strategy": strategy, "seed": seed, "target": target, "cost": cost}
        run = wattnas.search(table, out=folder, evaluations=count, **settings)
    return [pick.architecture for pick in run.candidates]


def queried_by_optuna(sampler, suggest, objectives, seed, count):
    """`objectives` has a column for each quantity to minimise, indexed by architecture."""
    study = optuna.create_study(
        directions=["minimize"] * objectives.shape[1], sampler=SAMPLERS[sampler](seed=seed)
    )
    queried, worst = {}, objectives.max().tolist()
    while len(queried) < count and len(study.get_trials(deepcopy=False)) < MOST_TRIALS * count:
        trial = study.ask()
        if architecture := suggest(trial):
            queried[architecture] = objectives.loc[architecture].tolist()
        study.tell(trial, queried.get(architecture, worst))
    return list(queried)


def cell_201(trial):
    edge = lambda to, at: trial.suggest_categorical(f"{at}>{to}", OPERATIONS_201)  # noqa: E731
    nodes = ("|".join(f"{edge(to, at)}~{at}" for at in range(to)) for to in (1, 2, 3))
    return "+".join(f"|{node}|" for node in nodes)


def cells_101(table):
    """The usual encoding: 21 possible edges, and an operation on each of 5 vertices."""
    by_hash = dict(zip(table.frame["hash"], table.architectures, strict=True))
    names = sorted(
        set(table.graphs[0].operations).union(*(g.operations for g in table.graphs[:99]))
    )
    operations = [name for name in names if name not in ("input", "output")]

    def suggest(trial):
        inner = [trial.suggest_categorical(f"vertex {at}", operations) for at in range(5)]
        pairs = (f"{a}>{b}" for a, b in combinations(range(7), 2))
        edges = [edge for edge in pairs if trial.suggest_categorical(edge, [False, True])]
        try:
            graph = parse_graph(f"input {' '.join(inner)} output : {' '.join(edges)}")
        except UserError:
            return None
        return by_hash[nasbench101.official_hash(graph)] if nasbench101.is_valid(graph) else None

    return suggest


def accuracy_101(data, target):
    """Test accuracy of the cell that is best on `target` among the first N queries."""
    table = wattnas.open_table(data / "nasbench101.parquet")
    frame = table.frame.set_index("architecture")

    def query(method, seed, count):
        if method not in SAMPLERS:
            return queried_by_wattnas(table, method, seed, count, target, "none")
        return queried_by_optuna(method, suggest, 1 - frame[[target]], seed, count)

    def score(queried):
        return 100 * frame.at[frame.loc[queried, target].idxmax(), "test_accuracy"]

    suggest = cells_101(table)
    return query, score, (50, 75, 150)


def hypervolume_201(data):
    """Share of the true front's hypervolume, in log error and log energy."""
    table = wattnas.open_table(data / "nasbench201.parquet")
    frame = table.frame.set_index("architecture")
    points = np.log(frame[["joules_per_image"]].assign(error=1 - frame["valid_accuracy"]))
    corner = [points["joules_per_image"].max(), np.log(0.2)]
    whole = moocore.hypervolume(points.to_numpy(), ref=corner)

    def query(method, seed, count):
        if method not in SAMPLERS:
            return queried_by_wattnas(table, method, seed, count, "valid_accuracy", "energy")
        return queried_by_optuna(method, cell_201, points, seed, count)

    def score(queried):
        return moocore.hypervolume(points.loc[queried].to_numpy(), ref=corner) / whole

    return query, score, (40, 80, 200)


BENCHMARKS = {
    "101-test": lambda data: accuracy_101(data, "test_accuracy"),
    "101-valid": lambda data: accuracy_101(data, "valid_accuracy"),
    "201": hypervolume_201,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    for name in arguments.only:
        query, score, counts = BENCHMARKS[name](arguments.data)
        print(f"\n| {name} | {' | '.join(map(str, counts))} | CPU seconds a run |")
        for method in arguments.methods:
            if method in SAMPLERS and name == "101-valid":
                continue  # Their encoding cannot be kept to the 7% of cells that have the column.
            started, seeds = time.process_time(), range(FIRST_SEED, FIRST_SEED + arguments.seeds)
            histories = [query(method, seed, counts[-1]) for seed in seeds]
            seconds = (time.process_time() - started) / len(seeds)
            scores = np.array(
                [[score(history[:count]) for count in counts] for history in histories]
            )
            errors = scores.std(0, ddof=1) / np.sqrt(len(scores))
            cells = (
                f"{mean:.3f} ± {e:.3f}" for mean, e in zip(scores.mean(0), errors, strict=True)
            )
            print(f"| {method} | {' | '.join(cells)} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
