"""Making deep images, those with more than 8 bits, 8-bit without losing their signal.

A sensor often uses a narrow part of its number type. The window is that part: the values that
become 0 and 255. One window serves a whole data set, so that brightness stays comparable between
its images. This module needs only the small install.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Window = tuple[float, float]
Ranges = NDArray[np.float64]
"""One row for each image: a low and a high value that pass over dead and hot pixels, and white.

White is the image's full scale: 1 for floats in 0..1, 65535 for integers in 0..65535, and NaN for
any other image, which cannot be read without a window. An 8-bit image has NaN in all three places.
"""
Stamps = dict[tuple[int, ...], NDArray[np.bool]]
"""The values that a camera has written into its frames, as a mask for each shape of frame."""

BYTE_WINDOW = (0.0, 255.0)
"""The window of 8-bit values that are stored in a wider type."""
STAMP_SAMPLE = 16
"""About this many images are searched for stamps."""
FILLED_SHARE = 1 / 3
"""Values that cover this share of a scale keep 85 of 256 levels, so they need no window."""

# Floats in 0..1 are mostly 8-bit photos, which `predict` will get as files that no window touches.
_FILLED_SHARE_OF_UNIT = 1 / 8
_MEASURED_SIDE = 256  # A larger image is measured on a grid of about this many pixels a side.
_STUCK_VALUES = (0, 65535, -32768, 32767, -9999)  # What dead, saturated and missing pixels hold.
_STUCK_SHARE = 1 / 3  # A value that covers more of an image than this is its background.
_STAMP_DISTANCE = 4  # A stamp lies this many times the scene's range of values away from it.
_STAMP_FRAMES = 5  # Fewer frames than this do not show what stays in one place.
_STEPS = 4  # A window's ends are rounded to between a quarter and an eighth of its width.
_LARGEST = float(np.finfo(np.float32).max)


def no_ranges(count: int) -> Ranges:
    """Return the ranges of `count` 8-bit images."""
    return np.full((count, 3), np.nan)


def full_scale(images: NDArray[Any]) -> int:
    """Return the value that is white in deep images when there is no window."""
    return 1 if images.dtype.kind == "f" else 65535


def find_stamps(sample: Iterable[NDArray[Any]]) -> Stamps:
    """Find the stamps, such as a logo or a row of telemetry, in a few deep images [H, W, C].

    A stamp is small, its values are far from the scene's, and most frames have it in one place.
    A patch in the middle whose values change from frame to frame is the subject, and no stamp.
    """
    by_shape: dict[tuple[int, ...], list[NDArray[np.float64]]] = {}
    for image in sample:
        grid = np.nan_to_num(_grid(image[None])[0])
        by_shape.setdefault(grid.shape, []).append(grid)
    stamps = {}
    for shape, grids in by_shape.items():
        if len(frames := np.stack(grids)) < _STAMP_FRAMES:
            continue
        low, high = np.quantile(frames, [0.1, 0.9], axis=(1, 2, 3), keepdims=True)
        reach = _STAMP_DISTANCE * (high - low)
        far = (reach > 0) & ((frames < low - reach) | (frames > high + reach))
        middle(far)[...] &= middle(frames) == np.median(middle(frames), axis=0)
        stamps[shape] = far.mean(axis=0) > 1 / 2
    return stamps


def middle(images: NDArray[Any]) -> NDArray[Any]:
    """Return a view of images [..., H, W, C] without a quarter of them on each side."""
    height, width = images.shape[-3:-1]
    return images[..., height // 4 : height - height // 4, width // 4 : width - width // 4, :]


def ranges_of(images: NDArray[Any], stamps: Stamps | None = None) -> Ranges:
    """Measure deep images [N, H, W, C]. A fourth band and the `stamps` are not measured."""
    white = full_scale(images)
    fits = (images.min(axis=(1, 2, 3)) >= 0) & (images.max(axis=(1, 2, 3)) <= white)
    grid = _grid(images)
    if stamps and grid.shape[1:] in stamps:
        grid[:, stamps[grid.shape[1:]]] = np.nan

    live = grid.copy()
    for value in _STUCK_VALUES:
        stuck = grid == value
        live[stuck & (stuck.mean(axis=(1, 2, 3), keepdims=True) < _STUCK_SHARE)] = np.nan
    ordered = np.sort(live.reshape(len(images), -1))  # NaN comes last.
    counts = np.count_nonzero(~np.isnan(ordered), axis=1)
    dropped = np.minimum(np.maximum(3, counts // 100), counts // 4)
    rows = np.arange(len(images))
    low, high = ordered[rows, dropped], ordered[rows, counts - 1 - dropped]

    values, reach = grid.reshape(len(images), -1), high - low
    low, high = _extremes_within(values, low - reach, high + reach)
    low, high = np.fmin(low, -_brightest_patch(-live)), np.fmax(high, _brightest_patch(live))
    return np.stack([low, high, np.where(fits, white, np.nan)], axis=1)


def window_for(ranges: Ranges | None) -> Window | None:
    """Return the window for images with these ranges, or None if they need none.

    A few images that lie far from all others do not count. The ends are rounded outward to coarse
    steps, so a large part of a data set usually gets the same window as the whole.
    """
    if ranges is None or not len(deep := ranges[~np.isnan(ranges[:, 0])]):
        return None
    ends, whites = deep[:, :2], set(np.nan_to_num(deep[:, 2]).tolist())
    dropped = min(max(5, len(deep) // 20), len(deep) // 5)
    low, high = np.sort(ends[:, 0])[dropped], np.sort(ends[:, 1])[-1 - dropped]
    reach = (high - low) / 2
    low, high = map(float, _extremes_within(ends.ravel(), low - reach, high + reach))

    width = high - low
    if whites == {65535} and width >= FILLED_SHARE * 65535:
        return None
    if whites == {1} and (width >= _FILLED_SHARE_OF_UNIT or _are_whole(ends * 255)):
        return None
    if low >= 0 and 1 < high <= 255 and width >= FILLED_SHARE * 255:
        return BYTE_WINDOW
    if low >= 0 and high <= 255 and _are_whole(ends) and (high > 1 or whites == {65535}):
        return BYTE_WINDOW
    step = 2.0 ** math.floor(math.log2(max(width, abs(high) * 1e-12, 1e-30))) / _STEPS
    start = math.floor(low / step)
    return start * step, max(math.ceil(high / step), start + 1) * step


def through_window(images: NDArray[Any], window: Window) -> NDArray[np.uint8]:
    """Map deep images [..., C] to 8 bits. Values outside the window are clipped, and NaN is 0."""
    low, high = window
    values = images.astype(np.float64)
    np.fmin(np.fmax(values, low, out=values), high, out=values)
    values -= low
    values *= 255 / (high - low)
    pixels = np.rint(values, out=values).astype(np.uint8)
    if images.shape[-1] == 4:
        pixels[..., 3] = _eight_bit_alpha(images[..., 3])
    return pixels


def on_full_scale(images: NDArray[Any], white: int) -> NDArray[np.uint8]:
    """Map values in 0..`white` to 8 bits.

    This computes in float32, since the fingerprints of runs depend on how it rounds.
    """
    return np.asarray(np.rint(images.astype(np.float32) * (255 / white)), np.uint8)


def _grid(images: NDArray[Any]) -> NDArray[np.float64]:
    """Return a copy of the values that are measured in images [N, H, W, C]. Infinity is NaN."""
    down, across = (max(1, side // _MEASURED_SIDE) for side in images.shape[1:3])
    grid = images[:, ::down, ::across, :3].astype(np.float64, order="C")
    grid[~(np.abs(grid) < _LARGEST)] = np.nan
    return grid


def _eight_bit_alpha(alpha: NDArray[Any]) -> NDArray[np.uint8]:
    """Transparency [..., H, W] has its own scale: each image's is 0..1, 0..255 or 0..65535."""
    values = np.fmin(np.fmax(alpha.astype(np.float64), 0), 65535)
    peak = values.max(axis=(-2, -1), keepdims=True)
    opaque = np.select([peak <= 1, peak <= 255], [1, 255], 65535)
    return np.asarray(np.rint(values * (255 / opaque)), np.uint8)


def _extremes_within(values: NDArray[np.float64], low: Any, high: Any) -> tuple[Any, Any]:
    """Return the least and the greatest along the last axis, of the values in `low`..`high`."""
    inside = (values >= low[..., None]) & (values <= high[..., None])
    kept = np.where(inside, values, np.nan)
    return np.fmin.reduce(kept, axis=-1), np.fmax.reduce(kept, axis=-1)


def _brightest_patch(images: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return each image's greatest value that a whole 3x3 patch reaches.

    Such a patch is a small object, such as a distant person, and not a hot pixel.
    """
    rows = np.minimum(np.minimum(images[:, :-2], images[:, 1:-1]), images[:, 2:])
    patches = np.minimum(np.minimum(rows[:, :, :-2], rows[:, :, 1:-1]), rows[:, :, 2:])
    return np.asarray(np.fmax.reduce(patches, axis=(1, 2, 3), initial=np.nan))


def _are_whole(values: NDArray[np.float64]) -> bool:
    return bool((np.abs(values - np.rint(values)) < 1e-4).all())
