"""The cache folder, and reading and writing its files so that a partial file is never used."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from uuid import uuid4
from zipfile import BadZipFile

import numpy as np

from wattnas.errors import UserError

_Result = TypeVar("_Result")


def cache_folder() -> Path:
    """Return `$WATTNAS_CACHE`, or else the user's cache folder. It may not exist yet."""
    if folder := os.environ.get("WATTNAS_CACHE"):
        return Path(folder).expanduser()
    import pooch

    return Path(pooch.os_cache("wattnas"))


def cache_key(value: object) -> str:
    """Return a short name that stands for the text of `value`, such as a path, in the cache."""
    return hashlib.sha256(os.fsencode(str(value))).hexdigest()[:16]


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def write_output(path: Path) -> Iterator[BinaryIO]:
    """Write a file that the user named, atomically. Raise `UserError` if that fails."""
    try:
        with write_atomically(path.expanduser()) as stream:
            yield stream
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error


def read_cached(entry: Path, read: Callable[[Any], _Result]) -> _Result | None:
    """Return what `read` makes of a cached .npz file, or None if that is missing or damaged."""
    errors = OSError, ValueError, KeyError, EOFError, BadZipFile, UserError
    with suppress(*errors), entry.open("rb") as stream, np.load(stream) as arrays:
        return read(arrays)
    return None
