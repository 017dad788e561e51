"""Decoding labelled image files, and keeping the result in the cache."""

import hashlib
import json
import logging
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import PIL
from PIL import ExifTags, Image

from wattnas.data.cache import cache_folder, cache_key, read_cached, write_atomically
from wattnas.data.images import SPLITS, Label
from wattnas.data.limits import check_classes, fits_in_memory
from wattnas.data.pixels.fourth_band import BandVerdict, choose_fourth_band, judge_fourth_band
from wattnas.data.pixels.image_files import (
    UnreadableImageError,
    deep_values,
    is_grey,
    loses_low_bytes,
    open_image,
)
from wattnas.data.pixels.resize import Decoded, ResizeRule, for_each_file, read_images
from wattnas.data.pixels.window import STAMP_SAMPLE, Ranges, find_stamps, no_ranges, window_for
from wattnas.data.readers.collection import (
    Collection,
    Size,
    SourceSplit,
    check_images_fit,
    choose_rule,
    few_levels,
    pixel_notes,
    sample_of,
)
from wattnas.errors import UserError

logger = logging.getLogger(__name__)

_Answer = TypeVar("_Answer")
_CACHE_FORMAT = 4  # Raise this when the same files would decode to other pixels.
_QUARTER_TURNS = (5, 6, 7, 8)  # The EXIF orientations that swap width and height.
_JUDGED_FILES = 50  # To be judged, a file with a fourth band is decoded one more time.


@dataclass(frozen=True, slots=True)
class LabelledFile:
    path: Path
    label: Label
    split: str = "train"
    group: str = ""


@dataclass(frozen=True)
class _Reading:
    """Decoded files and their rule. `ranges` has a row for each training file, or is empty."""

    decoded: Decoded
    rule: ResizeRule
    ranges: Ranges
    has_band: bool  # Whether a judged file has a fourth band that is not opaque.


def read_files(
    files: Sequence[LabelledFile], source: Path, size: Size | None, notes: Sequence[str] = ()
) -> Collection:
    """Decode the files that `source`, a folder or a table, lists.

    A class that has no readable training file is refused. With a whole rule as `size` it is left
    out instead, since a run that was started without that class has to resume.
    """
    check_classes(len({file.label for file in files}))
    files = sorted(files, key=lambda file: SPLITS.index(file.split))
    training = [file.path for file in files if file.split == "train"]
    reading = _decode_once([file.path for file in files], len(training), source, size)
    decoded = reading.decoded
    if not decoded.paths:
        path, reason = next(iter(decoded.unreadable.items()))
        raise UserError(f"{source}: none of its images can be read. The first is {path}: {reason}.")

    parts, start = {}, 0
    for split in SPLITS:
        kept = [f for f in files if f.split == split and f.path not in decoded.unreadable]
        if kept:
            rows = slice(start, start + len(kept))
            parts[split] = SourceSplit(
                decoded.images[rows],
                [file.label for file in kept],
                decoded.digests[rows],
                [file.group for file in kept],
                [str(file.path) for file in kept],
            )
            start += len(kept)
    if not isinstance(size, ResizeRule):
        if decoded.unreadable:
            _check_no_class_vanished(files, decoded.unreadable, source)
        if "train" in parts:
            _check_no_depth_lost(parts["train"])
            if len(reading.ranges):
                readable = [path not in decoded.unreadable for path in training]
                parts["train"] = replace(parts["train"], ranges=reading.ranges[readable])
    return Collection(
        parts,
        reading.rule,
        skipped={str(path): reason for path, reason in decoded.unreadable.items()},
        notes=(*notes, *pixel_notes(parts, reading.rule, size, reading.has_band)),
    )


def _check_no_class_vanished(
    files: Sequence[LabelledFile], unreadable: dict[Path, str], source: Path
) -> None:
    readable = {(file.label, file.split) for file in files if file.path not in unreadable}
    labels = {label for label, _ in readable}
    for file in files:
        untrained = file.split == "train" and (file.label, "train") not in readable
        if untrained or file.label not in labels:
            which = "training file" if file.label in labels else "file"
            raise UserError(
                f"{source}: no {which} of the class {file.label} can be read. "
                f"The first is {file.path}: {unreadable[file.path]}.\n"
                "Convert or replace those files, or remove the class."
            )


def _check_no_depth_lost(part: SourceSplit) -> None:
    if not (levels := few_levels(part.images)):
        return
    paths = [Path(name) for name in sample_of(part.names, _JUDGED_FILES)]
    with warnings.catch_warnings(action="ignore"):
        answers = [*_inspect(paths, lambda image, path: (path, loses_low_bytes(image)))]
    if cut_short := [path for path, is_lost in answers if is_lost]:
        raise UserError(
            f"{min(cut_short)} stores 16-bit colour in a form of which only the high 8 bits can be "
            f"read, so the images span {levels} of 256 levels. Save them as 16-bit PNG."
        )


