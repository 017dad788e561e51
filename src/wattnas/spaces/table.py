"""A table of architectures and their results."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from io import TextIOWrapper
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wattnas.architecture import nasbench101
from wattnas.architecture.graph import Graph, canonical, parse_graph
from wattnas.data.cache import write_output
from wattnas.errors import UserError, suggest
from wattnas.tabular import IN_PERCENT, column_name, numeric_column, read_table, write_csv

logger = logging.getLogger(__name__)

ARCHITECTURE = "architecture"

_ROWS_AT_ONCE = 2**16
_ACCURACY = re.compile(r"accuracy|(?<![a-z])acc(?![a-z])", re.IGNORECASE)
_ABOUT_ACCURACY = re.compile(
    r"(?<![a-z])(std|stdev|sd|sem|var|variance|rank|drop|delta|diff)(?![a-z])", re.IGNORECASE
)
_COST = re.compile(
    r"(?<![a-z])(joules|energy|watts|power|seconds|time|latency|ms|macs|flops|param(eter)?s|"
    r"bytes|memory|size|cost|loss|error|err|mse|rmse|mae|perplexity)(?![a-z])",
    re.IGNORECASE,
)


def is_accuracy(column: str) -> bool:
    """Whether the name says that a column holds accuracies, which are fractions."""
    return bool(_ACCURACY.search(column)) and not _ABOUT_ACCURACY.search(column)


def is_cost(column: str) -> bool:
    """Whether the name says that less is better."""
    return bool(_COST.search(column)) and not is_accuracy(column)


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write Parquet if the name ends in `.parquet`, or else CSV: whole, or not at all."""
    with write_output(path) as stream:
        if path.suffix.lower() == ".parquet":
            frame.to_parquet(stream, index=False, row_group_size=_ROWS_AT_ONCE)
        else:
            with TextIOWrapper(stream, "utf-8", newline="") as text:
                write_csv(frame, text)


