"""Tables of images and labels, with optional splits and groups."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from wattnas.data.images import abridged
from wattnas.data.pixels.resize import ResizeRule
from wattnas.data.readers.collection import SPLIT_NAMES, Collection, Size, plain_spelling
from wattnas.data.readers.files import LabelledFile, read_files
from wattnas.data.readers.folder_names import are_batches, is_unlabelled, plain_role
from wattnas.data.readers.image_ids import locate_images
from wattnas.data.readers.parquet_images import find_parquet_images
from wattnas.data.readers.unpacked import with_known_names
from wattnas.errors import UserError, suggest
from wattnas.tabular import NoHeaderError, excerpt, read_headings, read_table

if TYPE_CHECKING:
    import pandas as pd

# In both lists, the first name that a table has is the one that is used.
_PATH_COLUMNS = (
    *("path", "filepath", "file_path", "image_path", "file", "filename", "file_name", "image"),
    *("image_name", "image_file", "img", "img_path", "img_name"),
    *("image_id", "imageid", "img_id", "id_code", "id"),
)
_LABEL_COLUMNS = (
    *("label", "class", "category", "target", "labels", "label_name", "class_name", "classname"),
    *("class_id", "category_id", "fine_label", "species", "breed", "diagnosis"),
)
_EXPECTED = _PATH_COLUMNS + _LABEL_COLUMNS
_ONES = frozenset({"1", "1.0", "true"})
_ONE_HOT = _ONES | {"", "0", "0.0", "false"}
_ROBOFLOW_TABLE = "_classes.csv"  # Its classes may have any name, `target` too.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # Not 007, which would come back as 7.
_LIST = re.compile(r"""\[ *(\d+|'[^']*'|"[^"]*")([, ]+(\d+|'[^']*'|"[^"]*"))+\]""")
_MAX_CELL_CHARACTERS = 1000


class NoLabelsError(UserError):
    """A table names images, but gives no labels for them."""


@dataclass(frozen=True)
class LabelTable:
    """The cells of a label table, by line. A label is None where the table says there is none.

    `doubt` is set if the label column was taken only because the table has no other.
    """

    path: Path
    images: dict[int, str]
    labels: dict[int, str | None]
    splits: dict[int, str]
    groups: dict[int, str]
    unused_columns: list[str]
    label_column: str | None
    doubt: NoLabelsError | None


def open_label_table(path: Path) -> LabelTable:
    """Read the cells of a table. Raise `NoHeaderError` if it names no images."""
    embedded = find_parquet_images(path)
    try:
        frame = read_table(path, expect=() if embedded else _EXPECTED, text=True)
    except NoHeaderError as error:  # Its message lists every name that a column may have.
        raise NoHeaderError(
            f"{path} has no column named path or label. Check its header row."
        ) from error
    if len(frame) == 0:
        raise NoLabelsError(f"{path} has no rows below its header. Add a row for each image.")
    class_names = embedded.class_names if embedded else {}

    def missing(name: str) -> str:
        others = abridged(map(excerpt, frame.columns)) or "images"
        return f"{path} has no {name} column, only {others}. Name the columns path and label."

    def cells(column: str | None) -> dict[int, str]:
        return dict(zip(frame.index, frame.get(column, ()), strict=False))

    path_column = None if embedded else next((n for n in _PATH_COLUMNS if n in frame), None)
    if not embedded and not path_column:
        raise NoHeaderError(missing("path"))
    others = [name for name in frame.columns if name not in (path_column, "split", "group")]
    label_column = next((n for n in (*_LABEL_COLUMNS, *class_names) if n in others), None)

    doubt = None
    if not label_column and len(others) == 1 and _may_be_labels(frame[others[0]]):
        label_column, doubt = others[0], NoLabelsError(missing("label"))

    labels: dict[int, str | None]
    may_be_one_hot = not label_column or path.name == _ROBOFLOW_TABLE
    if may_be_one_hot and (classes := _one_hot_columns(frame[others])):
        labels = _one_hot_labels(frame[classes], path)
        others = [name for name in others if name not in classes]
    elif not label_column:
        raise NoLabelsError(missing("label"))
    elif embedded:
        labels = _named_labels(cells(label_column), class_names.get(label_column, ()), path)
    else:
        labels = {**cells(label_column)}
    if set(labels.values()) <= {None, "", "-1"}:
        raise NoLabelsError(f"{path} has no labels in any row. Give a table that has them.")
    unused = [name for name in others if name != label_column]
    images, splits, groups = cells(path_column), cells("split"), cells("group")
    return LabelTable(path, images, labels, splits, groups, unused, label_column, doubt)


