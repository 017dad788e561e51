from dataclasses import asdict

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

from wattnas.architecture.graph import parse_graph
from wattnas.errors import UserError
from wattnas.predictors import Predictor, compare, make_predictor, tune
from wattnas.predictors.catalogue import spell
from wattnas.predictors.encodings import Encoding, extension
from wattnas.predictors.metrics import Scores


class Memory(Predictor):
    """Predicts 1 for what it was trained on and 0 for all else."""

    def learn(self, examples):
        self.seen = set(examples.graphs)

    def estimate(self, graphs, extras):
        return np.array([graph in self.seen for graph in graphs], float)


def test_scores_follow_their_definitions():
    expected = {"kendall_tau": 1 / 3, "pearson": 0.5, "r2": 0, "mse": 2 / 3, "mae": 2 / 3}
    assert asdict(Scores.of([1, 3, 2], [1, 2, 3])) == pytest.approx(expected)


def test_no_training_architecture_is_tested_even_if_its_row_is_repeated():
    texts = [f"op{number} :" for number in range(20)] * 2
    result = compare({"memory": Memory()}, texts, np.zeros(40), train_size=10, splits=4)
    assert result.splits["mse"].tolist() == [0] * 4


def test_scoring_against_another_column_uses_rows_with_no_target(toy_space):
    texts, accuracies = toy_space(100)
    targets = np.where(np.arange(100) < 40, accuracies, np.nan)
    result = compare({"gp": make_predictor()}, texts, targets, -accuracies, train_size=30, splits=2)
    assert result.splits["test_rows"].min() > 60
    assert result.summary().loc["gp", ("kendall_tau", "mean")] < -0.6
    assert result.summary().loc["gp", ("kendall_tau", "std")] > 0


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_tuning_mends_bad_settings_and_repeats(toy_space, sampler):
    start = make_predictor("linear:alpha=1e6")
    first, again = (tune(start, *toy_space(90), trials=4, sampler=sampler) for _ in range(2))
    assert first[0].kendall_tau > first[-1].kendall_tau
    assert first[0].predictor.alpha < 1e6
    assert make_predictor(spell(again[0].predictor)).alpha == first[0].predictor.alpha


def test_a_predictor_works_in_scikit_learns_own_tools(toy_space):
    assert cross_val_score(make_predictor(), *toy_space(90), cv=3).min() > 0.8


def test_the_thesis_encodings_have_84_and_86_features_and_zero_padding():
    graphs = [parse_graph("input conv3x3 output : 0>1 1>2")]
    [standard], [extra] = Encoding.learn(graphs).standard(graphs), extension(graphs)
    assert (len(standard), len(extra)) == (84, 2)
    assert np.flatnonzero(standard).tolist() == [1, 9, 49 + 1, 49 + 7, 49 + 10]


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        ("forrest", "Did you mean forest"),
        ("forest:tres=3", "Did you mean trees"),
        ("forest:trees=0", "cannot have trees=0"),
        ("forest:extended", "KEY=VALUE"),
        ("linear:encoding=extended", "NAS-Bench-101 cells"),
    ],
)
def test_a_wrong_model_is_refused_with_advice(spelling, message, toy_space):
    with pytest.raises(UserError, match=message):
        make_predictor(spelling).fit(*toy_space(5))
