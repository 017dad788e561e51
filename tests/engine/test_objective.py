import moocore
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattnas.budget.finalists import share_out
from wattnas.engine.objective import best_first, hypervolume_gains, log_error, projected_points
from wattnas.runs.records import Candidate, Stage
from wattnas.spaces.space import Design


@given(st.integers(0, 10**6))
def test_gains_agree_with_the_hypervolume_itself(seed):
    known, new = np.random.default_rng(seed).random((2, 8, 2)).round(1)
    corner = np.array([0.8, 0.9])
    before = moocore.hypervolume(known, ref=corner)
    expected = [moocore.hypervolume(np.r_[known, [point]], ref=corner) - before for point in new]
    assert hypervolume_gains(new, known, corner) == pytest.approx(expected)


def test_a_choice_starts_with_the_most_accurate_and_spreads_along_the_front():
    points = np.array([[0.01, 2.99], [0.5, 3.0], [0.0, 3.0], [0.4, 1.0], [0.9, 0.0]])
    assert best_first(points, 3) == [2, 3, 4]
    assert best_first(points, 9) == [2, 3, 4, 0, 1]
    assert best_first(np.r_[points, [[3.0, -1.0]]], 9)[-1] == 5


def test_one_perfect_score_does_not_make_the_rest_of_the_front_useless():
    points = np.array([[log_error(1.0), 2], [log_error(1.0), 3], [log_error(0.98), 1]])
    assert best_first(points, 2) == [0, 2]


def test_a_longer_training_alone_does_not_win():
    def candidate(*accuracies):
        return Candidate(0, Design("", macs=1), stages=tuple(map(Stage, accuracies)))

    longer, better = projected_points([candidate(0.8, 0.9), candidate(0.85)], "macs")[:, 0]
    assert better < longer


def test_a_deep_network_is_forgiven_a_slow_start_but_less_so_later():
    def first_of(*accuracies):
        candidates = [
            Candidate(0, Design("", macs=1, depth=depth), stages=tuple(map(Stage, each)))
            for depth, each in zip((3, 6), accuracies, strict=True)
        ]
        return ["shallow", "deep"][projected_points(candidates, "macs")[:, 0].argmin()]

    assert first_of([0.55], [0.50]) == "deep"
    assert first_of([0.55], [0.40]) == "shallow"
    assert first_of([0.4, 0.5, 0.55], [0.4, 0.5, 0.50]) == "shallow"


def test_time_that_one_finalist_cannot_use_goes_to_the_others():
    shares = share_out(200, needs={1: 8, 2: 3, 3: 1}, caps={1: 100, 2: 100, 3: 100})
    assert shares == {1: 100, 2: 75, 3: 25}
