"""The way in: any source of labelled images to `ImageData`."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from wattnas.data.array_files import find_idx_files, read_idx_files, read_npz
from wattnas.data.arrays import read_arrays, read_dataset
from wattnas.data.collection import Collection, Size
from wattnas.data.folders import read_class_folders
from wattnas.data.images import ImageData
from wattnas.data.label_table import read_label_table
from wattnas.data.limits import MAX_SIZE
from wattnas.data.named import BUILT_IN, NAMES, read_named
from wattnas.data.splits import make_splits
from wattnas.errors import UserError, suggest

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")


def load_images(
    source: Any,
    *,
    size: Size | None = None,
    seed: int = 0,
    valid_fraction: float | None = None,
    test_fraction: float | None = None,
) -> ImageData:
    """Load a named set, a folder, a CSV, an .npz, `(images, labels)` or a torch-style Dataset.

    By default images are reduced to a longer side of 64 pixels, and never enlarged.
    Splits that the source lacks are cut from its training images by `seed`, class by class.
    A string that is a set's name means that set; "./mnist" or a `Path` means the folder.
    """
    if size is not None and not all(1 <= side <= MAX_SIZE for side in np.ravel(size)):
        raise UserError(f"The image size is {size}. Choose from 1 to {MAX_SIZE} pixels.")
    fractions = {"valid": valid_fraction, "test": test_fraction}
    given = [fraction for fraction in fractions.values() if fraction is not None]
    if not (all(fraction > 0 for fraction in given) and sum(given) < 1):
        raise UserError("valid_fraction and test_fraction must be above 0 and add up to under 1.")
    if seed < 0:
        raise UserError(f"The seed is {seed}. Choose 0 or more.")
    try:
        return make_splits(_read(source, size), seed, fractions)
    except MemoryError as error:  # within the limits, but under `ulimit -v` or the like
        raise UserError(
            "Memory ran out while the images were loaded. Use fewer images or a smaller size."
        ) from error


def _read(source: Any, size: Size | None) -> Collection:
    if isinstance(source, str) and source in NAMES:
        return read_named(source, size)
    if isinstance(source, str | os.PathLike):
        try:
            return _read_path(Path(source).expanduser(), size)
        except OSError as error:
            raise UserError(f"Cannot read {error.filename or source}: {error.strerror}.") from error
    if isinstance(source, tuple | list) and len(source) == 2:
        return read_arrays({"train": (source[0], source[1])}, size)
    return read_dataset(source, size)


def _read_path(path: Path, size: Size | None) -> Collection:
    if path.is_dir():
        idx_files = find_idx_files(path)
        return read_idx_files(idx_files, size) if idx_files else read_class_folders(path, size)
    if not path.exists():
        raise UserError(
            f"{path} is not a file, a folder or a named set. {suggest(str(path), BUILT_IN)}"
        )
    if path.suffix.lower() == ".npz":
        return read_npz(path, size)
    if path.suffix.lower() in TABLE_SUFFIXES:
        return read_label_table(path, size)
    raise UserError(
        f"{path} is not a data set. Give a folder (unpack an archive first), "
        "a CSV of paths and labels, or an .npz file."
    )
