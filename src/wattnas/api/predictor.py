"""Predictors on tables: one function for each `wattnas predictor` command.

Each takes a table as `open_table` does, and raises `UserError`.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Literal, get_args

import numpy as np
import pandas as pd

from wattnas import predictors
from wattnas.api.tables import Source, open_table
from wattnas.architecture.graph import parse_graph
from wattnas.data.images import abridged
from wattnas.errors import UserError, suggest
from wattnas.predictors import GaussianProcess, Predictor, SavedPredictor, make_predictor
from wattnas.predictors.batch import Array
from wattnas.predictors.catalogue import DEFAULT, QUICK
from wattnas.predictors.comparison import Comparison
from wattnas.predictors.correlation import correlations
from wattnas.predictors.tuning import Attempt, Sampler
from wattnas.spaces.table import ARCHITECTURE, Table, is_accuracy, is_cost

logger = logging.getLogger(__name__)

Best = Literal["highest", "lowest"]

_MIN_ROWS = 5
# More rows add little, and the default predictor takes longer for each prediction with every one.
_ROWS_TO_FIT = 20_000
_ROWS_TO_TUNE = 1000  # Tuning fits about a hundred times.
_THESIS_TRAIN_SIZE = 172
_ROWS_TO_CHECK = 1000


def fit(
    table: Source,
    target: str = "valid_accuracy",
    *,
    model: str | Predictor = DEFAULT,
    features: Sequence[str] = (),
    train_size: int | None = None,
    seed: int = 0,
) -> SavedPredictor:
    """Learn `target` from `train_size` random rows that have one: by default 20,000 at most."""
    predictor = _made(model, seed)
    rows = _training_rows(open_table(table), target, train_size, _ROWS_TO_FIT, seed)
    examples = _examples(rows, target, features)
    with _placed_in(rows):
        predictor.fit(*examples)
    return SavedPredictor(predictor, target, tuple(features))


def rank(
    fitted: SavedPredictor | str | PathLike[str],
    table: Source,
    *,
    best: Best | None = None,
    top: int | None = None,
    unmeasured: bool = False,
    interval: bool = False,
    all_columns: bool = False,
) -> pd.DataFrame:
    """`architecture` and `prediction`, best first. Rows keep their line numbers as the index.

    `unmeasured` leaves out what has a value of the target, here or in the training rows.
    `interval` adds `low` and `high`, the ends of a 90% interval; `all_columns` the table's own.
    """
    if best not in (None, *get_args(Best)):
        raise UserError(f"best is {best!r}. {suggest(str(best), get_args(Best))}")
    if top is not None and top < 1:
        raise UserError(f"top is {top}. Ask for 1 or more.")
    saved = fitted if isinstance(fitted, SavedPredictor) else SavedPredictor.load(fitted)
    predictor, rows = saved.predictor, open_table(table)
    if interval and not isinstance(predictor, GaussianProcess):
        raise UserError(f"A {predictor.name} predictor has no --interval. Fit --model gp.")
    rows = _unmeasured(rows, saved) if unmeasured else rows
    texts, extras = rows.texts, _extras(rows, saved.features)
    with _placed_in(rows):
        if interval and isinstance(predictor, GaussianProcess):
            forecast = predictor.forecast(texts, extras)
            low, high = forecast.interval()
            columns = {"prediction": forecast.median, "low": low, "high": high}
        else:
            columns = {"prediction": predictor.predict(texts, extras)}

    sign = 1 if (best or best_end(saved)) == "lowest" else -1
    order = (sign * columns["prediction"]).argsort(kind="stable")[:top]
    if is_accuracy(saved.target or ""):
        columns = {name: values.clip(0, 1) for name, values in columns.items()}
    ranked = rows.frame[[ARCHITECTURE]].iloc[order]
    if all_columns:
        others = rows.as_written().drop(columns=ARCHITECTURE).iloc[order]
        ranked = ranked.join(others.rename(columns={name: f"{name}_in_table" for name in columns}))
    for place, (name, values) in enumerate(columns.items(), 1):
        ranked.insert(place, name, values[order])
    _warn_of_new_operations(predictor, ranked[ARCHITECTURE].head(_ROWS_TO_CHECK).tolist())
    return ranked


def best_end(fitted: SavedPredictor) -> Best:
    """Which predictions `rank` puts first by default, going by the target's name."""
    return "lowest" if is_cost(fitted.target or "") else "highest"


