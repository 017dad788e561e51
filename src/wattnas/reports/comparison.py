"""What the report finds between experiments, and between their partitions."""

from collections.abc import Iterator, Sequence
from typing import Literal

import pandas as pd

from wattnas.analysis import metrics as m
from wattnas.analysis.curves import mean_over_runs
from wattnas.analysis.experiments import Experiment, Selection, common_axis
from wattnas.analysis.metrics import Metric, by_basis
from wattnas.analysis.outcomes import hypervolumes, picks
from wattnas.analysis.rows import stacked
from wattnas.analysis.statistics import Result, Sample, compare
from wattnas.reports.description import named

Samples = Literal["runs", "generations"]
"""What counts as one observation: a run's result, or a step of the mean curve over all runs."""

HYPERVOLUME = Metric("hypervolume", "Hypervolume")


def mean_metrics(experiments: Sequence[Experiment]) -> dict[str, Metric]:
    """Return every metric by key, with the name and the digits of a mean over these runs."""
    rows = stacked(run.candidates.head(1) for each in experiments for run in each.runs)
    means = {key: metric.within(rows).averaged() for key, metric in m.METRICS.items()}
    return means | {HYPERVOLUME.key: HYPERVOLUME}


def comparisons(experiments: Sequence[Experiment], baseline: str, samples: Samples) -> list[Result]:
    """Return a comparison for each metric, and for each meter if readings come from several."""
    axis = common_axis(experiments)
    if samples == "runs":
        rows = stacked(picks(each, axis) for each in experiments)
        source = "last generation's fittest" if axis == "generation" else "most accurate model"
        sampled = f"One value for each run: that of its {source}."
    else:
        rows = stacked(Selection(each, axis).course for each in experiments)
        sampled = f"One value for each {axis}: the mean of the runs' best."
    found: list[Result] = []
    for metric in (m.ACCURACY, m.WATTS, m.JOULES):
        found += _compared(rows, metric, metric, baseline, samples, sampled)

    tested = stacked(picks(each, "evaluation") for each in experiments)
    sampled = "One value for each run: that of its most accurate model on validation data."
    found += _compared(tested, m.TEST_ACCURACY, m.TEST_ACCURACY, baseline, "runs", sampled)

    if volumes := hypervolumes([run for each in experiments for run in each.runs]):
        cost, rows = volumes
        sampled = (
            "One value for each run whose front was tested: the share that it dominates of a box "
            f"around all these fronts, in log test error and log {cost.label(rows).lower()}."
        )
        found += _compared(rows, HYPERVOLUME, cost, baseline, "runs", sampled)
    return found


def _compared(
    rows: pd.DataFrame,
    metric: Metric,
    rests_on: Metric,
    baseline: str,
    samples: Samples,
    sampled: str,
) -> Iterator[Result]:
    for basis, own in by_basis(rows, rests_on).items():
        if groups := dict(_groups(own, metric, samples)):
            doubted = own[own["doubted"] & (metric.is_score or metric is HYPERVOLUME)]
            yield {
                **named(metric, own, basis),
                "samples": samples,
                "sampled": sampled,
                "values": {name: sample.tolist() for name, sample in groups.items()},
                "doubted": [name for name, _ in _groups(doubted, metric, samples)],
                **compare(groups, baseline),
            }


def _groups(rows: pd.DataFrame, metric: Metric, samples: Samples) -> Iterator[tuple[str, Sample]]:
    """A group for each experiment, and another for its early partitions."""
    for title, own in rows.groupby("experiment", sort=False):
        for name, key in ((f"{title}", metric.key), (f"{title} (early)", metric.of("early").key)):
            if key in own and own[key].notna().any():
                values = own[key] if samples == "runs" else mean_over_runs(own, key)["mean"]
                yield name, values.dropna().to_numpy(float)
