"""A table of image paths and labels, with optional splits and groups."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

from wattnas.data.collection import SPLIT_NAMES, Collection, Size
from wattnas.data.files import LabelledFile, read_files
from wattnas.data.images import abridged
from wattnas.errors import UserError, suggest
from wattnas.tabular import read_table

_PATH_COLUMNS = (
    "path",
    "filepath",
    "file_path",
    "image_path",
    "file",
    "filename",
    "file_name",
    "image",
)
_LABEL_COLUMNS = ("label", "class", "category", "target")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # Not 007, which would come back as 7.


def read_label_table(table: Path, size: Size | None) -> Collection:
    frame = read_table(table, expect=_PATH_COLUMNS + _LABEL_COLUMNS, text=True)
    if frame.empty:
        raise UserError(f"{table} has no rows below its header. Add a row for each image.")

    def required(names: Sequence[str]) -> str:
        if name := next((name for name in names if name in frame), None):
            return name
        raise UserError(
            f"{table} has no {names[0]} column, only {', '.join(frame.columns)}. "
            "Name the columns path and label."
        )

    wanted = [required(_PATH_COLUMNS), required(_LABEL_COLUMNS), "split", "group"]
    rows = frame.reindex(columns=wanted, fill_value="")
    # Letter case can tell classes apart, but a group taken for two would leak between splits.
    rows[wanted[1]] = _as_first_spelled(rows[wanted[1]].tolist(), _look)
    rows["group"] = _as_first_spelled(rows["group"].tolist(), lambda cell: _look(cell).casefold())
    integers = all(map(_INTEGER.fullmatch, set(rows[wanted[1]])))
    folder = table.parent
    files = []
    first_seen: dict[str, tuple[str, int]] = {}
    for line, path, label, split_name, group in rows.itertuples(name=None):
        if not path or not label:
            missing = "label" if path else "path"
            raise UserError(f"{table}:{line}: the {missing} is empty. Fill it in or drop the row.")
        split = SPLIT_NAMES.get(split_name.lower() or "train")
        if split is None:
            advice = suggest(split_name.lower(), ("train", "val", "test"))
            raise UserError(f"{table}:{line}: there is no split {split_name!r}. {advice}")
        first_split, first_line = first_seen.setdefault(group, (split, line))
        if group and split != first_split:
            raise UserError(
                f"{table}:{line}: group {group!r} is in {split} here but in {first_split} on line "
                f"{first_line}. Keep each group in one split, or remove one of the two columns."
            )
        location = folder / path.replace("\\", "/")
        files.append(LabelledFile(location, int(label) if integers else label, split, group))
    unused = [name for name in frame.columns if name not in wanted]
    notes = [f"Columns not used: {abridged(unused)} (only group and split steer the splits)"]
    return read_files(files, table, size, notes if unused else ())


def _as_first_spelled(cells: Sequence[str], look: Callable[[str], str]) -> list[str]:
    """Each cell as the first one that has the same `look`."""
    first: dict[str, str] = {}
    spelling = {cell: first.setdefault(look(cell), cell) for cell in dict.fromkeys(cells)}
    return [spelling[cell] for cell in cells]


def _look(cell: str) -> str:
    """The same for another kind of space, or a composed accent."""
    return " ".join(unicodedata.normalize("NFC", cell).split())
