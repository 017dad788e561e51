"""A candidate's fitness, where higher is better: equations 3.1 to 3.3 of the Cortês thesis."""

import math
from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

from wattnas.errors import UserError, suggest
from wattnas.settings.model import FitnessFunction, Settings

_WEIGHTS = {"f1": 1.0, "f2": 10.0, "f3": 10.0}


def fitness_function(settings: Settings) -> FitnessFunction:
    """Return the function that gives the fitness of a candidate's `Candidate.summary`."""
    fitness = settings.fitness
    if not isinstance(fitness, str):
        return partial(_checked, fitness)
    if fitness == "accuracy":
        return lambda metrics: float(metrics["valid_accuracy"])
    if fitness not in _WEIGHTS:
        advice = suggest(fitness, ["accuracy", *_WEIGHTS])
        raise UserError(f"There is no fitness named {fitness}. {advice}")
    weight = _WEIGHTS[fitness] if settings.power_weight is None else settings.power_weight
    return partial(_of_the_thesis, settings, weight)


def _of_the_thesis(settings: Settings, weight: float, metrics: Mapping[str, Any]) -> float:
    """Return f1, f2 or f3. Without an early output, the full accuracy is also the early one."""
    if not metrics["watts"]:
        raise UserError(f"The fitness {settings.fitness} needs watts. Give the table that column.")
    full: float = metrics["valid_accuracy"]
    early: float = metrics.get("early_valid_accuracy", full)
    reward: float = weight / metrics["watts"]
    if settings.fitness != "f3":
        return min(full, settings.full_threshold) + min(early, settings.early_threshold) + reward
    good_enough = full > settings.full_threshold or early > settings.early_threshold
    return full + early + reward * good_enough


def _checked(function: FitnessFunction, metrics: Mapping[str, Any]) -> float:
    value: object = function(metrics)
    if not isinstance(value, Real) or not math.isfinite(value):
        raise UserError(f"The fitness function returned {value!r}. Return a finite number.")
    return float(value)
