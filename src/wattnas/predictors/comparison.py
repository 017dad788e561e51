"""Comparing predictors on the same random splits."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from wattnas.errors import UserError
from wattnas.predictors.base import MIN_ROWS, Predictor
from wattnas.predictors.batch import Array
from wattnas.predictors.metrics import Scores

Rows = NDArray[np.intp]
Texts: TypeAlias = "Sequence[str] | NDArray[np.object_] | pd.Series[str]"

_LABELS = ["model", "split", "test_rows"]


@dataclass(frozen=True)
class Comparison:
    train_size: int
    splits: pd.DataFrame
    """A row per `model` and `split`: `test_rows`, the `Scores`, `fit_seconds`, `query_seconds`."""
    true: Array
    predicted: Mapping[str, Array]
    """By model, for the test rows of the first split, whose labels are `true`."""

    def summary(self) -> pd.DataFrame:
        """A row per model; columns (measure, `mean` or `std`) over the splits."""
        measures = self.splits.drop(columns=_LABELS)
        return measures.groupby(self.splits["model"], sort=False).agg(["mean", "std"])

    def as_records(self) -> list[dict[str, object]]:
        """For each model, each measure's `mean`, `std` and `splits`, with None where undefined."""
        return [
            {"model": model, "test_rows": rows["test_rows"].tolist()}
            | {name: _described(rows[name]) for name in rows.columns.drop(_LABELS)}
            for model, rows in self.splits.groupby("model", sort=False)
        ]


def _described(values: "pd.Series[float]") -> dict[str, object]:
    mean, std, *splits = (
        v if np.isfinite(v) else None for v in (values.mean(), values.std(), *values)
    )
    return {"mean": mean, "std": std, "splits": splits}


def compare(
    predictors: Mapping[str, Predictor],
    architectures: Texts,
    targets: ArrayLike,
    truth: ArrayLike | None = None,
    *,
    extras: ArrayLike | None = None,
    train_size: int,
    test_size: int | None = None,
    splits: int = 5,
    seed: int = 0,
    on_result: Callable[[str], None] = lambda model: None,
) -> Comparison:
    """Fit each predictor to `targets` and score it against `truth` (or `targets`) on other rows.

    NaN marks a gap. Times are wall-clock and include parsing and features.
    """
    texts, labels = pd.Series(architectures, dtype=str), np.asarray(targets, float)
    true = labels if truth is None else np.asarray(truth, float)
    known = np.empty((len(texts), 0)) if extras is None else np.asarray(extras, float)
    records, first = [], {}
    drawn = draw_splits(texts, labels, true, train_size, test_size, seed)
    for split, (train, test) in zip(range(splits), drawn, strict=False):
        for name, template in predictors.items():
            predictor = clone(template).set_params(seed=template.seed + split)
            started = time.perf_counter()
            predictor.fit(texts.iloc[train], labels[train], known[train])
            fitted = time.perf_counter()
            predicted = predictor.predict(texts.iloc[test], known[test])
            times = {"fit_seconds": fitted - started, "query_seconds": time.perf_counter() - fitted}
            scores = asdict(Scores.of(predicted, true[test]))
            records.append({"model": name, "split": split, "test_rows": len(test)} | scores | times)
            if split == 0:
                first[name], first_true = predicted, true[test]
            on_result(name)
    return Comparison(train_size, pd.DataFrame(records), first_true, first)


def draw_splits(
    architectures: Texts,
    targets: Array,
    truth: Array,
    train_size: int,
    test_size: int | None,
    seed: int,
) -> Iterator[tuple[Rows, Rows]]:
    """Endless training and test rows. No test row repeats an architecture of a training row."""
    texts = pd.Series(architectures, dtype=str)
    labelled, scored = np.flatnonzero(~np.isnan(targets)), np.flatnonzero(~np.isnan(truth))
    random = np.random.default_rng(seed)
    while True:
        train = random.permutation(labelled)[:train_size]
        is_trained_on = texts.isin(texts.iloc[train]).to_numpy()
        test = random.permutation(scored[~is_trained_on[scored]])[:test_size]
        if len(train) < max(train_size, MIN_ROWS) or len(test) < MIN_ROWS:
            raise UserError(
                f"{len(labelled)} labelled rows are too few to train on {train_size} and test on "
                f"others, at least {MIN_ROWS} of each. Add rows or change --train-size."
            )
        yield train, test
