"""The contract of every strategy, and what a table search promises."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest

import wattnas
from wattnas.engine.strategies.base import STRATEGIES, Proposal, Strategy
from wattnas.errors import UserError

BUILT_IN = ["evolution", "guided", "pareto", "random", "top-k"]
MERITS = {"skip": 0.0, "pool": 0.3, "small": 0.8, "large": 1.2}
JOULES = {"skip": 0.1, "pool": 1.0, "small": 2.0, "large": 6.0}


@pytest.fixture(scope="module")
def frame():
    """1,024 chains of five operations, of which the early ones matter most."""
    chains = list(itertools.product(MERITS, repeat=5))
    merit = np.array([[MERITS[name] for name in chain] for chain in chains]) @ [5, 4, 3, 2, -1]
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "architecture": [
                f"input  {' '.join(c)} output : 0>1 1>2 2>3 3>4 4>5 5>6" for c in chains
            ],
            "valid_accuracy": 1 - 0.2 * np.exp(-merit / 12 + rng.normal(0, 0.01, len(chains))),
            "test_accuracy": rng.random(len(chains)),
            "joules_per_image": [1 + sum(map(JOULES.get, chain)) for chain in chains],
            "train_seconds": 100.0,
        }
    )


@pytest.fixture
def search(frame, tmp_path):
    numbers = itertools.count()

    def run(table=frame, out=None, **settings):
        table.to_parquet(path := tmp_path / "table.parquet")
        return wattnas.search(path, out=tmp_path / (out or f"run{next(numbers)}"), **settings)

    return run


def queried(run):
    return [pick.architecture for pick in run.candidates]


@pytest.mark.parametrize("strategy", BUILT_IN)
def test_a_strategy_repeats_resumes_and_never_asks_twice(search, strategy):
    settings = {"strategy": strategy, "train_first": 10, "population": 8}
    whole = queried(search(evaluations=30, **settings))
    search(out="resumed", evaluations=17, **settings)
    assert queried(search(out="resumed", evaluations=30, **settings)) == whole
    assert len(set(whole)) == 30


@pytest.mark.parametrize("strategy", BUILT_IN)
def test_a_strategy_sees_only_what_it_paid_for(search, frame, strategy):
    settings = {"strategy": strategy, "evaluations": 24, "population": 8}
    asked = queried(search(**settings))
    hidden = frame.assign(test_accuracy=1 - frame["test_accuracy"])
    hidden.loc[~frame["architecture"].isin(asked), ["valid_accuracy", "joules_per_image"]] = 0.5
    assert queried(search(hidden, **settings)) == asked


@pytest.mark.parametrize("strategy", BUILT_IN)
def test_a_strategy_ends_when_the_table_is_exhausted(search, frame, strategy):
    twin = frame[:1].assign(
        architecture="output skip skip skip skip skip input : 6>5 5>4 4>3 3>2 2>1 1>0"
    )
    run = search(pd.concat([frame[:25], twin]), strategy=strategy, evaluations=99, train_first=5)
    assert run.finished
    assert len(run.candidates) == 25


def test_guided_finds_the_best_and_records_its_predictions(search, frame):
    run = search(evaluations=30, cost="none")
    assert run.record.ledger.verdict.best_rank <= 2
    guided = run.frame().dropna(subset="predicted_accuracy")
    assert len(guided) == 18
    assert (guided["predicted_accuracy"] - guided["valid_accuracy"]).abs().median() < frame[
        "valid_accuracy"
    ].std() / 2
    assert (
        guided["valid_accuracy"].between(guided["predicted_low"], guided["predicted_high"]).mean()
        > 0.6
    )


def test_guided_learns_to_keep_to_a_limit(search):
    run = search(evaluations=40, cost="none", max_joules=10)
    assert run.best().joules_per_image <= 10
    assert np.mean([pick.joules_per_image <= 10 for pick in run.candidates[12:]]) > 0.8


def test_a_table_search_reports_rows_as_the_table_has_them(frame, tmp_path, cli):
    gappy = frame.assign(score=frame["valid_accuracy"].where(frame.index % 2 == 0))
    gappy.to_csv(tmp_path / "table.csv", index=False)
    options = ["--target", "score", "--strategy", "top-k", "--evaluations", 20, "--out", "run"]
    assert "times less than all rows." in cli("search", "table.csv", *options, cwd=tmp_path).stdout

    shown = json.loads(cli("show", tmp_path / "run", "--json").stdout)
    rows = gappy.set_index("architecture")
    for item in shown["front"]:
        row = rows.loc[item["architecture"]]
        assert item["valid_accuracy"] == pytest.approx(row["score"])
        assert item["test_accuracy"] == pytest.approx(row["test_accuracy"])
        assert (item["energy_source"], item["watts"]) == ("table", None)
    best = shown["front"][-1]["valid_accuracy"]
    assert shown["table"]["best_rank"] == (gappy["score"] > best + 1e-12).sum() + 1
    assert shown["table"]["training_seconds"] == 2000
    assert shown["table"]["speed_up"] == pytest.approx(512 / 20, rel=0.05)
    assert "searched a table" in cli("export", "run", "m.onnx", cwd=tmp_path, succeeds=False).stderr


def test_a_table_that_cannot_be_searched_says_why(search, frame):
    with pytest.raises(UserError, match="joules_per_image"):
        search(frame.drop(columns="joules_per_image"), cost="energy")
    with pytest.raises(UserError, match="train_seconds is not an accuracy"):
        search(target="train_seconds")


def test_a_run_serves_as_a_table(digits_run, tmp_path):
    replay = wattnas.search(digits_run.folder, out=tmp_path, evaluations=99, strategy="random")
    assert sorted(queried(replay)) == sorted(queried(digits_run))


def test_a_strategy_of_ones_own_plugs_in(search, monkeypatch):
    monkeypatch.setitem(STRATEGIES, "climb", None)

    class Climb(Strategy):
        name = "climb"

        def propose(self, situation):
            if not situation.scored:
                return Proposal(situation.sample())
            best = max(situation.scored, key=lambda each: each.stages[0].valid_accuracy)
            return Proposal(situation.mutant(best), best, notes={"height": best.id})

    run = search(strategy="climb", evaluations=15, cost="none")
    assert all(pick.height == pick.parent for pick in run.candidates[1:])
    improved = sum(p.valid_accuracy > run[p.parent].valid_accuracy for p in run.candidates[1:])
    assert run.record.summary()["mutations"] == {
        "neighbour": {"children": 14, "valid": 14, "survived": improved, "improved": improved}
    }


def test_runs_of_an_experiment_have_seeds_of_their_own(frame, tmp_path, cli):
    frame.to_parquet(tmp_path / "table.parquet")
    command = ["search", "table.parquet", "--strategy", "random", "--evaluations", 5]
    cli(*command, "--runs", 2, "--out", "all", cwd=tmp_path)
    cli(*command, "--runs", 2, "-r", 1, "--out", "one", cwd=tmp_path)
    first, second = (queried(wattnas.open(tmp_path / "all" / f"run_{k}")) for k in (0, 1))
    assert first != second == queried(wattnas.open(tmp_path / "one" / "run_1"))
    assert not (tmp_path / "one" / "run_0").exists()