def _decode_once(
    paths: Sequence[Path], training_count: int, source: Path, size: Size | None
) -> _Reading:
    """Decode `paths`, which start with the training files, unless the cache has them."""
    # One entry for each source and size, so a folder that is often edited does not fill the disk.
    stem, folder = cache_key(source.resolve()), cache_folder() / "decoded"
    given = size if isinstance(size, ResizeRule) else None
    entry = folder / f"{stem}-{cache_key(given.shape if given else size)}.npz"
    state = f"{_state(paths)} {training_count}"

    def restore(stored: Any) -> _Reading | None:
        rule = ResizeRule.from_json(stored["rule"].item())
        if stored["state"].item() != state or given not in (None, rule):
            return None
        reasons = {paths[row]: why for row, why in json.loads(stored["unreadable"].item())}
        # A skipped file may be readable now, if memory was short or a network drive was away.
        if read_images(list(reasons), replace(rule, height=1, width=1)).paths:
            return None
        kept = tuple(path for path in paths if path not in reasons)
        decoded = Decoded(stored["images"], kept, reasons, stored["digests"])
        return _Reading(decoded, rule, stored["ranges"], bool(stored["has_band"]))

    entries = [entry]
    if given:  # The entry for which this rule was once chosen serves as well.
        with suppress(OSError):
            entries = sorted(folder.glob(f"{stem}-*.npz"))
    for each in entries:
        if cached := read_cached(each, restore):
            return cached

    reading = _decode(paths, training_count, size)
    decoded = reading.decoded
    if not fits_in_memory(decoded.images.nbytes):  # An entry is read back whole.
        return reading
    unreadable = [(i, why) for i, p in enumerate(paths) if (why := decoded.unreadable.get(p))]
    try:
        with write_atomically(entry) as stream:
            np.savez(
                stream,
                state=state,
                rule=reading.rule.to_json(),
                images=decoded.images,
                digests=decoded.digests,
                ranges=reading.ranges,
                has_band=reading.has_band,
                unreadable=json.dumps(unreadable),
            )
    except OSError as error:
        logger.warning("Cannot cache the decoded images in %s: %s", entry.parent, error.strerror)
    return reading


def _decode(paths: Sequence[Path], training_count: int, size: Size | None) -> _Reading:
    training = paths[:training_count]
    verdicts = _verdicts(training)
    if isinstance(size, ResizeRule):
        rule, ranges, stamps = size, no_ranges(0), None
    else:
        with warnings.catch_warnings(action="ignore"):
            rule = replace(_rule_for(paths, size), fourth_band=choose_fourth_band(verdicts))
            frames = _inspect(sample_of(training, STAMP_SAMPLE), deep_values)
            stamps = find_stamps(values for values in frames if values is not None)
        ranges = no_ranges(training_count)
    check_images_fit(len(paths), rule)
    logger.info("Decoding %s images", f"{len(paths):,}")
    decoded = read_images(paths, rule, ranges, stamps)
    if window := window_for(ranges):
        del decoded  # Two copies of the images may not fit.
        rule = replace(rule, window=window)
        decoded = read_images(paths, rule)
    ranges = no_ranges(0) if np.isnan(ranges).all() else ranges
    return _Reading(decoded, rule, ranges, any(verdicts))


def _state(paths: Sequence[Path]) -> str:
    """Return a hash that changes when any of the files does."""
    digest = hashlib.sha256(f"{_CACHE_FORMAT} {PIL.__version__}".encode())
    for path in paths:
        digest.update(os.fsencode(path.absolute()) + b"\0")
        with suppress(OSError, ValueError):  # A missing file is reported when it is decoded.
            stat = path.stat()
            digest.update(f"{stat.st_size} {stat.st_mtime_ns} {stat.st_mode}\0".encode())
    return digest.hexdigest()


def _inspect(
    paths: Sequence[Path], question: Callable[[Image.Image, Path], _Answer]
) -> Iterator[_Answer]:
    """Open the files one by one, and yield the answer to `question` for each readable one."""
    for path in paths:
        with suppress(UnreadableImageError), open_image(path) as image:
            yield question(image, path)


def _rule_for(paths: Sequence[Path], size: Size | None) -> ResizeRule:
    def upright_size(image: Image.Image, _: Path) -> tuple[int, int]:
        turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        return (image.height, image.width) if turned else image.size

    sizes = [*_inspect(sample_of(paths), upright_size)] or [*_inspect(paths, upright_size)]
    all_grey = all(_inspect(paths, lambda image, _: is_grey(image)))
    return choose_rule(sizes or [(1, 1)], 1 if all_grey else 3, size, len(paths))


def _verdicts(training: Sequence[Path]) -> list[BandVerdict]:
    paths = sample_of(training, _JUDGED_FILES)
    verdicts: list[BandVerdict] = []

    def judge(row: int, image: Image.Image) -> None:
        values = deep_values(image, paths[row]) if image.mode == "RGBA" else None
        verdicts.append(judge_fourth_band(image if values is None else values))

    for_each_file(paths, judge)
    return verdicts
