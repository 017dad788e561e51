"""Where downloads and decoded photos are kept, and how files get there whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from wattnas.errors import UserError


def cache_folder() -> Path:
    """`$WATTNAS_CACHE`, or else the user's cache folder. It may not exist yet."""
    if folder := os.environ.get("WATTNAS_CACHE"):
        return Path(folder).expanduser()
    import pooch

    return Path(pooch.os_cache("wattnas"))


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """A stream whose content replaces `path` once it is complete."""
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
    """`write_atomically` to a file that the user named, who is told if that fails."""
    try:
        with write_atomically(path.expanduser()) as stream:
            yield stream
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error
