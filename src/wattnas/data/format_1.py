"""Loading the data of a run of format 1, which has no record of its splits.

Such a run keeps the splits that it had, so they are worked out as that release did it: the first
folder is the class, every spelling is a class, and only equal images count as copies.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from wattnas.data.collection import Collection
from wattnas.data.files import LabelledFile, read_files
from wattnas.data.image_files import UNSUPPORTED_SUFFIXES, find_images
from wattnas.data.images import ImageData
from wattnas.data.inventory import Inventory
from wattnas.data.load import gathered
from wattnas.data.named import NAMES
from wattnas.data.resize import ResizeRule
from wattnas.data.sources import read_source
from wattnas.data.splits import assign_splits

_SPLIT_FOLDERS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def load_as_format_1(
    source: Any, rule: ResizeRule, seed: int, fractions: Mapping[str, float | None]
) -> ImageData:
    collection = _read(source, rule)
    rows = Inventory.of(collection)
    splits = assign_splits(replace(rows, twins=rows.pictures), seed, fractions, earlier=None)
    return gathered(collection, rows, splits, earlier=None)


def _read(source: Any, rule: ResizeRule) -> Collection:
    if isinstance(source, str | os.PathLike) and source not in NAMES:
        root = Path(source).expanduser()
        if root.is_dir() and (files := list(_class_folders(root))):
            return read_files(files, root, rule)
    return read_source(source, rule)


def _class_folders(root: Path) -> Iterator[LabelledFile]:
    found = {path: path.relative_to(root).parts for path in find_images(root)}
    has_splits = any(
        len(names) > 2 and _SPLIT_FOLDERS.get(names[0].lower()) == "train"
        for names in found.values()
    )
    for path, names in found.items():
        split = _SPLIT_FOLDERS.get(names[0].lower()) if has_splits else "train"
        if (
            split
            and len(names) > 1 + has_splits
            and path.suffix.lower() not in UNSUPPORTED_SUFFIXES
        ):
            label = os.fsencode(names[has_splits]).decode(errors="backslashreplace")
            yield LabelledFile(path, label, split)
