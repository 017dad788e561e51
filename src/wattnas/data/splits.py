"""From what a source gives to three splits that share no image and no group."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wattnas.data.collection import Collection
from wattnas.data.images import SPLITS, ImageData, Indices, Label, Split, abridged
from wattnas.data.limits import check_classes
from wattnas.data.resize import Pixels, select_in_place
from wattnas.errors import UserError, suggest

_SHARE = 0.1
_TINY_SHARE, _TINY_IMAGES = 0.2, 300  # On fewer images, chance decides between close candidates.
_MOST_IMAGES = 5000  # Every candidate is scored on all of them.
_ENOUGH_PER_CLASS = 20
_UNITS_AT_A_TIME = 1000
_LONG_NAMES = {"train": "training", "valid": "validation", "test": "test"}


@dataclass(frozen=True)
class _Rows:
    """Every image of a collection, its parts end to end."""

    split: Indices  # Into SPLITS.
    labels: Indices  # Into the classes.
    pictures: Indices  # Equal where the pixels are.
    groups: Indices  # Equal within a group; an image without one is a group of its own.


def make_splits(collection: Collection, seed: int, fractions: dict[str, float | None]) -> ImageData:
    """Keep the given splits, and cut those of `fractions` that are missing from "train".

    An image that two given splits share stays in the later of train, valid and test: a test set
    remains whole and comparable, and nothing that scores a network has trained it.
    """
    classes = _classes(collection)
    rows, fingerprint = _index(collection, classes)
    names = _class_names(collection, classes)
    notes = [*collection.notes, *_duplicate_notes(rows)]

    last_split = np.zeros(len(rows.split), np.int64)
    np.maximum.at(last_split, rows.pictures, rows.split)
    leaked = rows.split < last_split[rows.pictures]
    for index, count in sorted(Counter(rows.split[leaked].tolist()).items()):
        notes.append(f"Left out of {SPLITS[index]}, as copies of held-out images: {count:,}")

    destination = np.where(leaked, -1, rows.split)
    counts = np.bincount(rows.labels[destination == 0], minlength=len(classes))
    if not counts.all():
        raise UserError(
            f"Every training image of {names[counts.argmin()]} is also a validation or test image. "
            "Remove the copies from those splits."
        )
    units = _units(rows)
    generator = np.random.default_rng(seed)
    for name, fraction in fractions.items():
        if name not in collection.parts:
            pool = np.flatnonzero(destination == 0)
            taken = _cut(rows.labels[pool], units[pool], _quotas(counts, fraction), generator)
            destination[pool[taken]] = SPLITS.index(name)
        elif fraction is not None:
            notes.append(f"The {_LONG_NAMES[name]} split is given, so its fraction is not used")
        if not (destination == SPLITS.index(name)).any():
            raise UserError(
                f"Too few different images for a {_LONG_NAMES[name]} split (copies, and images of "
                "one group, count as one). Give at least three for each class."
            )

    splits = _gather(collection, rows, destination)
    return ImageData(
        splits["train"],
        splits["valid"],
        splits["test"],
        classes=names,
        resize=collection.rule,
        fingerprint=fingerprint,
        skipped=collection.skipped,
        notes=(*notes, *_spelling_notes(names)),
    )


def _classes(collection: Collection) -> list[Label]:
    if "train" not in collection.parts:
        raise UserError("There are no readable training images. Add some to the train split.")
    known = set(collection.parts["train"].labels)
    if len({type(label) for label in known}) > 1:
        raise UserError("The labels mix integers and text. Use one or the other.")
    check_classes(len(known))
    classes = sorted(known)
    if len(classes) < 2:
        raise UserError(f"Every training image has the label {classes[0]}. Add a second class.")
    for name, part in collection.parts.items():
        if unknown := sorted(set(part.labels) - known, key=str):
            advice = suggest(str(unknown[0]), map(str, classes))
            raise UserError(
                f"The {_LONG_NAMES[name]} split has classes with no training images: "
                f"{abridged(unknown)}. {advice if advice.endswith('?') else 'Add some to train.'}"
            )
    return classes


def _class_names(collection: Collection, classes: list[Label]) -> tuple[Label, ...]:
    names = collection.class_names
    return tuple(names[int(label)] if names else label for label in classes)


def _index(collection: Collection, classes: list[Label]) -> tuple[_Rows, str]:
    """Number the splits, labels, pictures and groups, and hash them all."""
    parts = [collection.parts[name] for name in SPLITS if name in collection.parts]
    given = [index for index, name in enumerate(SPLITS) if name in collection.parts]
    split = np.repeat(given, [len(part.labels) for part in parts])
    position = {label: index for index, label in enumerate(classes)}
    labels = np.array([position[label] for part in parts for label in part.labels], np.int64)
    digests = np.concatenate([_digests(part.images) for part in parts])

    groups = np.arange(len(labels))
    first_row: dict[str, int] = {}
    for row, group in enumerate(collection.parts["train"].groups):
        if group:
            groups[row] = first_row.setdefault(group, row)

    header = json.dumps([_class_names(collection, classes), collection.rule.shape])
    fingerprint = hashlib.sha256(header.encode())
    for array in (split, labels, digests, groups):
        fingerprint.update(array.tobytes())
    pictures = np.unique(digests, return_inverse=True)[1]
    return _Rows(split, labels, pictures, groups), fingerprint.hexdigest()[:16]


def _digests(images: Pixels) -> NDArray[np.uint64]:
    """64 bits for each image: among a million, two collide in one data set of 37 million."""
    digests = (int.from_bytes(hashlib.sha256(image.data).digest()[:8]) for image in images)
    return np.fromiter(digests, np.uint64, len(images))


def _units(rows: _Rows) -> Indices:
    """Numbers that are equal for images joined by any chain of copies and groups."""
    count = len(rows.groups)
    if np.array_equal(rows.groups, np.arange(count)):
        return rows.pictures
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(count), (rows.pictures, count + rows.groups)), (2 * count,) * 2)
    components: Indices = connected_components(links, directed=False)[1]
    return components[rows.pictures]


def usual_held_out(images: int) -> float:
    """How many of so many images go to validation, and as many to test, by default."""
    return min(max(_SHARE * images, min(_TINY_SHARE * images, _TINY_IMAGES)), _MOST_IMAGES)


def _quotas(counts: Indices, fraction: float | None) -> Indices:
    """How many images of each class to hold out."""
    if fraction is None:
        usual = counts * usual_held_out(counts.sum()) / counts.sum()
        wanted = np.maximum(usual, np.minimum(counts * _SHARE, _ENOUGH_PER_CLASS))
    else:
        wanted = counts * fraction
    quotas: Indices = np.maximum(1, np.rint(wanted)).astype(np.int64)
    return quotas


def _cut(
    labels: Indices, units: Indices, quotas: Indices, generator: np.random.Generator
) -> NDArray[np.bool]:
    """Pick whole units at random to come near `quotas`, leaving some of every class behind."""
    _, units, sizes = np.unique(units, return_inverse=True, return_counts=True)
    by_unit, ends = labels[np.argsort(units)], np.cumsum(sizes)
    left, missing = np.bincount(labels).tolist(), quotas.tolist()
    taken = np.zeros(len(sizes), bool)

    def members(unit: int) -> Counter[int]:
        return Counter(by_unit[ends[unit] - sizes[unit] : ends[unit]].tolist())

    def take(unit: int, counts: Counter[int]) -> None:
        if all(count < left[label] for label, count in counts.items()):
            taken[unit] = True
            for label, count in counts.items():
                left[label] -= count
                missing[label] -= count

    order = generator.permutation(len(sizes))
    for start in range(0, len(order), _UNITS_AT_A_TIME):
        if not (wanted := np.array(missing) > 0).any():
            break
        # One rare class can keep this going to the end, so single images are sifted in bulk.
        some = order[start : start + _UNITS_AT_A_TIME]
        for unit in some[(sizes[some] > 1) | wanted[by_unit[ends[some] - 1]]]:
            counts = members(unit)
            if sum(abs(missing[c] - n) - abs(missing[c]) for c, n in counts.items()) < 0:
                take(unit, counts)

    # A class whose units all overshoot its quota is still better scored than not.
    turn = np.argsort(order)
    rows = np.flatnonzero((missing == quotas)[labels])
    holders = np.stack([labels[rows], sizes[units[rows]], turn[units[rows]], units[rows]], axis=1)
    for label, _, _, unit in np.unique(holders, axis=0):  # by class, and the smallest first
        if missing[label] == quotas[label]:
            take(unit, members(unit))
    return taken[units]


def _gather(collection: Collection, rows: _Rows, destination: Indices) -> dict[str, Split]:
    """Sort each part's images by destination where they lie; the splits are views of them."""
    splits = {}
    for name, part in collection.parts.items():
        own = rows.split == SPLITS.index(name)
        going = destination[own]
        order = np.argsort(going, kind="stable")[(going < 0).sum() :]
        images, labels = select_in_place(part.images, order), rows.labels[own][order]
        for index, start, count in zip(
            *np.unique(going[order], return_index=True, return_counts=True), strict=True
        ):
            span = slice(start, start + count)
            splits[SPLITS[index]] = Split(images[span], labels[span])
    return splits


def _duplicate_notes(rows: _Rows) -> list[str]:
    different = rows.pictures.max() + 1
    if not (copies := len(rows.pictures) - different):
        return []
    pairs = np.unique(np.stack([rows.pictures, rows.labels]), axis=1)
    note = f"Duplicates: {copies:,}, never on both sides of a split"
    if conflicts := (np.bincount(pairs[0]) > 1).sum():
        note += f"; images with conflicting labels: {conflicts:,}"
    return [note]


def _spelling_notes(classes: tuple[Label, ...]) -> list[str]:
    folded = Counter(str(label).casefold() for label in classes)
    alike = [label for label in classes if folded[str(label).casefold()] > 1]
    return [f"Separate classes that differ only in letter case: {abridged(alike)}"] if alike else []
