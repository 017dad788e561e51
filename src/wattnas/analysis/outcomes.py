"""What a run comes to: its pick, its hypervolume, and the energy that it spent to get there."""

import math
from collections.abc import Sequence
from typing import Any

import moocore
import numpy as np
import pandas as pd

from wattnas.analysis.experiments import Experiment, common_cost
from wattnas.analysis.history import Axis, RunHistory
from wattnas.analysis.metrics import ACCURACY, JOULES, TEST_ACCURACY, WATTS, Metric, by_basis
from wattnas.analysis.rows import stacked
from wattnas.energy.reading import ESTIMATE

BRAIN = {"watts": 20.0, "seconds_per_image": 0.15, "joules_per_image": 3.0}
"""Orders of magnitude for a person who recognises a picture, with the whole brain counted."""

TOLERANCE = 0.01
"""The validation accuracy that the frugal pick may give up."""

_ERROR_FLOOR = 0.002  # keeps a perfect score finite
_MARGIN = 0.1


def front_rows(history: RunHistory) -> pd.DataFrame:
    """Cheapest first, and so the most accurate last."""
    return history.candidates.iloc[[each.id for each in history.run.front]]


def picks(experiment: Experiment, axis: Axis) -> pd.DataFrame:
    """One row for each run that has a result, chosen on validation data.

    It is the last generation's fittest, or by evaluations the most accurate of the front. A run
    that ended at chance gives its best finalist: leaving it out would flatter its experiment.
    """
    if axis == "generation":
        return stacked(each.course(axis, best_only=True).tail(1) for each in experiment.runs)
    return stacked(map(_best_row, experiment.runs))


def _best_row(history: RunHistory) -> pd.DataFrame:
    return history.candidates.iloc[[history.best.id] if history.best else []]


def hypervolumes(runs: Sequence[RunHistory]) -> tuple[Metric, pd.DataFrame] | None:
    """The cost, and a row for each run with the share of a common box that its front dominates.

    The box lies in log test error and log cost, just around all fronts whose readings compare.
    Validation scores chose the fronts, so they would flatter a run that tried more candidates.
    A run whose front lacks a test score has no row. The empty front of a run that ended at chance
    dominates nothing.
    """
    if not (cost := common_cost(runs)):
        return None
    each_front = (front_rows(each) if each.run.front else _best_row(each) for each in runs)
    fronts = stacked(rows for rows in each_front if rows[TEST_ACCURACY.key].between(0, 1).all())
    fronts = fronts[fronts[cost.key] > 0]
    results = []
    for rows in by_basis(fronts, cost).values() if len(fronts) else ():
        points = np.log(np.c_[1 - rows[TEST_ACCURACY.key] + _ERROR_FLOOR, rows[cost.key]])
        on_front = rows["on_front"].to_numpy()
        boxed = points[on_front] if on_front.any() else points
        best, worst = boxed.min(axis=0), boxed.max(axis=0) + _MARGIN
        points = (points - best) / (worst - best)
        for places in rows.groupby(["experiment", "run"], sort=False).indices.values():
            volume = moocore.hypervolume(points[places], ref=[1, 1]) * on_front[places].all()
            results.append(rows.iloc[places[:1]].assign(hypervolume=volume))
    return (cost, stacked(results)) if results else None


def spending(history: RunHistory, baseline: pd.DataFrame) -> dict[str, Any]:
    """What a run spent, and after how many inferences its frugal pick has saved as much.

    The saving is over its own most accurate model, or over the median of the models `baseline`.
    """
    spent, front = history.run.spent, front_rows(history)
    result: dict[str, Any] = {
        "run": history.number,
        "seconds": spent.seconds or None,
        "joules": spent.joules or None,
        "source": spent.source if spent.joules else None,
        "frugal": None,
    }
    front = front[(front[JOULES.key] > 0) & front[ACCURACY.key].notna()]
    if front.empty:
        return result
    best = front.iloc[-1]
    close = front[front[ACCURACY.key] >= best[ACCURACY.key] - TOLERANCE]
    close = close[close["meter"] == best["meter"]]
    frugal = close.sort_values(JOULES.key).to_dict("records")[0]
    joules = frugal[JOULES.key]
    # Looking rows up costs next to nothing, and says nothing of what training them did.
    debt = spent.joules if spent.joules and frugal["energy_source"] != "table" else math.nan
    rivals = baseline.loc[baseline["meter"] == frugal["meter"]]

    def repaid(by: float) -> float | None:
        return debt / (by - joules) if by > joules else None

    result["frugal"] = {
        **{key: frugal[key] for key in ("id", ACCURACY.key, JOULES.key, "energy_source")},
        **history.run.reliability(history.run.candidates[frugal["id"]]),
        "estimated": ESTIMATE in (spent.source, frugal["energy_source"]),
        "inferences_like_search": debt / joules,
        "inferences_to_repay": repaid(best[JOULES.key]),
        "inferences_to_repay_baseline": repaid(rivals[JOULES.key].median()),
        "accuracy_over_baseline": frugal[ACCURACY.key] - rivals[ACCURACY.key].median(),
    }
    return result


def beside_a_brain(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """The median of these models for each meter, in watts and joules and as shares of a brain's."""
    return [
        {
            "meter": meter,
            "energy_source": own["energy_source"].iloc[0],
            **{metric.key: own[metric.key].median() for metric in (WATTS, JOULES)},
            "share_of_watts": own[WATTS.key].median() / BRAIN[WATTS.key],
            "share_of_joules": own[JOULES.key].median() / BRAIN[JOULES.key],
        }
        for meter, own in rows.dropna(subset=JOULES.key).groupby("meter")
    ]
