"""A folder whose labels are in tables, as Kaggle, Roboflow and Hugging Face hand it out."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wattnas.data.collection import Collection, Size
from wattnas.data.folder_names import UNLABELLED, role_in_path, split_of, words
from wattnas.data.images import abridged
from wattnas.data.label_table import LabelTable, NoLabelsError, open_label_table, read_label_tables
from wattnas.errors import UserError
from wattnas.tabular import NoHeaderError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".jsonl", ".xlsx", ".xls", ".ods")
_DEPTH = 3
_MOST_TABLES = 20  # More text files in one folder are notes on single images, such as their boxes.


def read_table_folder(root: Path, size: Size | None) -> Collection | None:
    """Read the label tables under `root`, each into the split that its name or folder gives.

    Return None if no table there names images.
    """
    roles: dict[Path, str | None] = {}
    tables: dict[Path, LabelTable] = {}
    without_labels: dict[Path, NoLabelsError] = {}
    for path in _find_tables(root, _DEPTH):
        roles[path] = role_in_path(path.relative_to(root).with_suffix("").parts)
        try:
            if roles[path] != UNLABELLED:
                tables[path] = open_label_table(path)
        except NoLabelsError as error:
            without_labels[path] = error
        except NoHeaderError:
            continue
        except UserError:
            if path.suffix.lower() != ".txt":  # Such a file is more often a note than a table.
                raise
    if not tables and without_labels:
        raise without_labels[min(without_labels, key=lambda path: roles[path] != "train")]
    if not tables:
        return None

    given = {roles[path] for path in tables}
    splits = {path: split_of(roles[path] or "train", given) for path in tables}
    if len(set(splits.values())) == 1 and "train" not in map(roles.get, without_labels):
        splits = dict.fromkeys(tables, "train")
    elif "train" not in splits.values() and without_labels:
        raise without_labels[min(without_labels, key=lambda path: roles[path] != "train")]
    _check_no_rivals(splits, root)
    notes = [f"Tables without labels, not used: {abridged(without_labels, 3)}"]
    pairs = [(table, splits[path]) for path, table in tables.items()]
    return read_label_tables(pairs, root, size, notes if without_labels else ())


def unused_table_notes(root: Path) -> list[str]:
    """Name the label tables that lie beside class folders, which take precedence over them."""
    unused = []
    for path in _find_tables(root, depth=0):
        with suppress(UserError):
            unused.append(open_label_table(path).path)
    note = f"The folders give the classes. To use a table's labels, give it: {abridged(unused)}"
    return [note] if unused else []


def _find_tables(folder: Path, depth: int) -> Iterator[Path]:
    with os.scandir(folder) as listing:  # Excel keeps a file ~$NAME while NAME is open.
        entries = [e for e in listing if not e.name.startswith((".", "__", "~$"))]
    names = sorted(
        e.name for e in entries if e.name.lower().endswith(TABLE_SUFFIXES) and e.is_file()
    )
    if len(names) > _MOST_TABLES:
        names = [name for name in names if name.lower().endswith(".parquet") or _is_usual(name)]
    yield from (folder / name for name in names if "submission" not in words(name))
    if depth:
        for name in sorted(entry.name for entry in entries if entry.is_dir()):
            yield from _find_tables(folder / name, depth - 1)


def _is_usual(name: str) -> bool:
    return Path(name).stem.lower() in ("metadata", "_classes", "labels", "train", "val", "test")


def _check_no_rivals(splits: dict[Path, str], root: Path) -> None:
    """Refuse two tables for one split, unless they are shards, or one name in several folders."""
    first: dict[str, Path] = {}
    for path, split in splits.items():
        other = first.setdefault(split, path)
        if path.suffix.lower() == ".parquet":
            same = path.parent == other.parent and _series(path) == _series(other)
        else:
            same = path.name == other.name
        if not same:
            raise UserError(
                f"{root} has more than one table for the {split} split: {other.relative_to(root)} "
                f"and {path.relative_to(root)}. Give the one to use or its folder, or move the "
                "other away."
            )


def _series(shard: Path) -> str:
    """Return the part of a name before its number: `train-00001-of-00004-a1b2` gives `train-`."""
    return re.split(r"\d", shard.stem)[0]
