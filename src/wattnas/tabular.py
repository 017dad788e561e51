"""The one reader of tables as people and spreadsheets save them, and the one CSV writer."""

from __future__ import annotations

import csv
import io
import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from wattnas.errors import UserError, suggest

if TYPE_CHECKING:  # Imported late: the small install has no pandas and still writes CSV.
    import pandas as pd
    import pyarrow as pa

IN_PERCENT = re.compile("%|percent")
"""Finds the headings that give their column's unit as percent."""

# A tab comes first, so that a table of one column keeps the commas in its cells.
_SEPARATORS = "\t,;|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_HEADER_WITHIN_LINES = 50
_QUOTED_CHARACTERS = 80
_MAX_COLUMNS = 2000
_CELLS_AT_ONCE = 2**17  # as Python objects, which take several times the room of a column
_GAPS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_FORMULA = re.compile(r"['\s]*[-=+@]")
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_CODE = "0[0-9]+|[0-9]{16,}"  # As numbers, 007 and a long serial would lose digits.


class NoHeaderError(UserError):
    """A table has none of the expected columns."""


def read_table(path: Path, *, expect: Sequence[str] = (), text: bool = False) -> pd.DataFrame:
    """Read CSV, TSV, JSON Lines, Parquet or a workbook. The index is each row's line, from 1.

    The header is the line that holds names from `expect`, or without those the first line that is
    not empty; see `column_name`. Columns of numbers become numeric, with NaN for gaps, unless
    `text` is set or they look like codes. A gap in a column of text is "". Parquet columns of
    bytes, such as images, are left out.
    """
    with reading(path):
        frame = _read_parquet(path, expect, text) if _is_parquet(path) else _read_text(path, expect)
    return frame if text else _with_numbers(frame, expect)


