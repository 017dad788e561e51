"""Sharing a search between networks from scratch and cuts of backbones."""

from random import Random

import pytest

from wattnas.engine import families
from wattnas.engine.situation import Situation
from wattnas.runs.front import front_of
from wattnas.runs.records import Candidate, Limits, Stage
from wattnas.spaces.space import Design


def situation_of(*models):
    """Each model is (backbone, accuracy at the first rung, multiply-accumulates)."""
    candidates = [
        Candidate(at, Design(str(at), macs=macs, backbone=backbone), stages=(Stage(accuracy, 1),))
        for at, (backbone, accuracy, macs) in enumerate(models)
    ]
    return Situation(candidates, (), set(), Random(0), "macs", Limits(), None, None)


@pytest.mark.parametrize(
    ("cut", "least", "most", "places"),
    [
        (("net", 0.7, 10**7), 0, 0, 6),
        (("net", 0.95, 10**6), 0.3, 0.9, 9),
        (("net", 0.95, 10), 1, 1, 9),
    ],
)
def test_backbones_get_the_share_of_the_front_that_only_they_give(cut, least, most, places):
    situation = situation_of((None, 0.75, 10**4), (None, 0.8, 10**7), cut)
    assert least <= families.share_of_backbones(situation) <= most
    assert families.places_on_the_front(situation, 6) == places


@pytest.mark.parametrize(("accuracy", "chosen"), [(0.81, [2, 1]), (0.79, [1, 0])])
def test_a_cut_that_is_the_best_so_far_is_not_shut_out_by_a_projection(accuracy, chosen):
    situation = situation_of((None, 0.75, 10**4), (None, 0.8, 10**5), ("net", accuracy, 10**7))
    finalists = families.with_the_best_cut(situation, situation.candidates[1::-1])
    assert [each.id for each in finalists] == chosen


@pytest.mark.parametrize(("valid_images", "front"), [(20, [0, 1]), (300, [0])])
def test_on_few_validation_images_a_heads_own_score_counts_for_the_front(valid_images, front):
    cuts = [
        Candidate(at, Design(str(at), macs=1 + at), stages=(Stage(valid, 80, leave_one_out=own),))
        for at, (valid, own) in enumerate([(0.7, 0.6), (0.65, 0.85)])
    ]
    assert [each.id for each in front_of(cuts, "macs", Limits(), valid_images)] == front
