"""Labelled image files to pixels, decoded once and then cached."""

import hashlib
import json
import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import PIL
from PIL import ExifTags

from wattnas.data.cache import cache_folder, write_atomically
from wattnas.data.collection import (
    Collection,
    Part,
    Size,
    check_images_fit,
    choose_rule,
    sample_rows,
)
from wattnas.data.images import SPLITS, Label
from wattnas.data.limits import check_classes
from wattnas.data.resize import (
    Decoded,
    ResizeRule,
    UnreadableImageError,
    is_grey,
    open_image,
    read_images,
)
from wattnas.errors import UserError

logger = logging.getLogger(__name__)

_CACHE_FORMAT = 2  # Raise this when the same files would decode to other pixels.
_QUARTER_TURNS = (5, 6, 7, 8)  # The EXIF orientations that swap width and height.


@dataclass(frozen=True, slots=True)
class LabelledFile:
    path: Path
    label: Label
    split: str = "train"
    group: str = ""


def read_files(
    files: Sequence[LabelledFile], source: Path, size: Size | None, notes: Sequence[str] = ()
) -> Collection:
    """Decode the files that `source`, a folder or a table, lists."""
    check_classes(len({file.label for file in files}))
    files = sorted(files, key=lambda file: SPLITS.index(file.split))
    decoded = _decode_once([file.path for file in files], source, size)
    if not decoded.paths:
        path, reason = next(iter(decoded.unreadable.items()))
        raise UserError(f"{source}: none of its images can be read. The first is {path}: {reason}.")

    parts, start = {}, 0
    for split in SPLITS:
        kept = [f for f in files if f.split == split and f.path not in decoded.unreadable]
        if kept:
            rows = slice(start, start + len(kept))
            parts[split] = Part(
                decoded.images[rows],
                [file.label for file in kept],
                decoded.digests[rows],
                [file.group for file in kept],
                [str(file.path) for file in kept],
            )
            start += len(kept)
    return Collection(
        parts,
        ResizeRule(*decoded.images.shape[1:]),
        skipped={str(path): reason for path, reason in decoded.unreadable.items()},
        notes=tuple(notes),
    )


def _decode_once(paths: Sequence[Path], source: Path, size: Size | None) -> Decoded:
    # One entry for each source and size, so a folder that is often edited does not fill the disk.
    name = hashlib.sha256(os.fsencode(f"{source.resolve()} {size}")).hexdigest()[:24]
    entry = cache_folder() / "decoded" / f"{name}.npz"
    state = _state(paths)

    with (
        suppress(OSError, ValueError, KeyError, EOFError, BadZipFile),  # Then decode again.
        entry.open("rb") as cached,
        np.load(cached) as stored,
    ):
        if stored["state"].item() == state:
            reasons = {paths[row]: why for row, why in json.loads(stored["unreadable"].item())}
            # The cause may have passed, as when memory was short or a network drive was away.
            if not read_images(list(reasons), ResizeRule(1, 1, 1)).paths:
                kept = tuple(path for path in paths if path not in reasons)
                return Decoded(stored["images"], kept, reasons, stored["digests"])

    rule = _rule_for(paths, size)
    check_images_fit(len(paths), rule)
    logger.info("Decoding %s images", f"{len(paths):,}")
    decoded = read_images(paths, rule)
    unreadable = [(i, why) for i, p in enumerate(paths) if (why := decoded.unreadable.get(p))]
    try:
        with write_atomically(entry) as stream:
            np.savez(
                stream,
                state=state,
                images=decoded.images,
                digests=decoded.digests,
                unreadable=json.dumps(unreadable),
            )
    except OSError as error:
        logger.warning("Cannot cache the decoded images in %s: %s", entry.parent, error.strerror)
    return decoded


def _state(paths: Sequence[Path]) -> str:
    """A hash that changes when any of the files does."""
    digest = hashlib.sha256(f"{_CACHE_FORMAT} {PIL.__version__}".encode())
    for path in paths:
        digest.update(os.fsencode(path.absolute()) + b"\0")
        with suppress(OSError, ValueError):  # A missing file is reported when it is decoded.
            stat = path.stat()
            digest.update(f"{stat.st_size} {stat.st_mtime_ns} {stat.st_mode}\0".encode())
    return digest.hexdigest()


def _rule_for(paths: Sequence[Path], size: Size | None) -> ResizeRule:
    if isinstance(size, ResizeRule):
        return size
    with warnings.catch_warnings(action="ignore"):
        sample = [paths[row] for row in sample_rows(len(paths))]
        sizes = list(_upright_sizes(sample)) or list(_upright_sizes(paths)) or [(1, 1)]
        return choose_rule(sizes, 3 if any(map(_has_colour, paths)) else 1, size)


def _upright_sizes(paths: Sequence[Path]) -> Iterator[tuple[int, int]]:
    for path in paths:
        with suppress(UnreadableImageError), open_image(path) as image:
            turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            yield (image.height, image.width) if turned else image.size


def _has_colour(path: Path) -> bool:
    with suppress(UnreadableImageError), open_image(path) as image:
        return not is_grey(image)
    return False
