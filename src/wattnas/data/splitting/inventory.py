"""Every image of a source as a row: its label, its given split, and which others it repeats."""

import hashlib
import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wattnas.data.cache import cache_folder, read_cached, write_atomically
from wattnas.data.images import SPLITS, Indices, Label
from wattnas.data.pixels.digests import Digests, digest_of_bytes
from wattnas.data.pixels.resize import Pixels, resized
from wattnas.data.readers.collection import Collection
from wattnas.data.splitting.classes import labels_of
from wattnas.data.splitting.near_copies import Pictures, find_near_copies
from wattnas.data.splitting.split_record import UNKNOWN, SplitRecord, sketches_of

logger = logging.getLogger(__name__)

_CACHED_FROM, _ANNOUNCED_FROM = 1000, 4000  # images
_CACHE_FORMAT = 2  # Raise this when the same images would get other twins or sketches.
_SIDE_TO_COMPARE = 64  # Near-copies are found on thumbnails, which need no more pixels.


@dataclass(frozen=True)
class Inventory:
    """One row for each image of a collection, with its parts in the order of `SPLITS`."""

    classes: tuple[Label, ...]
    given: Indices  # Into SPLITS.
    labels: Indices  # Into the classes.
    digests: Digests  # Of the content as the user gave it.
    pictures: Indices  # Equal where the pixels are, at the working size.
    twins: Indices  # Equal for duplicates and near-copies.
    groups: Indices  # The first row of each image's group, or its own row.
    sketches: NDArray[np.uint8]
    fingerprint: str

    @classmethod
    def of(cls, collection: Collection, earlier: SplitRecord | None = None) -> Self:
        """List the images. If `earlier` knows all of them, its near-copies are reused."""
        values = labels_of(collection)
        names = collection.class_names
        classes = tuple(names[int(label)] if names else label for label in values)
        present = [index for index, name in enumerate(SPLITS) if name in collection.parts]
        parts = [collection.parts[SPLITS[index]] for index in present]
        given = np.repeat(present, [len(part.labels) for part in parts])
        position = {label: index for index, label in enumerate(values)}
        labels = np.array([position[label] for part in parts for label in part.labels], np.int64)
        groups = _groups(parts[0].groups, len(labels))

        images = (image for part in parts for image in part.images)
        pixel_digests = np.fromiter((digest_of_bytes(image.data) for image in images), np.uint64)
        fingerprint = hashlib.sha256(json.dumps([classes, collection.rule.shape]).encode())
        for array in (given, labels, pixel_digests, groups):
            fingerprint.update(array.tobytes())
        _, firsts, pictures = np.unique(pixel_digests, return_index=True, return_inverse=True)

        hashed = fingerprint.hexdigest()[:16]
        digests = np.concatenate([part.digests for part in parts])
        if earlier and UNKNOWN not in (places := earlier.find(digests)):
            known = earlier.entries[places]
            twins, sketches = np.unique(known["twins"], return_inverse=True)[1], known["sketch"]
        else:
            scale = min(_SIDE_TO_COMPARE / max(collection.rule.shape[:2]), 1)
            size = [max(round(side * scale), 1) for side in collection.rule.shape[:2]]
            small = [resized(part.images, size) for part in parts]
            shape = collection.rule.at(size).shape
            distinct = Pictures(lambda at: _take(small, firsts[at]), len(firsts), shape)
            twins, sketches = _compare(distinct, labels[firsts], hashed)
            twins, sketches = twins[pictures], sketches[pictures]
        return cls(classes, given, labels, digests, pictures, twins, groups, sketches, hashed)


def _compare(pictures: Pictures, labels: Indices, fingerprint: str) -> tuple[Indices, NDArray[Any]]:
    """Return the twins and the sketches of `pictures`. Those of a large set are cached."""
    entry = None
    if pictures.count >= _CACHED_FROM:
        entry = cache_folder() / "twins" / f"{fingerprint}-{_CACHE_FORMAT}.npz"
        if cached := read_cached(entry, lambda stored: (stored["twins"], stored["sketches"])):
            return cached
    if pictures.count >= _ANNOUNCED_FROM:
        logger.info(f"Looking for near-copies among {pictures.count:,} images")
    descriptors = pictures.descriptors()
    twins = find_near_copies(pictures, descriptors, labels)
    sketches = sketches_of(descriptors)
    if entry:
        with suppress(OSError), write_atomically(entry) as stream:
            np.savez(stream, twins=twins, sketches=sketches)
    return twins, sketches


def _groups(names: Sequence[str], count: int) -> Indices:
    groups = np.arange(count)
    first_row: dict[str, int] = {}
    for row, name in enumerate(names):
        if name:
            groups[row] = first_row.setdefault(name, row)
    return groups


def _take(parts: Sequence[Pixels], rows: Indices) -> Pixels:
    images = np.empty((len(rows), *parts[0].shape[1:]), np.uint8)
    for part in parts:
        inside = (rows >= 0) & (rows < len(part))
        images[inside], rows = part[rows[inside]], rows - len(part)
    return images
