"""The one reader of tables as people and spreadsheets save them, and the one CSV writer."""

from __future__ import annotations

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from wattnas.errors import UserError, suggest

if TYPE_CHECKING:  # Imported late: the small install has no pandas and still writes CSV.
    import pandas as pd

IN_PERCENT = re.compile("%|percent")
"""Finds the headings that give their column's unit as percent."""

# A tab comes first, so that a table of one column keeps the commas in its cells.
_SEPARATORS = "\t,;|"
_HEADER_WITHIN_LINES = 50
_MAX_COLUMNS = 2000
_CELLS_AT_ONCE = 2**17  # as Python objects, which take several times the room of a column
_GAPS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_FORMULA = re.compile(r"['\s]*[-=+@]")
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_CODE = "0[0-9]+|[0-9]{16,}"  # As numbers, 007 and a long serial would lose digits.


class NoHeaderError(UserError):
    """A table has none of the expected columns."""


def read_table(path: Path, *, expect: Sequence[str] = (), text: bool = False) -> pd.DataFrame:
    """Read Parquet, CSV or TSV. The index is each row's line (or Parquet row), counted from 1.

    The header is the line that holds names from `expect`, or without those the first line that is
    not empty; see `column_name`. Columns of numbers become numeric, with NaN for gaps, unless
    `text` is set or they look like codes. A gap in a column of text is "".
    """
    try:
        with path.open("rb") as stream:
            magic = stream.read(4)
        if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            raise UserError(f"{path} is a workbook or an archive. Save the table as CSV UTF-8.")
        if magic == b"PAR1" or path.suffix.lower() == ".parquet":
            frame = _read_parquet(path, expect, text)
        else:
            frame = _read_csv(path, expect)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    return frame if text else _with_numbers(frame, expect)


def column_name(heading: str) -> str:
    """What a column goes by: `Valid Accuracy` is `valid_accuracy`."""
    return "_".join(heading.lower().split())


def numeric_column(frame: pd.DataFrame, name: str, path: Path) -> pd.Series[float]:
    """A column of `read_table(path)` as floats, or an error that names the cell in the way."""
    if name not in frame:
        raise UserError(f"{path} has no column {name}. {suggest(name, frame.columns)}")
    if frame[name].dtype.kind in "biuf":
        return frame[name].astype(float)
    cells = _without_gaps(frame[name].astype(str))
    fits = {mark: cells.str.fullmatch(_number_pattern(mark)) for mark in ".,"}
    if fits["."].all() and fits[","].all() and (commas := cells.str.contains(",")).any():
        line = cells.index[commas][0]
        raise UserError(
            f"{path}:{line}: the comma in {cells[line]!r} (column {name}) could mark decimals or "
            "thousands. Write numbers with a decimal point and no thousands separator."
        )
    mark = max(fits, key=lambda mark: fits[mark].sum())
    if not fits[mark].all():
        line = cells.index[~fits[mark]][0]
        raise UserError(
            f"{path}:{line}: {cells[line]!r} is not a number like the others in column {name}. "
            "Correct the cell or leave it empty."
        )
    return _numbers(cells, mark).reindex(frame.index).astype(float)


def write_csv(rows: Iterable[Iterable[object]] | pd.DataFrame, stream: TextIO) -> None:
    """Write rows (the header is the first of them) or a frame; None and NaN become gaps.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table`
    takes off again. Open a file for this with `newline=""`.
    """
    if hasattr(rows, "itertuples"):
        rows = _rows_of(rows)  # type: ignore[arg-type]
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerows(map(_safe_cell, row) for row in rows)


def _rows_of(frame: pd.DataFrame) -> Iterator[Iterable[object]]:
    yield frame.columns
    step = _CELLS_AT_ONCE // max(len(frame.columns), 1)
    for start in range(0, len(frame), step):
        yield from frame.iloc[start : start + step].astype(object).to_numpy(na_value="")


def _safe_cell(cell: object) -> object:
    if isinstance(cell, float):
        return None if math.isnan(cell) else cell
    if not isinstance(cell, (str, Path)):
        return cell
    # The csv module of Python 3.11 does not quote a lone carriage return, which would end the row.
    text = str(cell).replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text


def _read_parquet(path: Path, expect: Sequence[str], text: bool) -> pd.DataFrame:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        stored = [name for name in file.schema_arrow.names if name != "__index_level_0__"]
        names = _column_names(stored, str(path))
        if expect and not set(expect) & set(names):
            raise _no_header(path, expect)
        frame: pd.DataFrame = file.read().select(stored).to_pandas(ignore_metadata=True)
    except pa.ArrowException as error:
        raise UserError(f"{path} is damaged or not Parquet. Copy or write it again.") from error
    frame.columns = pd.Index(names)
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    for name in frame.columns:
        if text or frame[name].dtype.kind not in "biuf":
            cells, gaps = frame[name].astype(str), frame[name].isna()
            frame[name] = cells.mask(gaps, "") if gaps.any() else cells
    return frame


