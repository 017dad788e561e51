"""The figures in docs/predictors.md.

    OMP_NUM_THREADS=1 python benchmarks/predictors.py DATA [--only speed ...]

DATA is a folder with nasbench101.parquet and nasbench201.parquet.
"""

import argparse
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import kendalltau

from wattnas.architecture import nasbench101
from wattnas.architecture.graph import canonical
from wattnas.predictors import GaussianProcess, make_predictor
from wattnas.predictors.comparison import draw_splits
from wattnas.spaces.table import Table

START_MODEL_ID = 20_000  # No setting was chosen on these splits.
SPLITS = 10
ROWS_FOR_COVERAGE = 5000


def accuracy101(data):
    ranking(data, "nasbench101", "valid_accuracy", "test_accuracy", (100, 172, 424, 4236))


def accuracy201(data):
    ranking(data, "nasbench201", "valid_accuracy", "test_accuracy", (156, 1563))


def time101(data):
    ranking(data, "nasbench101", "train_seconds", "train_seconds", (100,))


def ranking(data, name, target, truth, sizes):
    """Kendall's tau of the default on all other cells, and the coverage of its 90% intervals."""
    table = Table.read(data / f"{name}.parquet")
    texts = np.array(table.architectures, object)
    labels, true = table.column(target).to_numpy(), table.column(truth).to_numpy()
    # NAS-Bench-201 spells many functions in several ways, which flatters any predictor.
    forms = [canonical(graph) for graph in table.graphs] if name == "nasbench201" else None
    for size in sizes:
        results = []
        splits = draw_splits(texts, labels, true, size, None, START_MODEL_ID + size)
        for train, test in islice(splits, SPLITS):
            started = time.process_time()
            predictor = GaussianProcess().fit(texts[train], labels[train])
            result = {"fit seconds": time.process_time() - started}
            predicted = predictor.predict(texts[test])
            result["tau"] = kendalltau(predicted, true[test])[0]
            if forms:
                known = {forms[row] for row in train}
                new = [forms[row] not in known for row in test]
                result["tau without twins"] = kendalltau(predicted[new], true[test][new])[0]
            rows = test[~np.isnan(labels[test])][:ROWS_FOR_COVERAGE]
            low, high = predictor.forecast(texts[rows]).interval(0.9)
            result["coverage"] = np.mean((low <= labels[rows]) & (labels[rows] <= high))
            results.append(result)
        report(f"{name} {target} from {size}", results)


def speed(data):
    """CPU time to fit on 172 cells and rank 100,000, from text, each in a fresh process."""
    results = []
    for seed in range(3):
        seconds = {}
        for model in ("gp", "gcn"):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                seconds[model] = pool.submit(fit_and_rank_seconds, data, model, seed).result()
        results.append(seconds | {"ratio": seconds["gcn"] / seconds["gp"]})
    report("CPU seconds", results)


def fit_and_rank_seconds(data, model, seed):
    table = Table.read(data / "nasbench101.parquet")
    train = table.having("valid_accuracy").sample(172, seed).frame
    pool = table.sample(100_000, seed).frame["architecture"].tolist()
    # A first fit loads code, which neither side should pay for.
    warm_up = make_predictor(model, **({"epochs": 1} if model == "gcn" else {}))
    warm_up.fit(train["architecture"][:5], train["valid_accuracy"][:5])
    started = time.process_time()
    predictor = make_predictor(model).fit(train["architecture"], train["valid_accuracy"])
    predictor.predict(pool).argsort()
    return time.process_time() - started


def memory(data):
    """Peak memory of `wattnas predictor rank` on all of NAS-Bench-101."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        report("rank all cells", [{"peak GB": pool.submit(rank_all_gigabytes, data).result()}])


def rank_all_gigabytes(data):
    table, command = data / "nasbench101.parquet", [sys.executable, "-m", "wattnas", "predictor"]
    with TemporaryDirectory() as folder:
        for arguments in (
            ["fit", table, "--train-size", "172", "--out", "fitted"],
            ["rank", "fitted", table, "--out", "ranked.csv"],
        ):
            subprocess.run([*command, *arguments], cwd=folder, check=True, capture_output=True)
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit_bytes / 1e9


def large(data):
    """One fit on 20,000 cells, scored against the test accuracy of 20,000 others."""
    table = Table.read(data / "nasbench101.parquet")
    texts = np.array(table.architectures, object)
    labels, true = (table.column(name).to_numpy() for name in ("valid_accuracy", "test_accuracy"))
    train, test = next(draw_splits(texts, labels, true, 20_000, 20_000, START_MODEL_ID))
    started = time.process_time()
    predictor = GaussianProcess().fit(texts[train], labels[train])
    seconds = time.process_time() - started
    tau = predictor.evaluate(texts[test], true[test]).kendall_tau
    report("nasbench101 from 20000", [{"fit seconds": seconds, "tau": tau}])


def cells(data):
    """Our hash and parameter count against the table's, on every cell."""
    table = Table.read(data / "nasbench101.parquet")
    hashes = table.frame["hash"] == [nasbench101.official_hash(graph) for graph in table.graphs]
    counts = table.frame["parameters"] == [nasbench101.parameter_count(g) for g in table.graphs]
    print(f"of {len(table)} cells, {hashes.sum()} hashes and {counts.sum()} counts are equal")


def report(label, results):
    """Means, with standard deviations where there are repeats."""
    figures = []
    for key in results[0]:
        values = [result[key] for result in results]
        spread = f" ({np.std(values, ddof=1):.4f})" if len(values) > 1 else ""
        figures.append(f"{key} {np.mean(values):.4f}{spread}")
    print(f"{label}: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    parts = {
        p.__name__: p for p in (cells, speed, memory, accuracy101, accuracy201, time101, large)
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](arguments.data.resolve())
