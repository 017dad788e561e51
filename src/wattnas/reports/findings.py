"""Everything that the report says, as plain data."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from wattnas.analysis.experiments import Experiment, Selection, common_axis, front_remarks, messages
from wattnas.analysis.outcomes import BRAIN, beside_a_brain, picks, spending
from wattnas.analysis.rows import stacked
from wattnas.analysis.statistics import ALPHA
from wattnas.reports.comparison import Samples, comparisons, mean_metrics
from wattnas.reports.description import describe
from wattnas.reports.summary import summary


def findings(experiments: Sequence[Experiment], baseline: str, samples: Samples) -> dict[str, Any]:
    """docs/report.md describes the keys. What is unknown is None or NaN."""
    rivals = stacked(picks(each, "evaluation") for each in experiments if each.title == baseline)
    compared = comparisons(experiments, baseline, samples)
    return {
        "summary": summary(compared, mean_metrics(experiments), baseline),
        "alpha": ALPHA,
        "baseline": baseline,
        "samples": samples,
        "messages": messages(experiments),
        "remarks": front_remarks([run for each in experiments for run in each.runs]),
        "comparisons": compared,
        "experiments": {
            each.title: _within(each, rivals.iloc[:0] if each.title == baseline else rivals)
            for each in experiments
        },
        "brain": BRAIN,
    }


def _within(experiment: Experiment, rivals: pd.DataFrame) -> dict[str, Any]:
    selection = Selection(experiment, common_axis([experiment]))
    return {
        "settings": experiment.settings,
        "axis": selection.axis,
        "members": selection.members,
        "runs": [asdict(each.progress) | spending(each, rivals) for each in experiment.runs],
        **describe(selection),
        "beside_a_brain": beside_a_brain(picks(experiment, selection.axis)),
    }
