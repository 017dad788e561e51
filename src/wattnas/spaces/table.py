"""A table of architectures and their results."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from io import TextIOWrapper
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from wattnas.architecture import nasbench101
from wattnas.architecture.graph import Graph, canonical, parse_graph
from wattnas.data.cache import write_atomically
from wattnas.errors import UserError
from wattnas.tabular import numeric_column, read_table, write_csv

logger = logging.getLogger(__name__)

ARCHITECTURE = "architecture"

_ROWS_AT_ONCE = 2**16
_ACCURACY = re.compile(r"accuracy|(?<![a-z])acc(?![a-z])", re.IGNORECASE)
_ABOUT_ACCURACY = re.compile(
    r"(?<![a-z])(std|stdev|sd|sem|var|variance|rank|drop|delta|diff)(?![a-z])", re.IGNORECASE
)
_COST = re.compile(
    r"(?<![a-z])(joules|energy|watts|power|seconds|time|latency|ms|macs|flops|param(eter)?s|"
    r"bytes|memory|size|cost|loss|error)(?![a-z])",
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
    try:
        with write_atomically(path) as stream:
            if path.suffix.lower() == ".parquet":
                frame.to_parquet(stream, index=False, row_group_size=_ROWS_AT_ONCE)
            else:
                with TextIOWrapper(stream, "utf-8", newline="") as text:
                    write_csv(chain([frame.columns], frame.itertuples(index=False)), text)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error


@dataclass(frozen=True, eq=False)
class Table:
    """An `architecture` column and numeric columns with gaps. Each part is checked when used."""

    frame: pd.DataFrame
    """Indexed by the line or row that a message should name."""
    path: Path

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read Parquet or CSV."""
        frame = read_table(path, expect=[ARCHITECTURE])
        if frame.empty:
            raise UserError(f"{path} has a header but no rows.")
        return cls(frame, path)

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def graphs(self) -> list[Graph]:
        graphs: list[Graph] = []
        try:
            graphs.extend(map(parse_graph, self._texts))
        except UserError as error:
            raise UserError(f"{self.path}:{self.frame.index[len(graphs)]}: {error}") from None
        return graphs

    @property
    def architectures(self) -> list[str]:
        """As the table spells them."""
        _ = self.graphs  # A faulty one is reported here, where its row is known.
        return self._texts

    def column(self, name: str) -> "pd.Series[float]":
        """Numbers with NaN for gaps. Accuracies that are all in percent become fractions."""
        name = name.strip().lower()
        values = numeric_column(self.frame, name, self.path)
        self._refuse(values.abs() == np.inf, values, "is not finite. Correct it or leave it empty.")
        if not is_accuracy(name):
            return values
        self._refuse((values < 0) | (values > 100), values, "is not an accuracy. Write 0 to 1.")
        percent, fractions = values > 1, (values > 0) & (values <= 1)
        if percent.any() and fractions.any():
            odd = percent if percent.sum() <= fractions.sum() else fractions
            self._refuse(odd, values, "mixes percent with fractions. Write all from 0 to 1.")
        if percent.any():
            logger.info("%s: reading %s as percent", self.path, name)
            return values / 100
        return values

    def numeric(self) -> pd.DataFrame:
        """All columns of numbers."""
        names = self.frame.select_dtypes("number").columns
        return pd.DataFrame({name: self.column(name) for name in names}, index=self.frame.index)

    def having(self, *names: str, at_least: int = 1) -> Self:
        """The rows with no gap in these columns."""
        complete = np.all([self.column(name).notna() for name in names], axis=0)
        if (rows := complete.sum()) < at_least:
            raise UserError(
                f"{self.path} has too few rows with a value in {' and '.join(names)}: "
                f"{rows}, where at least {at_least} are needed."
            )
        return type(self)(self.frame[complete], self.path)

    def sample(self, rows: int | None, seed: int) -> Self:
        """That many random rows, or all if there are no more."""
        if rows is None or rows >= len(self):
            return self
        return type(self)(self.frame.sample(rows, random_state=seed), self.path)

    def query(self, architecture: str | Graph) -> dict[str, float]:
        """The results of an architecture, however it is numbered, without the gaps."""
        graph = parse_graph(architecture) if isinstance(architecture, str) else architecture
        rows = self._rows_by_hash(graph) or self._rows_by_form.get(canonical(graph))
        if not rows:
            raise UserError(f"{self.path} has no row for {graph.spelled()}.")
        return {str(name): value for name, value in self._results.iloc[rows[0]].dropna().items()}

    @cached_property
    def _texts(self) -> list[str]:
        return self.frame[ARCHITECTURE].astype(str).tolist()

    @cached_property
    def _results(self) -> pd.DataFrame:
        return self.numeric()

    @cached_property
    def _rows_by_form(self) -> dict[Graph, list[int]]:
        rows: dict[Graph, list[int]] = {}
        for row, graph in enumerate(self.graphs):
            rows.setdefault(canonical(graph), []).append(row)
        return rows

    def _rows_by_hash(self, graph: Graph) -> Sequence[int]:
        """Spares NAS-Bench-101 the canonical forms of all its cells."""
        if "hash" not in self.frame or not nasbench101.is_valid(graph):
            return []
        return np.flatnonzero(self.frame["hash"] == nasbench101.official_hash(graph)).tolist()

    def _refuse(self, faulty: "pd.Series[bool]", values: "pd.Series[float]", why: str) -> None:
        if faulty.any():
            line, value = faulty.idxmax(), values[faulty].iloc[0]
            raise UserError(f"{self.path}:{line}: {value:g} in column {values.name} {why}")
