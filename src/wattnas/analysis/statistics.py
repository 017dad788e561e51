"""The statistical tests. Where a sample allows none, its results are NaN."""

import math
from collections.abc import Mapping
from itertools import combinations, count
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

ALPHA = 0.05

Sample = NDArray[np.floating]
Result = dict[str, Any]

_MOST_FOR_SHAPIRO = 5000  # Beyond it, SciPy does not vouch for the p-value.
_MOST_DIVISIONS = 20_000  # of two samples' values, to go through: 8 and 8 have 12,870


def normality(sample: Sample) -> Result:
    """Shapiro-Wilk. `normal` says only that normality is not rejected."""
    sample = sample[:: len(sample) // (_MOST_FOR_SHAPIRO + 1) + 1]
    if len(sample) < 3 or not _varies(sample):
        return {"n": len(sample), "w": math.nan, "p": math.nan, "normal": None}
    w, p = map(float, stats.shapiro(stats.zscore(sample)))
    return {"n": len(sample), "w": w, "p": p, "normal": p >= ALPHA}


def normal_quantiles(sample: Sample) -> tuple[Sample, Sample, Sample]:
    """For a Q-Q plot: the normal distribution's quantiles, the sample's, and the fitted line's."""
    (expected, observed), (slope, intercept, _) = stats.probplot(sample)
    return expected, observed, slope * expected + intercept


def correlation(first: "pd.Series[float]", second: "pd.Series[float]") -> Result:
    """Spearman's correlation, over the places where both have a value."""
    x, y = pd.concat([first, second], axis=1).dropna().to_numpy(float).T
    if len(x) < 3 or not (_varies(x) and _varies(y)):
        return {"n": len(x), "rho": math.nan, "p": math.nan}
    rho, p = map(float, stats.spearmanr(x, y))
    return {"n": len(x), "rho": rho, "p": p}


def compare(groups: Mapping[str, Sample], baseline: str) -> Result:
    """Describe the groups; then Kruskal-Wallis, and Mann-Whitney U for each pair.

    A pair differs significantly if the first test finds any difference, and its own p-value
    stays below `ALPHA` after Bonferroni's correction.
    """
    groups = {name: _rounded(sample) for name, sample in groups.items()}
    reference = float(np.median(groups[baseline])) if baseline in groups else math.nan
    overall = _kruskal_wallis(list(groups.values()))
    pairs = list(combinations(groups, 2))
    tests = []
    for a, b in pairs:
        test = _mann_whitney(groups[a], groups[b], len(pairs))
        significant = overall["p"] < ALPHA and test["p_bonferroni"] < ALPHA
        tests.append({"first": a, "second": b, **test, "significant": significant})
    return {
        "groups": [{"group": name, **_described(each, reference)} for name, each in groups.items()],
        "kruskal_wallis": overall,
        "pairs": tests,
        "too_few": any(
            not _can_differ(len(groups[a]), len(groups[b]), len(pairs)) for a, b in pairs
        ),
        "needed": next(size for size in count(1) if _can_differ(size, size, len(pairs))),
    }


def _rounded(sample: Sample) -> Sample:
    """Equal accuracies, summed in another order, differ in their last bit. They have to tie."""
    return np.array([float(f"{value:.12g}") for value in sample])


def _described(sample: Sample, reference: float) -> Result:
    median = float(np.median(sample))
    return {
        "n": len(sample),
        "mean": float(sample.mean()),
        "sd": float(sample.std(ddof=1)) if len(sample) > 1 else math.nan,
        "median": median,
        "difference": median - reference,
        "shapiro_wilk": normality(sample),
    }


def _kruskal_wallis(samples: list[Sample]) -> Result:
    pooled = np.concatenate(samples)
    if not 1 < len(samples) < len(pooled) or not _varies(pooled):
        return {"h": math.nan, "p": math.nan, "epsilon_squared": math.nan}
    h, p = map(float, stats.kruskal(*samples))
    return {"h": h, "p": p, "epsilon_squared": h / (len(pooled) - 1)}


def _mann_whitney(first: Sample, second: Sample, pairs: int) -> Result:
    """Cliff's delta runs from -1, where all of `first` lies below `second`, to 1."""
    u, p = map(float, stats.mannwhitneyu(first, second))
    # With ties SciPy takes the normal approximation, which gives three runs against three a p of
    # 0.047 where the least that is possible is 0.1. Searches of a table often tie.
    if math.comb(len(first) + len(second), len(first)) <= _MOST_DIVISIONS:
        p = _exact_p(*sorted((first, second), key=len))
    p = 1.0 if math.isnan(p) else p  # All values are the same.
    delta = 2 * u / (len(first) * len(second)) - 1
    return {"u": u, "p": p, "p_bonferroni": min(p * pairs, 1.0), "cliffs_delta": delta}


def _exact_p(smaller: Sample, larger: Sample) -> float:
    """Two-sided, from every division of the ranks. SciPy's own permutations refuse one value."""
    ranks = stats.rankdata(np.concatenate([smaller, larger]))
    sums = np.array(list(combinations(ranks, len(smaller)))).sum(axis=1)
    observed = ranks[: len(smaller)].sum()
    return min(2 * float((sums <= observed).mean()), 2 * float((sums >= observed).mean()), 1.0)


def _can_differ(first: int, second: int, pairs: int) -> bool:
    """Whether samples of these sizes would differ significantly if they did not overlap at all."""
    return math.comb(first + second, first) > 2 * pairs / ALPHA


def _varies(sample: Sample) -> bool:
    """Whether the values differ by more than the rounding of a mean."""
    return bool(np.ptp(sample) > 1e-12 * np.abs(sample).max())
