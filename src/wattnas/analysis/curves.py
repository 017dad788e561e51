"""Means over runs at each step: of a metric, and of the shares of the kinds of layer."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from wattnas.analysis.experiments import Selection
from wattnas.analysis.rows import SHARE

_STEPS_IN_A_TABLE = 6


def mean_over_runs(rows: pd.DataFrame, key: str) -> pd.DataFrame:
    """For each step: the `mean` of the `runs` that reached it, and Student's 95% interval.

    Each run counts once, however many members it has. One run gives no interval.
    """
    by_step = rows.groupby(["step", "run"])[key].mean().dropna().groupby("step")
    mean, runs = by_step.mean(), by_step.count()
    half = stdtrit(runs - 1, 0.975) * by_step.std() / np.sqrt(runs)
    return pd.DataFrame({"mean": mean, "low": mean - half, "high": mean + half, "runs": runs})


def binned(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """`rows` with their steps joined into about `most` groups, each named after its last."""
    if rows["step"].nunique() <= most:
        return rows
    first, last = rows["step"].min(), rows["step"].max()
    width = -(-(last - first + 1) // most)
    return rows.assign(step=last - (last - rows["step"]) // width * width)


def layer_shares(rows: pd.DataFrame) -> pd.DataFrame:
    """A column for each kind that occurs, by name, and a row for each step and run."""
    rows = rows.dropna(subset="layers")
    kinds = sorted(name for name in rows.columns if name.startswith(SHARE) and rows[name].any())
    shares = rows[kinds].fillna(0.0).groupby([rows["step"], rows["run"]]).mean()
    return shares.rename(columns=lambda name: name.removeprefix(SHARE))


def composition_table(selection: Selection) -> list[dict[str, object]]:
    """Each kind's mean share and its deviation over runs, at a few evenly spaced steps."""
    by_step = layer_shares(selection.course).groupby("step")
    means, deviations = by_step.mean(), by_step.std()
    places = np.linspace(0, len(means) - 1, min(len(means), _STEPS_IN_A_TABLE)).astype(int)
    return [
        {"layer": kind, "step": step, "mean": means[kind][step], "sd": deviations[kind][step]}
        for kind in means.columns
        for step in means.index[places].tolist()
    ]


def median_composition(selection: Selection) -> dict[str, float]:
    """Each kind's median, over the steps, of its mean share."""
    medians = layer_shares(selection.course).groupby("step").mean().median()
    return {str(kind): float(share) for kind, share in medians.items()}
