"""Intervals, the margin of `--min-accuracy`, chance and doubt, on runs that are made up."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

from wattnas.api.results import Run
from wattnas.cli.display import describe
from wattnas.data.pixels.resize import ResizeRule
from wattnas.errors import UserError
from wattnas.runs import run as runs
from wattnas.runs.ledger import DataFacts, Header, Ledger, Round, SplitFacts
from wattnas.runs.records import Candidate, Final, Limits, Stage
from wattnas.runs.scores import AccuracyEstimator
from wattnas.spaces.space import Design
from wattnas.training.metrics import effective_size

FULLY = 10**6  # images of training


def run_of(*accuracies, images=FULLY, losses=(0.3,) * 8, others=(), doubt=None):
    """A finished run of four classes, whose finalists cost the more the later they come."""
    stages = [Stage(each, images, 1.0, losses, epochs=images / 900) for each in accuracies]
    finalists = [
        Candidate(n, Design("layer:fc", macs=n + 1), stages=(s,), final=Final(0, s, None, 0.5))
        for n, s in enumerate(stages)
    ]
    splits = SplitFacts(900, 300, 300, 300, 300, chance=0.25, contents="")
    data = DataFacts("my photos", "", tuple("abcd"), ResizeRule(8, 8, 1).to_json(), splits)
    header = Header({"metric": "mean-recall"}, "macs", Limits(), data, "", {}, doubt)
    ledger = Ledger((Round(0, None, 240, None, finished=True, seconds=240),))
    return Run(runs.RunRecord(Path("run"), header, ledger, [*finalists, *others]))


@pytest.mark.parametrize(("right", "images"), [(246, 300), (60, 60), (0, 18), (9409, 10_000)])
def test_a_test_score_has_wilsons_interval(right, images):
    expected = binomtest(right, images).proportion_ci(method="wilson")
    score = AccuracyEstimator(test_images=images).test(right / images)
    assert score.interval == pytest.approx((expected.low, expected.high))


@pytest.mark.parametrize(
    ("value", "images", "text"),
    [
        (0.82, 300, "82% (77-86)"),
        (0.9409, 10_000, "94.1% (93.6-94.6)"),
        (0.997, 450, "99% (98-100)"),
    ],
)
def test_a_score_has_no_more_digits_than_its_images_support(value, images, text):
    assert str(AccuracyEstimator(test_images=images).test(value)) == text


def test_copies_and_rare_classes_count_for_less():
    balanced, each_alone = np.arange(300) % 2, np.arange(300)
    assert effective_size("mean-recall", balanced, each_alone) == 300
    assert effective_size("mean-recall", balanced, each_alone % 100) == 100
    rare = (each_alone < 10).astype(int)
    assert effective_size("accuracy", rare, each_alone) == 300
    assert effective_size("mean-recall", rare, each_alone) == pytest.approx(4 / (1 / 10 + 1 / 290))


def test_the_margin_grows_with_the_candidates_and_shrinks_with_the_images():
    few, many, steady = (
        AccuracyEstimator(valid_images=images, compared=compared).assured(0.8)
        for images, compared in ((300, 1), (300, 130), (5000, 130))
    )
    assert 0.76 < many < few < steady < 0.8


def test_the_cheapest_model_has_to_clear_the_margin(caplog):
    run = run_of(0.71, 0.76, 0.81, 0.82)
    assert [run.cheapest(wanted).id for wanted in (0.65, 0.70, 0.75)] == [0, 1, 2]
    assert not caplog.records
    assert run.cheapest(0.81).id == 3
    assert "No model is assured of 0.81" in caplog.text
    with pytest.raises(UserError, match=r"reaches 0\.83: the best has 0\.82"):
        run.cheapest(0.83)


def test_a_model_at_chance_is_not_on_a_finished_front():
    assert [pick.id for pick in run_of(0.26, 0.5).front] == [1]


@pytest.mark.parametrize(
    ("training", "cause"),
    [
        ({"losses": (0.3,)}, "by heart"),
        ({"losses": (1.39,), "images": 1800}, "only 2 epochs"),
        ({"losses": (1.39,)}, "did not learn even its training images"),
    ],
)
def test_a_run_that_ends_at_chance_says_why(training, cause):
    run = run_of(0.25, 0.26, **training)
    assert cause in describe(run.record)
    with pytest.raises(UserError, match=f"guessing, which scores 25%(.|\n)*{cause}"):
        run.best()


def test_a_table_names_its_metric_and_says_how_to_go_on():
    falling = tuple(np.linspace(1.2, 0.6, 8))
    text = describe(run_of(0.6, 0.7, images=9000, losses=falling).record)
    assert "Scores are mean recall, with a 95% interval" in text
    assert "50% (44-56)" in text
    assert "Still improving when their training ended: 0, 1" in text
    assert "wattnas train 'my photos' --out run --id 1 --budget 2m" in text
    for done in (run_of(0.7, losses=falling), run_of(0.7, images=9000)):
        assert "improving" not in describe(done.record)


def test_doubt_passes_to_the_heirs_of_a_model_and_to_no_other(caplog):
    design, stages = Design("layer:fc", macs=9), (Stage(0.4, 500),)
    others = [
        Candidate(n, design, parent, stages=stages) for n, parent in enumerate([0, None, 1], 1)
    ]
    run = run_of(0.9, images=0, others=others, doubt="Who knows.")
    assert [pick.doubt for pick in run] == ["Who knows.", "Who knows.", None, "Who knows."]
    assert "50% (44-56)?" in describe(run.record)
    assert run.cheapest(0.8).id == 0
    assert "may fall short of 0.8. Who knows." in caplog.text
