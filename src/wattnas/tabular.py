"""The one reader of tables as people and spreadsheets save them, and the one CSV writer."""

from __future__ import annotations

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from wattnas.errors import UserError, suggest

if TYPE_CHECKING:  # Imported late: the small install has no pandas and still writes CSV.
    import pandas as pd

# A tab comes first, so that a table of one column keeps the commas in its cells.
_SEPARATORS = "\t,;|"
_HEADER_WITHIN_LINES = 50
_GAPS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_FORMULA_STARTS = ("=", "+", "-", "@")
_GUARDED_FORMULA = r"^'([-=+@])"
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class NoHeaderError(UserError):
    """A table has none of the expected columns."""


def read_table(path: Path, *, expect: Sequence[str] = (), text: bool = False) -> pd.DataFrame:
    """Read Parquet, CSV or TSV. The index is each row's line (or Parquet row), counted from 1.

    Column names are stripped and lower-cased. The header is the line that holds names from
    `expect`, or without those the first line that is not empty. Columns of numbers become numeric,
    with NaN for gaps, unless `text` is set. A gap in a column of text is "".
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
        frame: pd.DataFrame = rows  # type: ignore[assignment]
        rows = chain([frame.columns], frame.to_numpy(dtype=object, na_value=""))
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerows(map(_safe_cell, row) for row in rows)


def _safe_cell(cell: object) -> object:
    if isinstance(cell, float) and math.isnan(cell):
        return None
    if not isinstance(cell, str | Path):
        return cell
    # The csv module of Python 3.11 does not quote a lone carriage return, which would end the row.
    text = str(cell).replace("\r\n", "\n").replace("\r", "\n")
    is_formula = text.lstrip().startswith(_FORMULA_STARTS) and not _PLAIN_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def _read_parquet(path: Path, expect: Sequence[str], text: bool) -> pd.DataFrame:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        frame: pd.DataFrame = pq.ParquetFile(path).read().to_pandas(ignore_metadata=True)
    except pa.ArrowException as error:
        raise UserError(f"{path} is damaged or not Parquet. Copy or write it again.") from error
    frame = frame.drop(columns="__index_level_0__", errors="ignore")
    frame.columns = pd.Index(_column_names(frame.columns, str(path)))
    if expect and not set(expect) & set(frame.columns):
        raise _no_header(path, expect)
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    for name in frame.columns:
        if text or frame[name].dtype.kind not in "biuf":
            frame[name] = frame[name].astype(str).mask(frame[name].isna(), "")
    return frame


def _read_csv(path: Path, expect: Sequence[str]) -> pd.DataFrame:
    import pandas as pd

    with path.open(encoding="utf-8-sig", newline="") as stream:
        top = list(islice(stream, _HEADER_WITHIN_LINES))
        above, separator = _find_header(top, expect, path)
        reader = csv.reader(
            chain(top[above:], stream), delimiter=separator, skipinitialspace=True, strict=True
        )
        line, rows = above + 1, {}
        try:
            for row in reader:
                if any(map(str.strip, row)):
                    rows[line] = tuple(row)  # Unlike lists, these cost the collector nothing.
                line = above + reader.line_num + 1
        except csv.Error as error:
            raise UserError(
                f"{path}:{line}: cannot read this row ({error}). Check its quotation marks."
            ) from error

    header = rows.pop(above + 1)
    names = _column_names(header, f"{path}:{above + 1}")
    width = max(column for column, name in enumerate(names, 1) if name)
    for line, cells in rows.items():
        if len(cells) > width and any(map(str.strip, cells[width:])):
            raise UserError(
                f"{path}:{line}: more cells than the header's {width}. Name every column, and "
                f"put quotation marks around cells that contain {separator!r}."
            )
    rows = {line: cells for line, cells in rows.items() if cells != header}  # Joined files.
    columns = {
        name: [cells[column].strip() if column < len(cells) else "" for cells in rows.values()]
        for column, name in enumerate(names)
        if name
    }
    frame = pd.DataFrame(columns, index=pd.Index(list(rows), dtype=int), dtype=str)
    for name in columns:
        if frame[name].str.startswith("'").any():
            frame[name] = frame[name].str.replace(_GUARDED_FORMULA, r"\1", regex=True)
    return frame


def _find_header(lines: Sequence[str], expect: Sequence[str], path: Path) -> tuple[int, str]:
    """How many lines lie above the header, and the separator that splits it best."""
    scores = {}
    for above, line in enumerate(lines):
        if not line.replace('"', "").strip(f"{_SEPARATORS} \r\n\xa0"):
            continue
        for separator in _SEPARATORS:
            start = line[: csv.field_size_limit()]
            cells = next(csv.reader([start], delimiter=separator, skipinitialspace=True))
            names = {cell.strip().lower() for cell in cells} - {""}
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
    names = [name.strip().lower() for name in header]
    for name, count in Counter(names).items():
        if name and count > 1:
            raise UserError(f"{place}: {count} columns are named {name}. Rename or remove one.")
    return names


def _with_numbers(frame: pd.DataFrame, expect: Sequence[str]) -> pd.DataFrame:
    """Convert the columns of text that hold only numbers, where their decimal mark is certain."""
    readings = {}
    for name in frame.columns:
        if frame[name].dtype.kind not in "biuf":
            cells = _without_gaps(frame[name])
            if len(cells) or name not in expect:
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
    return "".join(
        mark
        for mark in ".,"
        if all(part.str.fullmatch(_number_pattern(mark)).all() for part in (cells.head(), cells))
    )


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
    numbers = plain.astype(float).mask(percent, lambda numbers: numbers / 100)
    whole = len(plain) and not percent.any() and plain.str.fullmatch("[-+]?[0-9]{1,15}").all()
    return numbers.astype("int64") if whole else numbers  # type: ignore[return-value]
