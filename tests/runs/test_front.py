"""Costs that are unknown, or that belong to another target."""

from dataclasses import replace

from wattnas.analysis.rows import meter_of
from wattnas.energy.reading import EnergyReading
from wattnas.runs.front import front_of
from wattnas.runs.records import Candidate, Limits, Stage
from wattnas.spaces.space import Design

READING = EnergyReading(2e-4, 2e-5, 30, "estimate", "Xeon", "onnxruntime 1.30", 1, 1, None)


def front(*models):
    candidates = [
        Candidate(number, Design("layer:fc", macs=10), stages=(Stage(accuracy),), energy=energy)
        for number, (accuracy, energy) in enumerate(models)
    ]
    return [each.id for each in front_of(candidates, "energy", Limits())]


def test_an_unknown_cost_is_not_zero():
    assert front((0.9, READING), (0.5, None), (0.95, None)) == [0]
    assert Limits(seconds=1).usage(Design("layer:fc"), None) > 1
    assert Limits(macs=20, seconds=1).counted_usage(Design("layer:fc", macs=10)) == 0.5


def test_costs_on_different_targets_are_not_ranked_together():
    cheap = replace(READING, joules_per_image=1e-6)
    batched, upgraded = replace(cheap, batch_size=256), replace(cheap, runtime="onnxruntime 1.31")
    assert front((0.9, READING), (0.7, upgraded), (0.99, batched)) == [1, 0]
    assert meter_of(upgraded, "") == "estimated on Xeon"
    assert meter_of(batched, "") == "estimated on Xeon, batch size 256"
