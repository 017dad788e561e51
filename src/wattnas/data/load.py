"""Loading any source of labelled images as `ImageData`."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from wattnas.data.images import LONG_NAMES, SPLITS, TRAIN, ImageData, Indices, Split, abridged
from wattnas.data.limits import MAX_SIZE
from wattnas.data.pixels.resize import empty_images, select_in_place
from wattnas.data.pixels.window import window_for
from wattnas.data.readers.collection import Collection, Size
from wattnas.data.readers.sources import read_source
from wattnas.data.splitting.classes import with_one_spelling
from wattnas.data.splitting.findings import Findings
from wattnas.data.splitting.inventory import Inventory
from wattnas.data.splitting.split_record import LEFT_OUT, SplitRecord
from wattnas.data.splitting.splits import assign_splits
from wattnas.errors import UserError

logger = logging.getLogger(__name__)


def load_images(
    source: Any,
    *,
    size: Size | None = None,
    seed: int = 0,
    valid_fraction: float | None = None,
    test_fraction: float | None = None,
    earlier: SplitRecord | None = None,
) -> ImageData:
    """Load a named set, a folder, an archive, a table, an .npz, `(images, labels)` or a Dataset.

    By default images are reduced to a longer side of 64 pixels, and never enlarged.
    Splits that the source lacks are cut from its training images by `seed`, class by class.
    An image that `earlier` knows stays in the split that it had there.
    A string that is a set's name means that set; "./mnist" or a `Path` means the folder.
    """
    if isinstance(size, int | tuple) and not all(1 <= side <= MAX_SIZE for side in np.ravel(size)):
        raise UserError(f"The image size is {size}. Choose from 1 to {MAX_SIZE} pixels.")
    fractions = {"valid": valid_fraction, "test": test_fraction}
    given = [fraction for fraction in fractions.values() if fraction is not None]
    if not (all(fraction > 0 for fraction in given) and sum(given) < 1):
        raise UserError("valid_fraction and test_fraction must be above 0 and add up to under 1.")
    if seed < 0:
        raise UserError(f"The seed is {seed}. Choose 0 or more.")
    if isinstance(source, Iterator):  # Deep images may be read twice.
        source = list(source)
    try:
        collection = with_one_spelling(read_source(source, size))
        rows = Inventory.of(collection, earlier)
        splits = assign_splits(rows, seed, fractions, earlier)
        collection = _in_the_training_window(collection, splits, source)
        unused = tuple(
            f"The {LONG_NAMES[name]} split is given, so its fraction is not used"
            for name, fraction in fractions.items()
            if fraction is not None and name in collection.parts
        )
        return gathered(replace(collection, notes=collection.notes + unused), rows, splits, earlier)
    except MemoryError as error:  # A limit such as `ulimit -v` may be lower than ours.
        raise UserError(
            "Memory ran out while the images were loaded. Use fewer images or a smaller size."
        ) from error


def gathered(
    collection: Collection, rows: Inventory, splits: Indices, earlier: SplitRecord | None
) -> ImageData:
    """Put each image of `collection` into its split, and warn of skipped files."""
    if skipped := collection.skipped:
        logger.warning(
            f"Files that cannot be read are skipped ({len(skipped):,}): {abridged(skipped, 3)}"
        )
    parts = {name: collection.parts[name] for name in SPLITS if name in collection.parts}
    pieces: list[list[Split]] = [[] for _ in SPLITS]
    for name, part in parts.items():
        # Each part is sorted where it lies and the splits are views of it, to save a copy.
        own = rows.given == SPLITS.index(name)
        order = np.argsort(splits[own], kind="stable")[: (splits[own] != LEFT_OUT).sum()]
        images, labels = select_in_place(part.images, order), rows.labels[own][order]
        places = np.unique(splits[own][order], return_index=True, return_counts=True)
        for index, start, count in zip(*places, strict=True):
            piece = slice(start, start + count)
            pieces[index].append(Split(images[piece], labels[piece]))
    findings = Findings(rows, splits, [n for part in parts.values() for n in part.names], earlier)
    train, valid, test = map(_end_to_end, pieces)
    return ImageData(
        train,
        valid,
        test,
        classes=rows.classes,
        resize=collection.rule,
        fingerprint=rows.fingerprint,
        skipped=collection.skipped,
        notes=(*collection.notes, *findings.notes()),
        findings=findings,
    )


def _end_to_end(pieces: list[Split]) -> Split:
    if len(pieces) == 1:
        return pieces[0]
    images, labels = ([getattr(each, name) for each in pieces] for name in ("images", "labels"))
    room = empty_images(sum(map(len, pieces)), images[0].shape[1:])
    return Split(np.concatenate(images, out=room), np.concatenate(labels))


def _in_the_training_window(collection: Collection, splits: Indices, source: Any) -> Collection:
    """Read deep images again if the training images alone give another window."""
    if (ranges := collection.parts["train"].ranges) is None:
        return collection
    window = window_for(ranges[splits[: len(ranges)] == TRAIN])
    if window in (None, collection.rule.window):
        return collection
    again = with_one_spelling(read_source(source, replace(collection.rule, window=window)))
    return replace(again, notes=collection.notes)
