"""Short vectors that are alike for images that look alike, and the search for the nearest."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from wattnas.data.images import Indices
from wattnas.data.pixels.resize import Pixels

Floats = NDArray[np.float32]
Descriptors = NDArray[np.float16]
"""[image, `LENGTH`], of unit length or zero. The dot product of two is their similarity."""

SIDE = 32
"""Images are compared as grey thumbnails of this many pixels a side."""
AXIS = ((np.arange(SIDE) + 0.5) / SIDE * 2 - 1).astype(np.float32)
"""The positions of a thumbnail's pixels, from -1 to 1."""
RADIUS = np.hypot(AXIS[:, None], AXIS)
ORIENTATIONS = range(8)
"""The bits of an orientation stand for: mirrored, upside down, and then transposed."""

_COSINES, _WAVES = 10, 7
LENGTH = _COSINES**2 + 2 * _WAVES**2

_GREY = np.array([0.299, 0.587, 0.114], np.float32)
# The corners do not count, since tilting an image fills them with anything.
_TAPER = np.cos(np.minimum(RADIUS, 1) * np.pi / 2).clip(min=0).astype(np.float32)
_ONE_CELL_UP_TO = 4096  # images, among which the search is exact
_CELL_SIZE, _PROBES = 200, 4
_SIMILARITIES_AT_ONCE = 2**17


def thumbnails(images: Pixels) -> Floats:
    """Return grey thumbnails [image, `SIDE`, `SIDE`] of uint8 `images` [N, H, W, C]."""
    blur = 0.8  # At 0.6, most copies that were shrunk to half and enlarged again were missed.
    grey = images @ _GREY if images.shape[3] == 3 else images[..., 0].astype(np.float32)
    return blur_matrix(grey.shape[1], blur) @ grey @ blur_matrix(grey.shape[2], blur).T


@cache
def blur_matrix(pixels: int, sigma: float) -> Floats:
    """Return the matrix that resamples `pixels` to `SIDE`, blurring by `sigma` new pixels."""
    centres = (AXIS[:, None] + 1) / 2 * pixels - 0.5
    weights = np.exp(-0.5 * ((np.arange(pixels) - centres) / max(sigma * pixels / SIDE, 0.4)) ** 2)
    weights[weights < 1e-6] = 0  # Denormal numbers would slow every product.
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)


def turned(squares: Floats, orientation: int) -> Floats:
    """Return the thumbnails in another of the `ORIENTATIONS`."""
    squares = squares[:, :: -1 if orientation & 2 else 1, :: -1 if orientation & 1 else 1]
    return squares.mT if orientation & 4 else squares


