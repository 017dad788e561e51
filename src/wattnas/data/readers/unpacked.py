"""The cache's copies of the files inside archives and Parquet files."""

import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO

from wattnas.data import limits
from wattnas.data.cache import cache_folder, cache_key, write_atomically
from wattnas.data.readers.collection import Collection
from wattnas.errors import UserError
from wattnas.tabular import excerpt

logger = logging.getLogger(__name__)

Member = tuple[str, int, IO[bytes] | None]
"""A packed file's name, the bytes that it claims to hold, and its content unless it is a folder."""

_CHUNK_BYTES = 2**20
_MAX_DEPTH = 50


def unpack_once(source: Path, members: Callable[[], Iterable[Member]]) -> Path:
    """Return a folder in the cache with the members of `source`, and write them if it is stale.

    There is one folder for each path. It counts as whole only once `state.json` is beside it.
    """
    from filelock import FileLock

    entry = cache_folder().absolute() / "unpacked" / cache_key(source.resolve())
    folder, record = entry / "files", entry / "state.json"
    stat = source.stat()

    def state() -> list[int]:  # The count tells when a cleaner has deleted some of the files.
        return [stat.st_size, stat.st_mtime_ns, sum(len(files) for *_, files in os.walk(folder))]

    try:
        entry.mkdir(parents=True, exist_ok=True)
        with FileLock(entry / "lock"):
            with suppress(OSError, ValueError):
                if json.loads(record.read_bytes()) == state():
                    return folder
            logger.info("Unpacking %s", source)
            record.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            try:
                folder.mkdir()
                _write(members(), source, folder)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            with write_atomically(record) as stream:
                stream.write(json.dumps(state()).encode())
    except OSError as error:
        if not error.errno or error.filename == str(source):  # The fault is not the cache's.
            raise
        raise UserError(
            f"Cannot unpack {source} into {entry.parent}: {error.strerror}. "
            "Unpack it yourself, or set WATTNAS_CACHE to another folder."
        ) from error
    return folder


def _write(members: Iterable[Member], source: Path, folder: Path) -> None:
    likely_bytes = max(limits.MAX_EXPANSION * source.stat().st_size, limits.ALWAYS_UNPACKED_BYTES)
    limit_bytes = min(likely_bytes, shutil.disk_usage(folder).free // 2)
    used_bytes = 0
    for count, (name, claimed_bytes, content) in enumerate(members, 1):
        limits.check_unpacked(source, count, used_bytes + claimed_bytes, limit_bytes)
        parts = PurePosixPath(name.replace("\\", "/").lstrip("/")).parts
        path = folder.joinpath(*parts)
        if ".." in parts or not path.is_relative_to(folder) or len(parts) > _MAX_DEPTH:
            raise UserError(
                f"{source} holds {excerpt(name)!r}, which leads out of its folder or is too deep. "
                "Pack the folder again."
            )
        if content is None:
            used_bytes += claimed_bytes
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as stream:
            for chunk in chunks(content):
                used_bytes += len(chunk)
                limits.check_unpacked(source, count, used_bytes, limit_bytes)
                stream.write(chunk)


def chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """Read the rest of `stream`, a megabyte at a time."""
    return iter(lambda: stream.read(_CHUNK_BYTES), b"")


def with_known_names(read: Callable[[], Collection], names: Mapping[str, str]) -> Collection:
    """Call `read`, and replace each key of `names` with its value in all that the user will see."""
    if not names:
        return read()
    pattern = re.compile("|".join(map(re.escape, names)))

    def known(text: str) -> str:
        return pattern.sub(lambda match: names[match[0]], text)

    try:
        collection = read()
    except UserError as error:
        raise UserError(known(str(error))) from error
    return replace(
        collection,
        parts={s: replace(p, names=[*map(known, p.names)]) for s, p in collection.parts.items()},
        skipped={known(name): known(reason) for name, reason in collection.skipped.items()},
        notes=tuple(map(known, collection.notes)),
    )
