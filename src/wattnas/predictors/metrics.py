"""How well predictions match the truth."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


@dataclass(frozen=True)
class Scores:
    """A score is NaN where it is undefined, as a correlation with a constant is."""

    kendall_tau: float
    pearson: float
    r2: float
    mse: float
    mae: float

    @classmethod
    def of(cls, predicted: ArrayLike, true: ArrayLike) -> Self:
        predicted, true = np.asarray(predicted, float), np.asarray(true, float)
        both_vary = np.ptp(predicted) > 0 and np.ptp(true) > 0
        mse = float(np.mean((predicted - true) ** 2))
        return cls(
            kendall_tau=float(stats.kendalltau(predicted, true)[0]) if both_vary else math.nan,
            pearson=float(np.corrcoef(predicted, true)[0, 1]) if both_vary else math.nan,
            r2=1 - mse / float(true.var()) if np.ptp(true) > 0 else math.nan,
            mse=mse,
            mae=float(np.mean(np.abs(predicted - true))),
        )
