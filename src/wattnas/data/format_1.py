"""Loading the data of a run of format 1, which has no record of its splits.

Such a run keeps the splits that it had, so they are worked out as that release did it: the first
folder is the class, every spelling is a class, and only equal images count as copies.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from wattnas.data.images import ImageData
from wattnas.data.load import gathered
from wattnas.data.pixels.image_files import UNSUPPORTED_SUFFIXES, find_images
from wattnas.data.pixels.resize import ResizeRule
from wattnas.data.readers.files import LabelledFile, read_files
from wattnas.data.readers.folders import folder_label
from wattnas.data.readers.named import NAMES
from wattnas.data.readers.sources import read_source
from wattnas.data.splitting.inventory import Inventory
from wattnas.data.splitting.splits import assign_splits

_SPLIT_FOLDERS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def load_as_format_1(
    source: Any, rule: ResizeRule, seed: int, fractions: Mapping[str, float | None]
) -> ImageData:
    is_path = isinstance(source, str | os.PathLike) and source not in NAMES
    if is_path and (root := Path(source).expanduser()).is_dir() and (files := _class_files(root)):
        collection = read_files(files, root, rule)
    else:
        collection = read_source(source, rule)
    rows = Inventory.of(collection)
    splits = assign_splits(replace(rows, twins=rows.pictures), seed, fractions, earlier=None)
    return gathered(collection, rows, splits, earlier=None)


def _class_files(root: Path) -> list[LabelledFile]:
    found = {path: path.relative_to(root).parts for path in find_images(root)}
    has_splits = any(
        len(names) > 2 and _SPLIT_FOLDERS.get(names[0].lower()) == "train"
        for names in found.values()
    )
    files = []
    for path, names in found.items():
        split = _SPLIT_FOLDERS.get(names[0].lower()) if has_splits else "train"
        is_in_a_class = len(names) > 1 + has_splits
        if split and is_in_a_class and path.suffix.lower() not in UNSUPPORTED_SUFFIXES:
            files.append(LabelledFile(path, folder_label(names[has_splits]), split))
    return files
