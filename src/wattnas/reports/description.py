"""What the report finds within one experiment."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from wattnas.analysis import metrics as m
from wattnas.analysis.curves import composition_table, mean_over_runs, median_composition
from wattnas.analysis.experiments import Selection
from wattnas.analysis.metrics import Metric, by_basis
from wattnas.analysis.statistics import Result, correlation, normality

CAUSES = (m.ACCURACY, m.LAYERS, m.PARAMETERS)
EFFECTS = (m.WATTS, m.JOULES)


def describe(selection: Selection) -> dict[str, Any]:
    """Return the findings on the curves of the selection's best, as means over runs."""
    return {
        "normality": [
            {**named(metric, rows, basis), **normality(curve.to_numpy())}
            for metric, rows, basis, curve in curves(selection)
        ],
        "correlations": list(_correlations(selection)),
        "composition": composition_table(selection),
        "median_composition": median_composition(selection),
        "partitions": list(_partitions(selection.course)),
    }


def curves(selection: Selection) -> Iterator[tuple[Metric, pd.DataFrame, str, "pd.Series[float]"]]:
    """Each metric that is tested: with its rows, their basis, and its mean at each step."""
    for metric in (*CAUSES, *EFFECTS):
        for basis, rows in by_basis(selection.course, metric).items():
            if len(curve := _mean(rows, metric)):
                yield metric, rows, basis, curve


def _correlations(selection: Selection) -> Iterator[Result]:
    """Along the mean curve, whose steps are not independent; and within each run, which are."""
    everyone = replace(selection, best_only=False).course.drop_duplicates(["run", "id"])
    for cause, effect in product(CAUSES, EFFECTS):
        for basis, rows in by_basis(selection.course, effect).items():
            along = correlation(_mean(rows, cause), _mean(rows, effect))
            if not along["n"]:
                continue
            runs = everyone[everyone["meter"] == basis].groupby("run")
            within = pd.Series(
                [correlation(run[cause.key], run[effect.key])["rho"] for _, run in runs]
            )
            yield {
                "of": cause.key,
                "of_label": cause.label(rows),
                **named(effect, rows, basis),
                **along,
                "within_runs": {key: float(within.agg(key)) for key in ("median", "min", "max")},
            }


def _partitions(course: pd.DataFrame) -> Iterator[Result]:
    """How far the full network lies above its early partition, over the steps."""
    for metric in (m.ACCURACY, *EFFECTS):
        early = metric.of("early")
        for basis, rows in by_basis(course.dropna(subset=[metric.key, early.key]), metric).items():
            if len(gap := _mean(rows, metric) - _mean(rows, early)):
                summary = {key: float(gap.agg(key)) for key in ("min", "mean", "max")}
                yield named(metric, rows, basis) | summary


def _mean(rows: pd.DataFrame, metric: Metric) -> "pd.Series[float]":
    return mean_over_runs(rows, metric.key)["mean"]


def named(metric: Metric, rows: pd.DataFrame, basis: str) -> Result:
    name, label = metric.within(rows).name, metric.label(rows)
    return {"metric": metric.key, "name": name, "label": label, "basis": basis}
