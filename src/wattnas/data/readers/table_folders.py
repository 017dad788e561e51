"""A folder whose labels are in tables, as Kaggle, Roboflow and Hugging Face hand it out."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from wattnas.data.images import Label, abridged
from wattnas.data.readers.collection import Collection, Size
from wattnas.data.readers.files import LabelledFile
from wattnas.data.readers.folder_names import UNLABELLED, are_storage, role_in_path, split_of, words
from wattnas.data.readers.image_ids import locate_images
from wattnas.data.readers.label_table import (
    LabelTable,
    NoLabelsError,
    open_label_table,
    read_label_tables,
)
from wattnas.errors import UserError
from wattnas.tabular import NoHeaderError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".jsonl", ".xlsx", ".xls", ".ods")
_ALWAYS_A_TABLE = re.compile(r"(?s).*\.parquet|(metadata|_classes|labels|train|val|test)\.\w+")
_DEPTH = 3
_MOST_TABLES = 20  # More text files in one folder are notes on single images, such as their boxes.


def read_table_folder(
    root: Path, size: Size | None, needed: bool = False, notes: Sequence[str] = ()
) -> Collection | None:
    """Read the label tables under `root`, each into the split that its name or folder gives.

    Return None if no table there names images. If one is `needed`, refuse a table without a header.
    """
    roles: dict[Path, str | None] = {}
    tables: dict[Path, LabelTable] = {}
    without_labels: dict[Path, NoLabelsError] = {}
    headless = []
    for path in _find_tables(root, _DEPTH):
        is_note = path.suffix.lower() == ".txt"  # Such a file is more often a note than a table.
        roles[path] = role_in_path(path.relative_to(root).with_suffix("").parts)
        try:
            if roles[path] != UNLABELLED:
                tables[path] = open_label_table(path)
        except NoLabelsError as error:
            without_labels[path] = error
        except NoHeaderError:
            headless += [] if is_note else [path]
        except UserError:
            if not is_note:
                raise
    if len({table.label_column for table in tables.values()}) > 1:
        # In a test table without labels, the one other column holds something else.
        without_labels |= {path: table.doubt for path, table in tables.items() if table.doubt}
        tables = {path: table for path, table in tables.items() if not table.doubt}
    # If tables without labels are the problem, the one for training is the one to name.
    blamed = min(without_labels, key=lambda path: roles[path] != "train", default=None)
    if not tables and blamed:
        raise without_labels[blamed]
    if not tables and needed and headless:
        raise UserError(
            f"{root} has no class folders, and {headless[0]} has no column named path. "
            "Give that table a header row with the names path and label."
        )
    if not tables:
        return None

    given = {roles[path] for path in tables}
    splits = {path: split_of(roles[path] or "train", given) for path in tables}
    if len(set(splits.values())) == 1 and "train" not in map(roles.get, without_labels):
        splits = dict.fromkeys(tables, "train")
    elif "train" not in splits.values() and blamed:
        raise without_labels[blamed]
    _check_no_rivals(splits, root)
    if without_labels:
        notes = [*notes, f"Tables without labels, not used: {abridged(without_labels, 3)}"]
    pairs = [(table, splits[path]) for path, table in tables.items()]
    return read_label_tables(pairs, root, size, notes)


def weigh_tables(files: Sequence[LabelledFile], root: Path) -> tuple[bool, list[str]]:
    """Tell whether tables under `root` overrule the folders' classes, and give the report's notes.

    They do if they label most training files, with classes that cut across the folders. Classes
    that only divide or join the folders could be meant as well as the folders, and are refused.
    """
    paths = [p for p in _find_tables(root, _DEPTH) if p.suffix != ".txt" or p.parent == root]
    if not paths:
        return False, []
    folder_of = {file.path.absolute(): file.label for file in files if file.split == "train"}
    classes = sorted(map(str, {*folder_of.values()}))
    tables, errors = [], []
    labels: dict[Path, str] = {}
    for path in paths:
        try:
            table = open_label_table(path)
            located = locate_images(table.images, path, root) if table.images else {}
        except UserError as error:
            errors += [] if path.suffix == ".txt" else [error]
            continue
        found = {file.absolute(): table.labels[line] for line, file in located.items()}
        if found := {file: label for file, label in found.items() if label and file in folder_of}:
            tables.append(table)
            labels |= found
            if 2 * len(found) > len(folder_of) and _agree(found, folder_of):
                return False, []
    if errors and not tables and are_storage(classes):
        raise UserError(
            f"{errors[0]}\nIf the folders {abridged(classes, 3)} are the classes, "
            "move that table away."
        )

    names = abridged((table.path for table in tables), 3)
    too_few = 2 * len(labels) <= len(folder_of) and not are_storage(classes)
    if too_few or _agree(labels, folder_of):
        note = f"The folders give the classes. To use a table's labels, give it: {names}"
        return False, [note] if tables else []
    pairs, folders, in_tables = _counts(labels, folder_of)
    cuts_across = folders == 1 or pairs > max(folders, in_tables)
    if are_storage(classes) or (cuts_across and not any(table.doubt for table in tables)):
        return True, [f"The classes come from {names}, not from the folders {abridged(classes, 3)}"]
    raise UserError(
        f"{root}: the classes could be the folders ({abridged(classes, 3)}) or the labels in "
        f"{names}.\nFor the labels, give the table. For the folders, move the table away."
    )


def _counts(labels: dict[Path, str], folder_of: dict[Path, Label]) -> tuple[int, int, int]:
    """Count the different pairs of a folder and a label, the folders, and the labels."""
    pairs = {(folder_of[file], label) for file, label in labels.items()}
    return len(pairs), len({folder for folder, _ in pairs}), len({*labels.values()})


def _agree(labels: dict[Path, str], folder_of: dict[Path, Label]) -> bool:
    """Tell whether each folder has one label, which no other folder has."""
    return len({*_counts(labels, folder_of)}) == 1


def _find_tables(folder: Path, depth: int) -> Iterator[Path]:
    with os.scandir(folder) as listing:  # Excel keeps a file ~$NAME while NAME is open.
        entries = [e for e in listing if not e.name.startswith((".", "__", "~$"))]
    names = sorted(
        e.name for e in entries if e.name.lower().endswith(TABLE_SUFFIXES) and e.is_file()
    )
    if len(names) > _MOST_TABLES:
        names = [name for name in names if _ALWAYS_A_TABLE.fullmatch(name.lower())]
    yield from (folder / name for name in names if "submission" not in words(name))
    if depth:
        for name in sorted(entry.name for entry in entries if entry.is_dir()):
            yield from _find_tables(folder / name, depth - 1)


def _check_no_rivals(splits: dict[Path, str], root: Path) -> None:
    """Refuse two tables for one split, unless they are shards, or one name in several folders."""
    first: dict[str, Path] = {}
    for path, split in splits.items():
        other = first.setdefault(split, path)
        if path.suffix.lower() == ".parquet":  # Shards have one name up to its first digit.
            series = {(each.parent, re.split(r"\d", each.stem)[0]) for each in (path, other)}
            same = len(series) == 1
        else:
            same = path.name == other.name
        if not same:
            raise UserError(
                f"{root} has more than one table for the {split} split: {other.relative_to(root)} "
                f"and {path.relative_to(root)}. Give the one to use or its folder, or move the "
                "other away."
            )