@dataclass(frozen=True, eq=False)
class Table:
    """An `architecture` column and numeric columns with gaps. Each part is checked when used."""

    frame: pd.DataFrame
    """Indexed by the line or row that a message should name."""
    path: Path
    _columns: "dict[str, pd.Series[float]]" = field(default_factory=dict, repr=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read Parquet or CSV."""
        frame = read_table(path, expect=[ARCHITECTURE])
        if frame.empty:
            raise UserError(f"{path} has a header but no rows.")
        return cls(frame, path)

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return column_name(column) in self.frame

    @property
    def texts(self) -> "pd.Series[str]":
        """The architectures, unchecked. `architectures` costs a parse of each, and more memory."""
        return self.frame[ARCHITECTURE].astype(str)

    def as_written(self) -> pd.DataFrame:
        """`frame`, but with a CSV's cells as text: a version 1.10 is not the number 1.1."""
        if self.path.suffix.lower() == ".parquet" or not self.path.is_file():
            return self.frame
        return read_table(self.path, expect=[ARCHITECTURE], text=True).loc[self.frame.index]

    def each_graph(self) -> Iterator[Graph]:
        """Row by row, so that a large table's graphs need not all be held."""
        texts = self.texts
        for start in range(0, len(texts), _ROWS_AT_ONCE):
            part = texts.iloc[start : start + _ROWS_AT_ONCE]
            for line, text in zip(part.index, part.tolist(), strict=True):
                try:
                    yield parse_graph(text)
                except UserError as error:
                    raise UserError(f"{self.path}:{line}: {error}") from None

    def check_architectures(self) -> None:
        """Raise `UserError`, with the row, for the first architecture that cannot be parsed."""
        for _ in self.each_graph():
            pass

    @cached_property
    def graphs(self) -> list[Graph]:
        return list(self.each_graph())

    @cached_property
    def architectures(self) -> list[str]:
        """As the table spells them, and checked."""
        self.check_architectures()
        return self.texts.tolist()

    def column(self, name: str) -> "pd.Series[float]":
        """Numbers with NaN for gaps. Accuracies in percent become fractions."""
        if (name := column_name(name)) not in self._columns:
            values = numeric_column(self.frame, name, self.path)
            infinite = values.abs() == np.inf
            self._refuse(infinite, values, "is not finite. Correct it or leave it empty.")
            self._columns[name] = self._as_fractions(values) if is_accuracy(name) else values
        return self._columns[name]

    def numeric(self) -> pd.DataFrame:
        """All columns of numbers."""
        names = self.frame.select_dtypes("number").columns
        return pd.DataFrame({name: self.column(name) for name in names}, index=self.frame.index)

    def check_target(self, name: str) -> None:
        if name not in self:
            others = self.frame.columns.drop(ARCHITECTURE)
            advice = suggest(column_name(name), others) if len(others) else "Add your results."
            raise UserError(f"{self.path} has no column {name} for the --target. {advice}")

    def having(self, *names: str, at_least: int = 1) -> Self:
        """The rows with no gap in these columns."""
        complete = np.all([self.column(name).notna() for name in names], axis=0)
        if (rows := complete.sum()) < at_least:
            raise UserError(
                f"{self.path} has too few rows with a value in {' and '.join(names)}: "
                f"{rows}, where at least {at_least} are needed."
            )
        return self if complete.all() else self.take(np.flatnonzero(complete))

    def sample(self, rows: int | None, seed: int) -> Self:
        """That many random rows, or all if there are no more."""
        if rows is None or rows >= len(self):
            return self
        return self.take(pd.RangeIndex(len(self)).to_series().sample(rows, random_state=seed))

    def take(self, rows: "NDArray[np.intp] | pd.Series[int]") -> Self:
        """The rows at these positions. A column that has been read keeps its unit."""
        columns = {name: values.iloc[rows] for name, values in self._columns.items()}
        return type(self)(self.frame.iloc[rows], self.path, columns)

    def query(self, architecture: str | Graph) -> dict[str, float]:
        """The results of an architecture, however it is numbered, without the gaps."""
        graph = parse_graph(architecture) if isinstance(architecture, str) else architecture
        if (row := self._row_by_hash(graph)) is None:
            row = self._row_by_form.get(canonical(graph))
        if row is None:
            raise UserError(f"{self.path} has no row for {graph.spelled()}.")
        return {str(name): value for name, value in self._results.iloc[row].dropna().items()}

    @cached_property
    def _results(self) -> pd.DataFrame:
        return self.numeric()

    @cached_property
    def _row_by_form(self) -> dict[Graph, int]:
        rows: dict[Graph, int] = {}
        for row, graph in enumerate(self.each_graph()):
            rows.setdefault(canonical(graph), row)
        return rows

    def _row_by_hash(self, graph: Graph) -> int | None:
        """Find a NAS-Bench-101 cell by its hash, which avoids computing every canonical form."""
        if "hash" not in self.frame or not nasbench101.is_valid(graph):
            return None
        rows = np.flatnonzero(self.frame["hash"] == nasbench101.official_hash(graph))
        return int(rows[0]) if len(rows) else None

    def _as_fractions(self, values: "pd.Series[float]") -> "pd.Series[float]":
        self._refuse((values < 0) | (values > 100), values, "is not an accuracy. Write 0 to 1.")
        percent, fractions = values > 1, (values > 0) & (values <= 1)
        if not percent.any():
            return values
        if not IN_PERCENT.search(str(values.name)):
            self._refuse(
                percent if percent.sum() <= fractions.sum() else fractions,
                values,
                "mixes percent with fractions. Write all from 0 to 1, or if all are percent, "
                "add % to the column's name.",
            )
        logger.info("%s: reading %s as percent", self.path, values.name)
        return values / 100

    def _refuse(self, faulty: "pd.Series[bool]", values: "pd.Series[float]", why: str) -> None:
        if faulty.any():
            line, value = faulty.idxmax(), values[faulty].iloc[0]
            raise UserError(f"{self.path}:{line}: {value:g} in column {values.name} {why}")
