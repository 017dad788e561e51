"""Which split each image goes to, such that no image, near-copy or group is on two sides."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from wattnas.data.images import LONG_NAMES, SPLITS, TRAIN, Indices
from wattnas.data.splitting.descriptors import batches
from wattnas.data.splitting.inventory import Inventory
from wattnas.data.splitting.near_copies import joined
from wattnas.data.splitting.split_record import LEFT_OUT, UNKNOWN, SplitRecord
from wattnas.errors import UserError

_SHARE = 0.1
_TINY_SHARE, _TINY_IMAGES = 0.2, 300  # On fewer images, chance decides between close candidates.
_MOST_IMAGES = 5000  # Every candidate is scored on all of them.
_ENOUGH_PER_CLASS = 20
_LEAST_SHARE_LEFT = 0.1
_UNITS_AT_A_TIME = 1000


def assign_splits(
    rows: Inventory, seed: int, fractions: Mapping[str, float | None], earlier: SplitRecord | None
) -> Indices:
    """Return, for each row, an index into `SPLITS` or `LEFT_OUT`.

    An image stays in the split that it had in `earlier`, or else in the one that it was given. A
    split of `fractions` that the source lacks is cut from the other training images.
    """
    units = units_of(rows)
    splits, settled = _without_leaks(rows), np.zeros(len(units), bool)
    if earlier:
        recalled = _recalled(rows, units, earlier)
        settled = recalled != UNKNOWN
        splits[settled] = recalled[settled]

    def count(chosen: NDArray[np.bool]) -> Indices:
        return np.bincount(rows.labels[chosen], minlength=len(rows.classes))

    if not (training := count(splits == TRAIN)).all():
        raise UserError(
            f"Every training image of {rows.classes[training.argmin()]} is also a validation or "
            "test image. Remove the copies from those splits."
        )
    divisible = count((rows.given == TRAIN) & (splits != LEFT_OUT))
    generator = np.random.default_rng(seed)
    for name, fraction in fractions.items():
        index = SPLITS.index(name)
        pool = np.flatnonzero((splits == TRAIN) & ~settled)
        if len(pool) and not (index in rows.given and index in splits):
            state = _quotas(divisible, fraction), count(splits == index), count(splits == TRAIN)
            splits[pool[_cut(rows.labels[pool], units[pool], *state, generator)]] = index
        if index not in splits and settled.any():
            raise UserError(
                f"No image is left for a {LONG_NAMES[name]} split: each keeps the split that it "
                "had in the earlier run. Add new images, or restore those that were removed."
            )
        if index not in splits:
            raise UserError(
                f"Too few different images for a {LONG_NAMES[name]} split (copies, and images of "
                "one group, count as one). Give at least three for each class."
            )
    return splits


def units_of(rows: Inventory) -> Indices:
    """Return numbers that are equal for images joined by any chain of copies and groups."""
    members = np.flatnonzero(rows.groups != np.arange(len(rows.groups)))
    return joined(rows.twins, members, rows.groups[members])


def _without_leaks(rows: Inventory) -> Indices:
    """Twins that two given splits share stay only in the later of train, valid and test.

    A test set remains whole and comparable, and nothing that scores a network has trained it. If
    that would leave a class next to no training images, only the duplicates go; the near-copies
    stay, and `Findings.doubt` then marks every score.
    """
    given = np.bincount(rows.labels, rows.given == TRAIN)
    for copies in (rows.twins, rows.pictures):
        latest = np.zeros(len(rows.given), np.int64)
        np.maximum.at(latest, copies, rows.given)
        splits = np.where(rows.given < latest[copies], LEFT_OUT, rows.given)
        if (np.bincount(rows.labels, splits == TRAIN) > _LEAST_SHARE_LEFT * given).all():
            break
    return splits


def _recalled(rows: Inventory, units: Indices, earlier: SplitRecord) -> Indices:
    """Return the split that `earlier` settles for each row, or `UNKNOWN`.

    A new image follows the known images of its unit. It is left out if those are on several sides,
    or if it would have to enter or leave a split that the user gave.
    """
    known = earlier.splits_by_content(rows.digests)
    lowest, highest = np.full(len(units), LEFT_OUT), np.full(len(units), UNKNOWN)
    for splits in (known, earlier.splits_by_look(rows.digests, rows.sketches)[0]):
        deciding = (splits != UNKNOWN) & (splits != LEFT_OUT) & (highest[units] == UNKNOWN)
        np.minimum.at(lowest, units[deciding], splits[deciding])
        np.maximum.at(highest, units[deciding], splits[deciding])
    side = highest[units]
    is_open = (side == rows.given) | ((rows.given == TRAIN) & ~np.isin(side, rows.given))
    follows = np.where(is_open & (side == lowest[units]), side, LEFT_OUT)
    recalled = np.where((known == UNKNOWN) & (side != UNKNOWN), follows, known)
    # Of equal files that two given splits share, only the one on the recorded side was used.
    recorded = np.isin(rows.digests, rows.digests[rows.given == known])
    return np.where(recorded & (rows.given != known), LEFT_OUT, recalled)


def usual_held_out(images: int) -> float:
    """Return how many of `images` go to validation by default. As many go to test."""
    return min(max(_SHARE * images, min(_TINY_SHARE * images, _TINY_IMAGES)), _MOST_IMAGES)


def _quotas(counts: Indices, fraction: float | None) -> Indices:
    """Return how many images of each class to hold out."""
    if fraction is None:
        usual = counts * usual_held_out(counts.sum()) / counts.sum()
        wanted = np.maximum(usual, np.minimum(counts * _SHARE, _ENOUGH_PER_CLASS))
    else:
        wanted = counts * fraction
    return np.asarray(np.maximum(1, np.rint(wanted)), np.int64)


def _cut(
    labels: Indices,
    units: Indices,
    quotas: Indices,
    held: Indices,
    training: Indices,
    generator: np.random.Generator,
) -> NDArray[np.bool]:
    """Pick whole units at random to come near `quotas`, leaving some of every class behind.

    For each class, the split has `held` images already, and `training` are left to train on.
    """
    _, units, sizes = np.unique(units, return_inverse=True, return_counts=True)
    by_unit, ends = labels[np.argsort(units)], np.cumsum(sizes)
    left, missing = training.tolist(), (quotas - held).tolist()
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
    for some in batches(order, _UNITS_AT_A_TIME):
        if not (wanted := np.array(missing) > 0).any():
            break
        # One rare class can keep this going to the end, so single images are sifted in bulk.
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
