import subprocess
import sys
import tracemalloc
from random import Random

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from wattnas.predictors import GaussianProcess, SavedPredictor, gaussian, kernel


@pytest.mark.parametrize(
    ("name", "target", "rows", "tau"),
    [
        ("nasbench101", "valid_accuracy", 172, 0.77),
        ("nasbench101", "train_seconds", 100, 0.93),
        ("nasbench201", "valid_accuracy", 156, 0.85),
    ],
)
def test_it_ranks_real_cells_within_honest_intervals(reference_data, name, target, rows, tau):
    table = pd.read_parquet(reference_data / f"{name}.parquet", columns=["architecture", target])
    taus, coverages = [], []
    for seed in range(3):
        texts, true = table.dropna().sample(rows + 2000, random_state=seed).to_numpy().T
        predictor = GaussianProcess().fit(texts[:rows], true[:rows])
        taus.append(predictor.evaluate(texts[rows:], true[rows:]).kendall_tau)
        low, high = predictor.forecast(texts[rows:]).interval(0.9)
        coverages.append(np.mean((low <= true[rows:]) & (true[rows:] <= high)))
    assert np.mean(taus) > tau
    assert 0.85 < np.mean(coverages) < 0.95


def test_it_learns_a_cost_from_the_options_of_layers():
    random, texts, costs = Random(0), [], []
    for _ in range(200):
        layers, cost, channels, pixels = [], 0, 3, 1024
        for _ in range(4):
            width, down = random.choice([8, 16, 32, 64]), random.choice(["none", "pool"])
            layers.append(f"layer:block width:{width} down:{down}")
            cost += pixels * channels * width
            channels, pixels = width, pixels / 4 if down == "pool" else pixels
        texts.append(" ".join(layers))
        costs.append(cost)
    predictor = GaussianProcess().fit(texts[:60], costs[:60])
    assert predictor.evaluate(texts[60:], costs[60:]).kendall_tau > 0.8


def test_it_is_less_sure_far_from_what_it_has_seen(toy_space):
    texts, accuracies = toy_space(60)
    long_chain = "conv " * 20 + ": " + " ".join(f"{v}>{v + 1}" for v in range(19))
    forecast = GaussianProcess().fit(texts, accuracies).forecast([long_chain, *texts])
    assert forecast.std[0] > 2 * np.median(forecast.std[1:])
    assert forecast.median[0] > accuracies.max()


def test_it_works_on_negative_targets(toy_space):
    texts, accuracies = toy_space(160)
    errors = np.log(1 - accuracies)
    assert GaussianProcess().fit(texts[:60], errors[:60]).evaluate(texts[60:], errors[60:]).r2 > 0.9


def test_a_large_table_is_shared_by_experts_and_networks(
    toy_space, renumbered, tmp_path, monkeypatch
):
    monkeypatch.setattr(gaussian, "_ROWS_FOR_NETWORKS", 20)
    monkeypatch.setattr(kernel, "_ROWS_PER_EXPERT", 256)
    train, (texts, accuracies) = toy_space(300), toy_space(100, seed=1)
    predictor = GaussianProcess(warp="ranks", networks=1).fit(*train)
    predicted = predictor.predict(texts)
    assert predictor.evaluate(texts, accuracies).kendall_tau > 0.75
    assert predictor.predict(map(renumbered, texts)) == pytest.approx(predicted, abs=1e-6)
    alone = GaussianProcess(warp="ranks", networks=0).fit(*train)
    assert alone.predict(texts) != pytest.approx(predicted, abs=1e-6)

    SavedPredictor(predictor).save(tmp_path / "file")
    loaded = SavedPredictor.load(tmp_path / "file").predictor
    assert loaded.forecast(texts).median == pytest.approx(predicted, abs=1e-9)


def test_a_small_fit_does_not_import_torch():
    script = (
        "import sys; from wattnas.predictors import make_predictor;"
        "make_predictor().fit(['a :', 'b :'], [1, 2]).forecast(['c :']);"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_ranking_holds_few_graphs_at_once_however_many_or_large(toy_space):
    texts, accuracies = toy_space(100)
    predictor = GaussianProcess().fit(texts, accuracies)
    long_chain = "conv " * 150 + ": " + " ".join(f"{v}>{v + 1}" for v in range(149))
    for architectures in texts * 200, [*texts * 2, long_chain]:
        tracemalloc.start()
        predictor.predict(architectures)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 20e6


def test_it_works_on_one_thread_and_leaves_the_callers_number_as_it_was(toy_space, monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen, mean = set(), kernel.Posterior.mean
    monkeypatch.setattr(kernel.Posterior, "mean", lambda *a: seen.update(threads()) or mean(*a))
    monkeypatch.setattr(gaussian, "learn_kernel", lambda *a: seen.update(threads()) or a[2])
    with threadpool_limits(2, "blas"):
        before, (texts, accuracies) = threads(), toy_space(10)
        predictor = GaussianProcess().fit(texts, accuracies)
        predictor.predict(texts), predictor.forecast(texts)
        assert (seen, threads()) == ({1}, before)
