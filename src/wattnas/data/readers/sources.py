"""Which reader a source of labelled images needs."""

import os
from pathlib import Path
from typing import Any

from wattnas.data.readers.archives import ARCHIVE_SUFFIXES, unpack_archive
from wattnas.data.readers.array_files import find_idx_files, read_idx_files, read_npz
from wattnas.data.readers.arrays import read_arrays, read_dataset
from wattnas.data.readers.collection import Collection, Size
from wattnas.data.readers.files import read_files
from wattnas.data.readers.folders import check_no_class_is_passed_over, list_class_folders
from wattnas.data.readers.label_table import open_label_table, read_label_tables
from wattnas.data.readers.layout import LayoutError, NoClassFoldersError
from wattnas.data.readers.named import BUILT_IN, NAMES, read_named
from wattnas.data.readers.table_folders import TABLE_SUFFIXES, read_table_folder, weigh_tables
from wattnas.data.readers.unpacked import with_known_names
from wattnas.errors import UserError, suggest


def read_source(source: Any, size: Size | None) -> Collection:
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
        return _read_folder(path, size)
    if not path.exists():
        raise UserError(
            f"{path} is not a file, a folder or a named set. {suggest(str(path), BUILT_IN)}"
        )
    if path.suffix.lower() == ".npz":
        return read_npz(path, size)
    if path.suffix.lower() in TABLE_SUFFIXES:
        return read_label_tables([(open_label_table(path), "train")], path, size)
    if path.name.lower().endswith(ARCHIVE_SUFFIXES):
        folder = unpack_archive(path)
        return with_known_names(lambda: _read_folder(folder, size), {str(folder): str(path)})
    raise UserError(
        f"{path} is not a data set. Give a folder, a zip or tar archive, "
        "a table of paths and labels, or an .npz file."
    )


def _read_folder(root: Path, size: Size | None) -> Collection:
    if idx_files := find_idx_files(root):
        return read_idx_files(idx_files, size)
    try:
        files, notes = list_class_folders(root)
    except LayoutError as error:
        if collection := read_table_folder(root, size, isinstance(error, NoClassFoldersError)):
            return collection
        raise
    overruled, table_notes = weigh_tables(files, root)
    if overruled and (collection := read_table_folder(root, size, notes=table_notes)):
        return collection
    check_no_class_is_passed_over(files, root)
    return read_files(files, root, size, [*notes, *table_notes])
