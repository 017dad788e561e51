"""The table that all forms of NAS-Bench-101 are imported to."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_CHECKPOINT = ("train_seconds", "train_accuracy", "valid_accuracy", "test_accuracy")
MEASURES = (*(f"halfway_{name}" for name in _CHECKPOINT), *_CHECKPOINT, "train_joules")
"""What one training run records. Only EC-NAS-Bench has the last."""


def results_table(
    cells: Sequence[tuple[str, str, int]], runs: Mapping[int, NDArray[np.float32]]
) -> pd.DataFrame:
    """Join cells (architecture, hash, parameters) and, by epochs, their [cell, run, measure].

    `valid_accuracy_36_run2` is one run, `valid_accuracy_36` the mean over the runs, and
    `valid_accuracy` that mean at the largest number of epochs. Columns with only NaN are left out.
    """
    longest, means = {}, {}
    singles: dict[str, NDArray[np.float32]] = {}
    for epochs in sorted(runs):
        for measure, values in zip(MEASURES, runs[epochs].T, strict=False):
            if np.isnan(values).all():
                continue
            singles |= {f"{measure}_{epochs}_run{run}": v for run, v in enumerate(values, 1)}
            if not measure.startswith("halfway"):
                mean = pd.DataFrame(values.T, dtype=float).mean(axis=1)
                means[f"{measure}_{epochs}"] = mean
                if epochs == max(runs):
                    longest[measure] = mean
    identity = pd.DataFrame(cells, columns=["architecture", "hash", "parameters"])
    return pd.DataFrame({**dict(identity), **longest, **means, **singles}, copy=False)