def compare(
    table: Source,
    target: str = "valid_accuracy",
    *,
    models: Sequence[str] = QUICK,
    score_against: str | None = None,
    features: Sequence[str] = (),
    train_size: int | None = None,
    test_size: int = 100_000,
    splits: int = 5,
    seed: int = 0,
    on_result: Callable[[str], None] = lambda model: None,
) -> Comparison:
    """Score `models` on the same splits, each training on 172 rows or 80% of a smaller table."""
    contenders = {name: _made(name, seed) for name in models}
    rows, truth = open_table(table), score_against or target
    labelled = len(_labelled(rows, target))
    targets, true = rows.column(target), rows.column(truth)
    usable = np.flatnonzero(targets.notna() | true.notna())
    rows = rows.take(usable) if len(usable) < len(rows) else rows
    extras = _extras(rows, features, target, truth)
    with _placed_in(rows):
        return predictors.compare(
            contenders,
            rows.texts,
            rows.column(target),
            rows.column(truth),
            extras=extras,
            train_size=train_size or min(_THESIS_TRAIN_SIZE, labelled - max(labelled // 5, 2)),
            test_size=test_size,
            splits=splits,
            seed=seed,
            on_result=on_result,
        )


def tune(
    table: Source,
    target: str = "valid_accuracy",
    *,
    model: str | Predictor = DEFAULT,
    features: Sequence[str] = (),
    sampler: Sampler = "tpe",
    trials: int = 20,
    folds: int = 5,
    train_size: int | None = None,
    seed: int = 0,
    on_attempt: Callable[[Attempt], None] = lambda attempt: None,
) -> list[Attempt]:
    """Cross-validate settings of `model`, by default on 1,000 rows at most. The best is first."""
    predictor = _made(model, seed)
    rows = _training_rows(open_table(table), target, train_size, _ROWS_TO_TUNE, seed)
    examples = _examples(rows, target, features)
    with _placed_in(rows):
        return predictors.tune(
            predictor, *examples, trials=trials, folds=folds, sampler=sampler, on_attempt=on_attempt
        )


def features(table: Source, target: str = "valid_accuracy") -> pd.DataFrame:
    """Pearson's r between properties of the graphs and the table's columns, on rows with a target.

    The target comes first, and the others in the order of their strength with it.
    """
    rows = _labelled(open_table(table), target)
    values = rows.column(target)
    if values.min() == values.max():
        raise UserError(f"{rows.path} has the same {target} in every row. Choose another --target.")
    name = str(values.name)
    matrix = correlations(rows.each_graph(), rows.numeric().assign(**{name: values}))
    order = [name, *matrix[name].drop(name).sort_values(key=abs, ascending=False).index]
    return matrix.loc[order, order]


def _made(model: str | Predictor, seed: int) -> Predictor:
    return make_predictor(model, seed=seed) if isinstance(model, str) else model


def _labelled(table: Table, target: str) -> Table:
    table.check_target(target)
    return table.having(target, at_least=_MIN_ROWS)


def _training_rows(table: Table, target: str, size: int | None, usual: int, seed: int) -> Table:
    if size is not None and size < _MIN_ROWS:
        raise UserError(f"train_size is {size}. A predictor needs {_MIN_ROWS} rows or more.")
    table = _labelled(table, target)
    if size is None and len(table) > usual:
        logger.info(
            f"Learning from {usual:,} random rows of the {len(table):,} that have a {target}. "
            "--train-size sets another number."
        )
    return table.sample(size or usual, seed)


def _examples(
    table: Table, target: str, features: Sequence[str]
) -> tuple[list[str], Array, Array | None]:
    """The arguments of `Predictor.fit`."""
    values = table.column(target)
    if values.nunique() == 1:
        logger.warning(f"{table.path} has the same {target} in every row, so predictions will tie.")
    return table.architectures, values.to_numpy(), _extras(table, features, target)


def _extras(table: Table, features: Sequence[str], *targets: str) -> Array | None:
    """The `features` columns, [row, feature]."""
    columns = [table.column(name) for name in features]
    for column in columns:
        if any(column.name == table.column(target).name for target in targets):
            raise UserError(f"{column.name} is to be predicted, so it cannot be a --feature.")
        if (gaps := column.isna()).any():
            raise UserError(
                f"{table.path}:{gaps.idxmax()}: the feature {column.name} has no value. "
                "Fill it in, or remove the row."
            )
    return np.column_stack(columns) if columns else None


def _unmeasured(table: Table, saved: SavedPredictor) -> Table:
    known = table.texts.isin(saved.predictor.examples.architectures)
    if saved.target and saved.target in table:
        known |= table.texts.isin(table.texts[table.column(saved.target).notna()])
    if known.all():
        raise UserError(
            f"Every architecture of {table.path} has been measured. "
            "Add rows that have no result, or leave out --unmeasured."
        )
    return table.take(np.flatnonzero(~known))


def _warn_of_new_operations(predictor: Predictor, leaders: Sequence[str]) -> None:
    seen = {name for graph in predictor.examples.graphs for name in graph.operations}
    if new := {name for text in leaders for name in parse_graph(text).operations} - seen:
        logger.warning(
            f"The predictor has not learned what these do: {abridged(sorted(new))}. "
            "Check their spelling, or measure some architectures that have them."
        )


@contextmanager
def _placed_in(table: Table) -> Iterator[None]:
    """Predictors are handed their rows, so their errors cannot name the file or the line."""
    try:
        yield
    except UserError as error:
        table.check_architectures()
        raise UserError(f"{table.path}: {error}") from None