def _read_csv(path: Path, expect: Sequence[str]) -> pd.DataFrame:
    import pandas as pd

    with path.open(encoding="utf-8-sig", newline="") as stream:
        top = list(islice(stream, _HEADER_WITHIN_LINES))
        above, separator = _find_header(top, expect, path)
        rows = _numbered_rows(chain(top[above:], stream), above, separator, path)
        line, header = next(rows)
        names = _column_names(header, f"{path}:{line}")
        parts = [_text_frame({}, names)]
        while part := dict(islice(rows, _CELLS_AT_ONCE // len(names) + 1)):
            parts.append(_text_frame(part, names))
    return pd.concat(parts)


def _numbered_rows(
    lines: Iterable[str], above: int, separator: str, path: Path
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The header and each row after it, by first line. Joined files repeat the header."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        header = next(reader)
        width = max(column for column, name in enumerate(header, 1) if name.strip())
        yield line, tuple(header[:width])
        line = above + reader.line_num + 1
        for row in reader:
            if len(row) > width and any(map(str.strip, row[width:])):
                raise UserError(
                    f"{path}:{line}: more cells than the header's {width}. Name every column, and "
                    f"put quotation marks around cells that contain {separator!r}."
                )
            if row != header and any(map(str.strip, row)):
                yield line, tuple(row[:width])  # Unlike lists, these cost the collector nothing.
            line = above + reader.line_num + 1
    except csv.Error as error:
        problem = f"cannot read this row ({error})"
        if "field limit" in str(error):
            problem = f"a cell is longer than the limit of {csv.field_size_limit():,} characters"
        raise UserError(f"{path}:{line}: {problem}. Check its quotation marks.") from error


def _text_frame(rows: dict[int, tuple[str, ...]], names: Sequence[str]) -> pd.DataFrame:
    import pandas as pd

    index, columns = pd.Index(list(rows), dtype=int), {}
    for place, name in enumerate(names):
        if name:
            cells = [row[place] if place < len(row) else "" for row in rows.values()]
            column = pd.Series(cells, index, dtype=str).str.strip()
            if column.str.startswith("'").any():
                column = column.str.replace(f"^'({_FORMULA.pattern})", r"\1", regex=True)
            columns[name] = column
    return pd.DataFrame(columns)


def _find_header(lines: Sequence[str], expect: Sequence[str], path: Path) -> tuple[int, str]:
    """How many lines lie above the header, and the separator that splits it best."""
    scores = {}
    for above, line in enumerate(lines):
        if not line.replace('"', "").strip(f"{_SEPARATORS} \r\n\xa0"):
            continue
        for separator in _SEPARATORS:
            start = line[: csv.field_size_limit()]
            cells = next(csv.reader([start], delimiter=separator, skipinitialspace=True))
            names = set(map(column_name, cells)) - {""}
            scores[above, separator] = (len(names & set(expect)), len(names), len(cells) > 1)
        if not expect:
            break
    if not scores:
        raise UserError(f"{path} is empty.")
    best = max(scores, key=scores.__getitem__)
    if expect and not scores[best][0]:
        raise _no_header(path, expect)
    return best


def _no_header(path: Path, expect: Sequence[str]) -> UserError:
    return NoHeaderError(f"{path} has no column named {' or '.join(expect)}. Check its header row.")


def _column_names(header: Iterable[str], place: str) -> list[str]:
    names = [*map(column_name, header)]
    if len(names) > _MAX_COLUMNS:
        raise UserError(
            f"{place}: {len(names):,} columns are more than the limit of {_MAX_COLUMNS:,}. "
            "Leave out those that you do not need."
        )
    for name, count in Counter(names).items():
        if name and count > 1:
            raise UserError(f"{place}: {count} columns are named {name}. Rename or remove one.")
    return names


def _with_numbers(frame: pd.DataFrame, expect: Sequence[str]) -> pd.DataFrame:
    """Convert the columns of text that hold only numbers, where their decimal mark is certain."""
    readings = {}
    for name in frame.columns:
        # The first cells spare a long column of text all further work.
        if frame[name].dtype.kind not in "biuf" and _decimal_marks(
            _without_gaps(frame[name].head())
        ):
            cells = _without_gaps(frame[name])
            if (len(cells) or name not in expect) and not cells.str.fullmatch(_CODE).any():
                readings[name] = cells, _decimal_marks(cells)
    # 1,234 reads both ways; a column that reads only one way tells which this table uses.
    certain = {marks for _, marks in readings.values() if len(marks) == 1}
    for name, (cells, marks) in readings.items():
        if len(marks) == 2 and len(certain) == 1:
            (marks,) = certain
        elif len(marks) == 2 and not cells.str.contains(",").any():
            marks = "."
        if len(marks) == 1:
            frame[name] = _numbers(cells, marks).reindex(frame.index)
    return frame


def _without_gaps(cells: pd.Series[str]) -> pd.Series[str]:
    return cells[~cells.str.lower().isin(_GAPS)]


def _decimal_marks(cells: pd.Series[str]) -> str:
    """The decimal marks with which every cell is a number: none, one or both."""
    return "".join(mark for mark in ".," if cells.str.fullmatch(_number_pattern(mark)).all())


def _thousands_pattern(mark: str) -> str:
    return f"[{',' if mark == '.' else '.'} '\u2019\xa0\u202f]"


def _number_pattern(mark: str) -> str:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{_thousands_pattern(mark)}[0-9]{{3}})+)"
    digits = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    return f"[-+\u2212]?(?:{digits}(?:[eE][-+]?[0-9]+)?(?:[ \xa0\u202f]?%)?|[iI]nf)"


def _numbers(cells: pd.Series[str], mark: str) -> pd.Series[float]:
    """Cells that match `_number_pattern(mark)` as integers if all are, else as floats."""
    plain = cells.str.replace(f"{_thousands_pattern(mark)}|%", "", regex=True)
    plain = plain.str.replace(mark, ".").str.replace("\u2212", "-")
    percent = cells.str.endswith("%")
    if IN_PERCENT.search(str(cells.name)) and not percent.all():
        percent &= False  # The heading gives the unit, which some cells only repeat.
    numbers = plain.astype(float).mask(percent, lambda numbers: numbers / 100)
    whole = len(plain) and not percent.any() and plain.str.fullmatch("[-+]?[0-9]{1,15}").all()
    return numbers.astype("int64") if whole else numbers  # type: ignore[return-value]