def describe(all_squares: Iterator[Floats], count: int) -> Descriptors:
    """The descriptors of `count` thumbnails, given in batches. Brightness does not change them.

    One half is the low cosine coefficients, which survive a zoom or a tilt. The other is the
    strengths of the low waves, which survive a shift. Either alone missed most of the other's.
    """
    cosines, waves, cosine_weights, wave_weights = _bases()
    descriptors, start = np.empty((count, LENGTH), np.float16), 0
    for squares in all_squares:
        means = (squares * _TAPER).sum((1, 2), keepdims=True) / _TAPER.sum()
        squares = (squares - means) * _TAPER
        shapes = cosines @ squares @ cosines.T * cosine_weights
        (cc, cs), (sc, ss) = (
            np.split(half, 2, 2) for half in np.split(waves @ squares @ waves.T, 2, 1)
        )
        strengths = np.stack([np.hypot(cc - ss, cs + sc), np.hypot(cc + ss, cs - sc)], 1)
        rows = descriptors[start : start + len(squares)]
        start += len(squares)
        rows[:, : _COSINES**2] = unit(shapes.reshape(len(rows), -1)) / np.sqrt(2)
        rows[:, _COSINES**2 :] = unit((strengths * wave_weights).reshape(len(rows), -1))
    # All strengths are positive and so look alike. What tells images apart is the rest.
    sample = descriptors[:: 1 + count // 2048].astype(np.float32).mean(0, keepdims=True)
    usual = np.mean([turn(sample, each) for each in ORIENTATIONS], 0)[:, _COSINES**2 :]
    for rows in np.array_split(descriptors[:, _COSINES**2 :], 1 + count // 512):
        rows[:] = unit(rows - usual) / np.sqrt(2)
    return descriptors


def unit(vectors: Floats) -> Floats:
    """Scale each row to length 1. A row of zeros, as of a blank image, stays so."""
    scaled: Floats = vectors / np.sqrt(np.vecdot(vectors, vectors)).clip(min=1e-3)[..., None]
    return scaled


def turn(descriptors: Floats, orientation: int) -> Floats:
    """Return the descriptors that the images would have in another of the `ORIENTATIONS`."""
    places, signs = _permutation(orientation)
    return descriptors.take(places, axis=1) * signs


def best_orientations(descriptors: Descriptors, others: Descriptors) -> Indices:
    """For each pair, how to turn the first image so that it is most like the other."""
    first, other = descriptors.astype(np.float32), others.astype(np.float32)
    best: Indices = np.argmax([np.vecdot(turn(first, each), other) for each in ORIENTATIONS], 0)
    return best


def similarities(
    queries: Descriptors, index: Descriptors
) -> Iterator[tuple[int, Indices, Indices, Floats]]:
    """Compare each query, in its best orientation, with the likeliest part of `index`.

    Each item is (probe, rows of `queries`, rows of `index`, their similarities). A large index is
    divided into cells by k-means, so that time grows about linearly. A query meets a few cells, the
    nearest as probe 0.
    """
    centres = _centres(index)
    members = rows_by_value(_nearest_cells(index, centres)[:, 0])
    for probe, cells in enumerate(_nearest_cells(queries, centres).T):
        for cell, rows in rows_by_value(cells).items():
            if (columns := members.get(cell)) is None:
                continue
            known = index[columns].astype(np.float32).T
            for some in batches(rows, 1 + _SIMILARITIES_AT_ONCE // len(columns)):
                asked = queries[some].astype(np.float32)
                best = asked @ known
                for each in ORIENTATIONS[1:]:
                    np.maximum(best, turn(asked, each) @ known, out=best)
                yield probe, some, columns, best


def batches(rows: Indices, size: int) -> list[Indices]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def rows_by_value(values: Indices) -> dict[int, Indices]:
    """Return the rows that hold each value, in the order of the values."""
    numbers, counts = np.unique(values, return_counts=True)
    rows = np.split(np.argsort(values, kind="stable"), counts.cumsum()[:-1])
    return dict(zip(numbers.tolist(), rows, strict=False))  # Of no values, split gives one piece.


def _centres(index: Descriptors) -> Floats:
    cells = len(index) // _CELL_SIZE if len(index) > _ONE_CELL_UP_TO else 1
    sample = index[np.random.default_rng(0).permutation(len(index))[: 20 * cells]]
    centres = _in_any_orientation(sample[:cells])
    for _ in range(3 * (cells > 1)):
        np.add.at(centres, _nearest_cells(sample, centres)[:, 0], _in_any_orientation(sample))
        centres = unit(centres)
    return centres


def _nearest_cells(descriptors: Descriptors, centres: Floats) -> Indices:
    """Return the nearest cells of each image as [image, probe], the nearest first."""
    cells = np.zeros((len(descriptors), min(_PROBES, len(centres))), np.int64)
    for start in range(0, len(descriptors) * (len(centres) > 1), 512):
        closeness = _in_any_orientation(descriptors[start : start + 512]) @ centres.T
        for nearest in cells[start : start + 512].T:
            nearest[:] = closeness.argmax(1)
            closeness[np.arange(len(nearest)), nearest] = -np.inf
    return cells


def _in_any_orientation(descriptors: Descriptors) -> Floats:
    """Return unit vectors that do not change when an image is turned."""
    sizes = descriptors.astype(np.float32)
    sizes[:, : _COSINES**2] = np.abs(sizes[:, : _COSINES**2])
    # Mirroring and transposing give all the other orders of the places.
    sizes += sizes.take(_permutation(1)[0], axis=1)
    return unit(sizes + sizes.take(_permutation(4)[0], axis=1))


@cache
def _permutation(orientation: int) -> tuple[Indices, Floats]:
    """Return the new order and the signs of a descriptor's values when its image is turned."""
    shapes = np.arange(_COSINES**2).reshape(_COSINES, _COSINES)
    strengths = np.arange(_COSINES**2, LENGTH).reshape(2, _WAVES, _WAVES)
    odd = np.arange(_COSINES) % 2
    signs = (-1.0) ** (odd * (orientation & 1) + odd[:, None] * (orientation >> 1 & 1))
    if (orientation ^ orientation >> 1) & 1:
        strengths = strengths[::-1]
    if orientation & 4:
        shapes, signs, strengths = shapes.T, signs.T, strengths.mT
    all_signs = np.r_[signs.ravel(), np.ones(strengths.size)].astype(np.float32)
    return np.r_[shapes.ravel(), strengths.ravel()], all_signs


@cache
def _bases() -> tuple[Floats, ...]:
    """Return the cosines, the waves, and for each of those the weights that even out sizes."""
    orders, cycles = np.arange(_COSINES)[:, None], np.arange(_WAVES)[:, None]
    frequencies = np.hypot(orders, orders.T)
    bases = (
        np.cos(np.pi * orders * (AXIS + 1) / 2),
        np.r_[np.cos(np.pi * cycles * AXIS), np.sin(np.pi * cycles * AXIS)],
        frequencies * np.exp(-0.5 * (frequencies / 6) ** 2),
        np.hypot(cycles, cycles.T) * (np.hypot(cycles, cycles.T) < _WAVES + 0.5),
    )
    return tuple(each.astype(np.float32) for each in bases)