def read_label_tables(
    tables: Sequence[tuple[LabelTable, str]],
    source: Path,
    size: Size | None,
    notes: Sequence[str] = (),
) -> Collection:
    """Decode the images of each table into its split. `source` is the table, or their folder."""
    # Letter case can tell classes apart, but a group taken for two would leak between splits.
    labels = _first_spellings(cell or "" for t, _ in tables for cell in t.labels.values())
    groups = _first_spellings((c for t, _ in tables for c in t.groups.values()), str.casefold)
    integers = all(map(_INTEGER.fullmatch, filter(None, labels.values())))
    files, unlabelled, known_names = [], [], {}
    first_seen: dict[str, tuple[str, str]] = {}
    for table, default_split in tables:
        _check_cells(table)
        if embedded := find_parquet_images(table.path):
            folder = embedded.unpack()
            known_names[f"{folder}{os.sep}"] = f"{table.path} row "
            paths = {line: folder / str(line) for line in table.labels}
        else:
            if not isinstance(size, ResizeRule):  # A run that began with such classes must resume.
                _check_no_joined_labels(table, {*labels.values()})
            root = source if source.is_dir() else source.parent
            paths = locate_images(table.images, table.path, root)
        for line, label in table.labels.items():
            split = _split(table, line) or default_split
            group = groups.get(table.groups.get(line, ""), "")
            first_split, first_place = first_seen.setdefault(group, (split, f"{table.path}:{line}"))
            if group and split != first_split:
                raise UserError(
                    f"{table.path}:{line}: group {excerpt(group)!r} is in {split} here but in "
                    f"{first_split} at {first_place}. Keep each group in one split, or remove the "
                    "group column."
                )
            if label is None:
                unlabelled.append(paths[line])
            else:
                value = int(labels[label]) if integers else labels[label]
                files.append(LabelledFile(paths[line], value, split, group))

    notes = list(notes)
    if unlabelled:
        notes.append(f"Left out, without a label ({len(unlabelled):,}): {abridged(unlabelled, 3)}")
    if unused := dict.fromkeys(excerpt(name) for t, _ in tables for name in t.unused_columns):
        notes.append(
            f"Columns not used: {abridged(unused)} (only group and split steer the splits)"
        )
    return with_known_names(lambda: read_files(files, source, size, notes), known_names)


def _may_be_labels(column: pd.Series[str]) -> bool:
    """Tell whether a column's values repeat as classes do, and name neither splits nor batches."""
    values = set(column) - {""}
    is_other = are_batches([str(column.name)]) or all(map(plain_role, values))
    return 1 < len(values) <= len(column) / 2 and not is_other


def _one_hot_columns(columns: pd.DataFrame) -> list[str]:
    """Return the columns of 0 and 1, if they are most of the columns and mark most of the rows."""
    cells = columns.apply(lambda column: column.str.lower())
    names = [name for name in cells.columns if cells[name].isin(_ONE_HOT).mean() > 0.5]
    marks_most_rows = cells[names].isin(_ONES).any(axis=1).mean() > 0.5
    return names if marks_most_rows and len(names) > max(1, len(cells.columns) / 2) else []


def _one_hot_labels(columns: pd.DataFrame, path: Path) -> dict[int, str | None]:
    """Label each row with the heading of the column that holds its 1."""
    headings = read_headings(path, expect=_EXPECTED)
    classes = [headings[name] for name in columns.columns]
    labels: dict[int, str | None] = {}
    for line, *cells in columns.itertuples(name=None):
        if odd := [cell for cell in cells if cell.lower() not in _ONE_HOT]:
            raise UserError(
                f"{path}:{line}: {excerpt(odd[0])!r} is in a class's column. Write 0 or 1 there."
            )
        marked = [name for name, cell in zip(classes, cells, strict=True) if cell.lower() in _ONES]
        if len(marked) > 1:
            raise _multi_label(path, line, abridged(marked))
        labels[line] = marked[0] if marked and not is_unlabelled(marked[0]) else None
    return labels


def _named_labels(
    cells: Mapping[int, str], names: Sequence[str], path: Path
) -> dict[int, str | None]:
    """Replace Hugging Face's class numbers with their names. It writes -1 for no label."""
    named: dict[str, str | None] = {"": None, "-1": None} | {str(n): x for n, x in enumerate(names)}
    for line, cell in cells.items():
        if names and cell not in named:
            raise UserError(
                f"{path} row {line}: the label {excerpt(cell)} is not one of the {len(names)} "
                "classes in the file's metadata. Write the file again."
            )
    return {line: named.get(cell, cell) for line, cell in cells.items()}


def _check_cells(table: LabelTable) -> None:
    for name, cells in (("path", table.images), ("label", table.labels)):
        for line, cell in cells.items():
            if cell == "":
                raise UserError(
                    f"{table.path}:{line}: the {name} is empty. Fill it in or drop the row."
                )
            if cell and (len(cell) > _MAX_CELL_CHARACTERS or (name == "path" and "\n" in cell)):
                raise UserError(
                    f"{table.path}:{line}: {excerpt(cell)!r} is too long for a {name}. "
                    "Check the column's heading and the row's quotation marks."
                )
            if cell and name == "label" and _LIST.fullmatch(cell):
                raise _multi_label(table.path, line, cell)


def _check_no_joined_labels(table: LabelTable, classes: set[str]) -> None:
    """Refuse `cat dog` or `cat|dog` where both `cat` and `dog` are labels of their own."""
    for label in filter(None, dict.fromkeys(table.labels.values())):
        for mark in "|;, ":
            parts = {part.strip() for part in plain_spelling(label).split(mark)}
            if len(parts) > 1 and parts <= classes:
                line = next(line for line, cell in table.labels.items() if cell == label)
                error = _multi_label(table.path, line, label)
                raise UserError(f"{error}\nIf that is one class, join its words with _.")


def _multi_label(path: Path, line: int, labels: str) -> UserError:
    return UserError(
        f"{path}:{line}: this image has several labels ({excerpt(labels)}), and multi-label data "
        "is not supported. Keep one label for each image."
    )


def _split(table: LabelTable, line: int) -> str | None:
    cell = table.splits.get(line, "")
    if cell and cell.lower() not in SPLIT_NAMES:
        advice = suggest(excerpt(cell).lower(), ("train", "val", "test"))
        raise UserError(f"{table.path}:{line}: there is no split {excerpt(cell)!r}. {advice}")
    return SPLIT_NAMES.get(cell.lower())


def _first_spellings(cells: Iterable[str], fold: Callable[[str], str] = str) -> dict[str, str]:
    """Map each cell to the first one with the same plain spelling, once `fold` is applied."""
    first: dict[str, str] = {}
    return {c: first.setdefault(fold(plain_spelling(c)), c) for c in dict.fromkeys(cells)}
