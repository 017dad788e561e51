"""Finding images that were made from one another: turned, recoloured, recompressed or cropped.

Descriptors name a few suspects for each image, and aligning each pair decides.
"""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from wattnas import fitted
from wattnas.data.images import Indices
from wattnas.data.pixels.resize import Pixels
from wattnas.data.splitting.alignment import agreement
from wattnas.data.splitting.descriptors import (
    ORIENTATIONS,
    Descriptors,
    Floats,
    batches,
    best_orientations,
    describe,
    similarities,
    thumbnails,
    turned,
)

_SUSPECTS = 8
_MOSTLY_COPIES = 0.5  # With at most this share of originals, those are compared once more.
_PAIRS_OF_A_SMALL_SET = 8000  # A large set gives up on an image at its first false suspect.
_TINY_SIDE, _LEAST_SIDE = 16, 8  # Under 8 pixels there is no detail to compare.
_LOOKALIKES, _RANK_OF_THE_LOOKALIKES = 3, 48
_VALUES_AT_ONCE, _PAIRS_AT_ONCE = 2**17, 64
_MOST_THREADS, _PAIRS_FOR_A_THREAD = 4, 2000


@dataclass(frozen=True)
class Pictures:
    """Distinct images, of which `take` gives any rows as uint8 [N, H, W, C]."""

    take: Callable[[Indices], Pixels]
    count: int
    shape: tuple[int, int, int]

    def descriptors(self) -> Descriptors:
        rows = batches(np.arange(self.count), _PAIRS_AT_ONCE)
        return describe(map(self.thumbnails, rows), self.count)

    def thumbnails(self, rows: Indices) -> Floats:
        size = 1 + _VALUES_AT_ONCE // math.prod(self.shape)
        return np.concatenate([thumbnails(self.take(batch)) for batch in batches(rows, size)])


def find_near_copies(pictures: Pictures, descriptors: Descriptors, labels: Indices) -> Indices:
    """Return numbers that are equal for pictures joined by any chain of near-copies."""
    units = _link_suspects(pictures, descriptors, labels)
    firsts = np.unique(units, return_index=True)[1]
    if len(firsts) > _MOSTLY_COPIES * pictures.count:
        return units
    # Close copies may have filled every place for a suspect, and so hidden the more distant ones.
    fewer = Pictures(lambda rows: pictures.take(firsts[rows]), len(firsts), pictures.shape)
    return find_near_copies(fewer, descriptors[firsts], labels[firsts])[units]


def _link_suspects(pictures: Pictures, descriptors: Descriptors, labels: Indices) -> Indices:
    """Join each picture with those of its suspects that agree with it.

    A pair must agree far better than the lookalikes of either do. That keeps apart the trousers of
    a catalogue, or the frames of a fixed camera, which all agree well.
    """
    units, side = np.arange(pictures.count), min(pictures.shape[:2])
    if side < _LEAST_SIDE:
        return units
    least = fitted.AGREEMENT_OF_A_COPY if side >= _TINY_SIDE else fitted.AGREEMENT_OF_A_TINY_COPY
    suspects, lookalikes = _neighbours(descriptors, np.bincount(labels)[labels])
    tries = _PAIRS_OF_A_SMALL_SET // pictures.count if side >= _TINY_SIDE else 1
    patience = np.full(pictures.count, max(tries, 1))
    usual = np.full(lookalikes.shape, np.nan, np.float32)

    for others in suspects.T:
        rows = np.flatnonzero((patience > 0) & (units != units[others]))
        pairs, asked = np.unique(np.sort([rows, others[rows]], 0), axis=1, return_inverse=True)
        agreements = _agreements(pictures, descriptors, *pairs)
        # Between two classes, a small difference such as a defect may be the very label.
        close = agreements >= np.where(
            np.equal(*labels[pairs]), least, fitted.AGREEMENT_OF_A_TINY_COPY
        )
        for theirs, known in zip(lookalikes.T, usual.T, strict=True):
            new = np.unique(pairs[:, close])
            new = new[np.isnan(known[new])]
            known[new] = _agreements(pictures, descriptors, new, theirs[new])
            close &= 1.0001 - agreements < fitted.DISAGREEMENT_BESIDE_LOOKALIKES * (
                1 - known[pairs].max(0)
            )
        patience[rows] -= ~close[asked]
        units = joined(units, *pairs[:, close])
    return units


def joined(units: Indices, rows: Indices, others: Indices) -> Indices:
    """Return `units` with the units of `rows[i]` and `others[i]` merged, in the same order."""
    if not len(rows):
        return units
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(rows)), (units[rows], units[others])), (units.max() + 1,) * 2)
    components: Indices = connected_components(links, directed=False)[1].astype(np.int64)
    return components[units]


def _neighbours(descriptors: Descriptors, class_sizes: Indices) -> tuple[Indices, Indices]:
    """Return each image's suspects, likeliest first, and a few lookalikes that rank lower.

    A place that cannot be filled holds the image itself.
    """
    own = np.arange(len(descriptors))[:, None]
    suspects, lookalikes = own.repeat(_SUSPECTS, 1), own.repeat(_LOOKALIKES, 1)
    likeness = np.full(suspects.shape, -1, np.float16)
    for probe, rows, columns, alike in similarities(descriptors, descriptors):
        alike[rows[:, None] == columns] = -2
        order = _highest_first(alike, _SUSPECTS if probe else _RANK_OF_THE_LOOKALIKES + _LOOKALIKES)
        if not probe:
            first = np.minimum(class_sizes[rows, None] // 3, order.shape[1] - _LOOKALIKES - 1)
            ranks = (first + np.arange(_LOOKALIKES)).clip(min=0)
            lookalikes[rows] = columns[np.take_along_axis(order, ranks, 1)]
        found = np.c_[likeness[rows], np.take_along_axis(alike, order[:, :_SUSPECTS], 1)]
        best = _highest_first(found, _SUSPECTS)
        likeness[rows] = np.take_along_axis(found, best, 1)
        suspects[rows] = np.take_along_axis(np.c_[suspects[rows], columns[order]], best, 1)
    return suspects, lookalikes


def _highest_first(values: Floats, count: int) -> Indices:
    """Return the places of the `count` highest values of each row."""
    count = min(count, values.shape[1])
    places = np.argpartition(-values, count - 1, axis=1)[:, :count]
    return np.take_along_axis(places, np.argsort(-np.take_along_axis(values, places, 1)), 1)


def _agreements(
    pictures: Pictures, descriptors: Descriptors, rows: Indices, others: Indices
) -> Floats:
    agreements = np.empty(len(rows), np.float32)

    def compare(batch: Indices) -> None:
        first, second = rows[batch], others[batch]
        squares = pictures.thumbnails(first)
        orientations = best_orientations(descriptors[first], descriptors[second])
        for each in ORIENTATIONS[1:]:
            squares[orientations == each] = turned(squares[orientations == each], each)
        agreements[batch] = agreement(squares, pictures.thumbnails(second))

    threads = min(_MOST_THREADS, os.cpu_count() or 1, 1 + len(rows) // _PAIRS_FOR_A_THREAD)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(compare, batches(np.arange(len(rows)), _PAIRS_AT_ONCE)))
    return agreements