def read_headings(path: Path, *, expect: Sequence[str] = ()) -> dict[str, str]:
    """Return the heading of each column of `read_table` as it is written, by the column's name."""
    with reading(path):
        if _is_parquet(path):
            import pyarrow.parquet as pq

            header = _plain_columns(pq.read_schema(path))
        else:
            _, header = next(_text_rows(path, expect))
    return {column_name(heading): heading.strip() for heading in header if heading.strip()}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read the table at `path` into a message for the user."""
    import pyarrow as pa

    try:
        yield
    except (OSError, UnicodeDecodeError, pa.ArrowException) as error:
        if isinstance(error, OSError) and error.errno:  # Arrow gives none for a damaged page.
            raise UserError(f"Cannot read {path}: {os.strerror(error.errno)}.") from error
        raise UserError(f"{path} is damaged or not Parquet. Copy or write it again.") from error


def holds_bytes(kind: pa.DataType) -> bool:
    """Tell whether a Parquet column of this type holds bytes, directly or in one of its fields."""
    import pyarrow as pa

    fields = (kind.field(number).type for number in range(kind.num_fields))
    return kind in (pa.binary(), pa.large_binary()) or any(map(holds_bytes, fields))


def excerpt(text: str) -> str:
    """Return as much of `text` as a message may quote: the start of its first line."""
    start = "".join(text[:_QUOTED_CHARACTERS].splitlines()[:1])
    return start if start == text else f"{start}..."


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
            f"{path}:{line}: the comma in {excerpt(cells[line])!r} (column {name}) could mark "
            "decimals or thousands. Write numbers with a decimal point and no thousands separator."
        )
    mark = max(fits, key=lambda mark: fits[mark].sum())
    if not fits[mark].all():
        line = cells.index[~fits[mark]][0]
        raise UserError(
            f"{path}:{line}: {excerpt(cells[line])!r} is not a number like the others in column "
            f"{name}. Correct the cell or leave it empty."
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


def _magic(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(4)


def _is_parquet(path: Path) -> bool:
    return _magic(path) == b"PAR1" or path.suffix.lower() == ".parquet"


def _plain_columns(schema: pa.Schema) -> Sequence[str]:
    plain = (field.name for field in schema if not holds_bytes(field.type))
    return [name for name in plain if name != "__index_level_0__"]


def _read_parquet(path: Path, expect: Sequence[str], text: bool) -> pd.DataFrame:
    import pandas as pd
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        stored = _plain_columns(file.schema_arrow)
        names = _column_names(stored, str(path))
        if expect and not set(expect) & set(names):
            raise _no_header(path, expect)
        table = file.read(stored).select(stored).replace_schema_metadata()
    # Without this option, one gap would turn the label 1 into the text 1.0.
    frame: pd.DataFrame = table.to_pandas(integer_object_nulls=text)
    frame.columns = pd.Index(names)
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    for name in frame.columns:
        if text or frame[name].dtype.kind not in "biuf":
            cells, gaps = frame[name].astype(str), frame[name].isna()
            frame[name] = cells.mask(gaps, "") if gaps.any() else cells
    return frame


def _read_text(path: Path, expect: Sequence[str]) -> pd.DataFrame:
    import pandas as pd

    rows = _text_rows(path, expect)
    line, header = next(rows)
    names = _column_names(header, f"{path}:{line}")
    parts = [_text_frame({}, names)]
    while part := dict(islice(rows, _CELLS_AT_ONCE // len(names) + 1)):
        parts.append(_text_frame(part, names))
    return pd.concat(parts)


def _text_rows(path: Path, expect: Sequence[str]) -> Iterator[tuple[int, Sequence[str]]]:
    """Yield the header and then each row, with their line numbers, from any form but Parquet."""
    if _magic(path) in _WORKBOOK_MAGIC:
        yield from _sheet_rows(path, expect)
        return
    with _open_text(path) as stream:
        read = _json_rows if path.suffix.lower() == ".jsonl" else _csv_rows
        yield from read(stream, expect, path)


def _open_text(path: Path) -> TextIO:
    from charset_normalizer import from_path

    # The library's statistics are made for prose: they reject short tables, and take some UTF-8
    # for cp1252. With a sample of one character, it returns the first encoding that fits all bytes.
    match = from_path(
        path, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS
    ).best()
    if match is None:
        raise UserError(f"{path} is not text in a known encoding. Save it as CSV UTF-8.")
    return path.open(encoding=match.encoding.replace("utf_8", "utf_8_sig"), newline="")


def _csv_rows(
    stream: TextIO, expect: Sequence[str], path: Path
) -> Iterator[tuple[int, Sequence[str]]]:
    top = list(islice(stream, _HEADER_WITHIN_LINES))
    above, separator = _find_header(top, expect, path)
    return _numbered_rows(chain(top[above:], stream), above, separator, path)


def _sheet_rows(path: Path, expect: Sequence[str]) -> Iterator[tuple[int, Sequence[str]]]:
    """Read the first visible sheet that has the header, by the rules for CSV."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            for sheet in workbook.sheets_metadata:
                cells = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
                rows = cells.to_python(skip_empty_area=False)
                if sheet.visible == SheetVisibleEnum.Visible and rows:
                    text = io.StringIO(newline="")
                    csv.writer(text, delimiter="\t").writerows(map(_as_text, row) for row in rows)
                    text.seek(0)
                    with suppress(NoHeaderError):
                        return _csv_rows(text, expect, path)
    except CalamineError as error:
        raise UserError(
            f"{path} is damaged, encrypted or not a workbook. Save the table again, or as CSV."
        ) from error
    raise _no_header(path, expect) if expect else UserError(f"{path} is empty.")


def _json_rows(
    stream: TextIO, expect: Sequence[str], path: Path
) -> Iterator[tuple[int, Sequence[str]]]:
    records = {}
    for line, text in enumerate(stream, 1):
        if text.strip():
            with suppress(ValueError, RecursionError):
                records[line] = json.loads(text)
            if not isinstance(records.get(line), dict):
                raise UserError(f"{path}:{line}: this line is not a JSON object. Correct it.")
    header = list(dict.fromkeys(chain.from_iterable(records.values())))
    if not header:
        raise UserError(f"{path} is empty.")
    if expect and not set(expect) & set(map(column_name, header)):
        raise _no_header(path, expect)
    yield 1, header
    for line, record in records.items():
        yield line, [_as_text(record.get(key)) for key in header]


def _as_text(cell: object) -> str:
    """Write a cell on one line. A workbook stores every number as a float, the label 1 too."""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return "" if cell is None else " ".join(str(cell).splitlines())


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


def _text_frame(rows: dict[int, Sequence[str]], names: Sequence[str]) -> pd.DataFrame:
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
            raise UserError(
                f"{place}: {count} columns are named {excerpt(name)}. Rename or remove one."
            )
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
