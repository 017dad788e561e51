"""From images in memory to pixels: one array of them all, or items that are fetched singly."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from wattnas.data.pixels.digests import Digests, digest_of_image
from wattnas.data.pixels.fourth_band import choose_fourth_band, judge_fourth_band
from wattnas.data.pixels.image_files import UnreadableImageError, deep_values, is_grey
from wattnas.data.pixels.resize import Pixels, ResizeRule, as_image, empty_images
from wattnas.data.pixels.window import (
    BYTE_WINDOW,
    FILLED_SHARE,
    STAMP_SAMPLE,
    Ranges,
    Stamps,
    Window,
    find_stamps,
    no_ranges,
    on_full_scale,
    ranges_of,
    through_window,
    window_for,
)
from wattnas.data.readers.collection import Size, check_images_fit, choose_rule, sample_of
from wattnas.errors import UserError

_CHANNELS = (1, 3, 4)
_CHUNK_VALUES = 2**18
_ROUNDING = 1e-3  # Interpolation leaves floats a little outside 0..1.
_DIMMEST_WHITE = 8  # Floats that peak between 1 and this were standardised, not taken in the dark.
_BRIGHTEST_BYTE = 300  # Interpolation and shifts leave 8-bit values within this distance of zero.
_POOLED_VALUES = 4096  # So many values of each sampled image show whether floats are normalised.


def choose_rule_for(images: Any, size: Size | None) -> tuple[ResizeRule, Ranges | None, bool]:
    """Return the rule for these training images, and their ranges if any of them is deep.

    The third result says whether a sample of them has a fourth band that is not opaque.
    """
    if _is_batch(images):  # Its size is known without looking at values, which may be too many.
        count, height, width, channels = _channels_last(images).shape
        check_images_fit(count, choose_rule([(width, height)], min(channels, 3), size, count))

    given = size if isinstance(size, ResizeRule) else None
    few = (_deep_item(images, row) for row in sample_of(range(len(images)), STAMP_SAMPLE))
    stamps = {} if given else find_stamps(values for values in few if values is not None)
    sizes, channels, verdicts, depth = [], 1, [], _DepthSample(stamps)
    for row in sample_of(range(len(images))):
        with _blame_image(row):
            if isinstance(item := _item(images, row), Image.Image):
                sizes.append(item.size)
                channels = max(channels, 1 if is_grey(item) else 3)
            else:
                sizes.append((item.shape[1], item.shape[0]))
                channels = max(channels, min(item.shape[2], 3))
            verdicts.append(judge_fourth_band(item))
            if not given:
                depth.add(item)
    if given:
        return given, None, any(verdicts)
    ranges = _ranges(images, stamps) if depth.is_deep() else None
    rule = choose_rule(sizes, channels, size, len(images))
    band = choose_fourth_band(verdicts)
    return replace(rule, window=window_for(ranges), fourth_band=band), ranges, any(verdicts)


def as_array(values: Any) -> NDArray[Any]:
    if hasattr(values, "detach"):  # A tensor, perhaps on a GPU or of a type that numpy lacks.
        values = values.detach().cpu()
        values = values.float() if "bfloat" in str(values.dtype) else values
        return np.asarray(values.numpy())
    try:
        return np.asarray(values)
    except ValueError as error:
        raise UserError("Found nested lists of unequal length. Give regular arrays.") from error


class _DepthSample:
    """Tells from a sample whether images are deep, since measuring all of them takes time.

    Integers of 16 and 32 bits are deep, as they are in a file. Floats and Python's integers mostly
    hold 8-bit pixels, so they are deep only if their values need a window of their own.
    """

    def __init__(self, stamps: Stamps) -> None:
        self._stamps = stamps
        self._has_deep_type = False
        self._ranges: list[Ranges] = []
        self._values: list[NDArray[np.float64]] = []
        self._has_floats = False

    def add(self, item: Image.Image | NDArray[Any]) -> None:
        if isinstance(item, Image.Image):
            self._has_deep_type |= deep_values(item) is not None
        elif item.dtype.kind in "iu" and item.dtype.itemsize in (2, 4):
            self._has_deep_type = True
        elif item.dtype.itemsize > 1:
            self._has_floats |= item.dtype.kind == "f"
            self._ranges.append(ranges_of(item[None], self._stamps))
            some = item.flat[:: 1 + item.size // _POOLED_VALUES]
            self._values.append(np.array([item.min(), item.max()], np.float64))
            self._values.append(some.astype(np.float64))

    def is_deep(self) -> bool:
        """Whether the images are deep. Floats that were normalised are refused."""
        if self._has_deep_type or not self._values:
            return self._has_deep_type
        values, ranges = np.concatenate(self._values), np.concatenate(self._ranges)
        low, high = values.min(), values.max()
        if self._has_floats and -_ROUNDING <= low <= high <= 1 + _ROUNDING:
            ranges[:, 2] = 1
            return window_for(ranges) is not None
        if self._has_floats and _are_normalised(values[np.isfinite(values)]):
            raise _not_pixels(f"The images have values from {low:.4g} to {high:.4g}")
        if not -_ROUNDING <= low <= high < 255.5:
            return True
        return self._has_floats and window_for(ranges.clip(0, 255)) != BYTE_WINDOW


def _are_normalised(values: NDArray[np.float64]) -> bool:
    """Whether floats outside 0..1 are pixels that were standardised or centred.

    Measurements such as temperatures may be negative too, but they are not centred on zero.
    """
    peak = np.abs(values).max(initial=0)
    if peak < _DIMMEST_WHITE:
        return True
    if values.min() >= -_ROUNDING or peak > _BRIGHTEST_BYTE:
        return False
    return bool(abs(values.mean()) < values.std() / 2 or np.ptp(values) >= FILLED_SHARE * 255)


def _ranges(images: Any, stamps: Stamps) -> Ranges:
    if _is_batch(images):
        chunks = _chunks(_channels_last(images))
        return np.concatenate([ranges_of(chunk, stamps) for _, chunk in chunks])
    ranges = no_ranges(len(images))
    for row in range(len(images)):
        if (values := _deep_item(images, row)) is not None:
            ranges[row] = ranges_of(values[None], stamps)
    return ranges


def _deep_item(images: Any, row: int) -> NDArray[Any] | None:
    """Return one image's values [H, W, C] if their type has more than 8 bits."""
    with _blame_image(row):
        if isinstance(item := _item(images, row), Image.Image):
            return deep_values(item)
    return item if item.dtype.itemsize > 1 else None


def to_pixels(images: Any, rule: ResizeRule, *, owned: bool = False) -> tuple[Pixels, Digests]:
    """Return the images by `rule`, and their digests. An `owned` array need not be copied."""
    if not _is_batch(images):
        return _from_items(images, rule)
    images = _channels_last(images)
    check_images_fit(len(images), rule)
    digests = np.fromiter(map(digest_of_image, images), np.uint64, len(images))
    fits = images.shape[1:] == rule.shape
    if fits and owned and images.dtype == np.uint8:
        return np.ascontiguousarray(images), digests

    scale = _window_of(images, rule) or _white(images)
    pixels = empty_images(len(images), rule.shape)
    for rows, values in _chunks(images):
        chunk = _eight_bit(values, scale)
        pixels[rows] = chunk if fits else [rule.apply(as_image(one)) for one in chunk]
    return pixels, digests


def _from_items(items: Any, rule: ResizeRule) -> tuple[Pixels, Digests]:
    check_images_fit(len(items), rule)
    # The scale is judged over many images: alone, a black one in 0..255 looks like one in 0..1.
    white = 1
    for row in sample_of(range(len(items))):
        if not isinstance(item := _item(items, row), Image.Image) and not _window_of(item, rule):
            white = max(white, _white(item, alone=False))

    pixels = empty_images(len(items), rule.shape)
    digests = np.empty(len(items), np.uint64)
    for row in range(len(items)):
        if isinstance(item := _item(items, row), Image.Image):
            with _blame_image(row):
                pixels[row], digests[row] = rule.apply(item), digest_of_image(item)
            continue
        window = _window_of(item, rule)
        if not window and _white(item, alone=False) > white:
            raise _not_pixels(f"Image {row} has values up to {item.max():g}, unlike the rest")
        pixels[row] = rule.apply(as_image(_eight_bit(item, window or white)))
        digests[row] = digest_of_image(item)
    return pixels, digests


def _is_batch(images: Any) -> bool:
    return isinstance(images, np.ndarray) and images.dtype != object


def _item(images: Any, row: int) -> Image.Image | NDArray[Any]:
    """Return one image, as a PIL image or as an array [H, W, C]."""
    item = images[row]
    return item if isinstance(item, Image.Image) else _channels_last(as_array(item)[None])[0]


def _chunks(images: NDArray[Any]) -> Iterator[tuple[slice, NDArray[Any]]]:
    step = max(1, _CHUNK_VALUES // images[0].size)
    for start in range(0, len(images), step):
        yield slice(start, start + step), images[start : start + step]


@contextmanager
def _blame_image(row: int) -> Iterator[None]:
    try:
        yield
    except (UnreadableImageError, OSError) as error:
        raise _not_pixels(f"Image {row} cannot be read ({error})") from error


def _channels_last(images: NDArray[Any]) -> NDArray[Any]:
    if images.dtype.kind not in "biuf":
        raise UserError(
            "The images are not numbers. Give arrays, tensors or PIL images; "
            "for files, give a folder or a CSV of paths and labels."
        )
    if images.size and images.ndim == 3:
        return images[..., None]
    if images.size and images.ndim == 4 and images.shape[3] in _CHANNELS:
        return images
    if images.size and images.ndim == 4 and images.shape[1] in _CHANNELS:
        return images.transpose(0, 2, 3, 1)
    raise UserError(
        f"Each image has the shape {list(images.shape[1:])}. "
        "Reshape them to [H, W], [H, W, C] or [C, H, W], with 1, 3 or 4 channels."
    )


def _window_of(images: NDArray[Any], rule: ResizeRule) -> Window | None:
    """Return the window that applies to these values. None applies to a type of 8 bits."""
    return rule.window if images.dtype.itemsize > 1 else None


def _white(images: NDArray[Any], *, alone: bool = True) -> int:
    """Return the value of white. Dim floats are refused if `alone`, with no others to judge by."""
    if images.dtype == np.uint8:
        return 255
    low, high = float(images.min()), float(images.max())
    if images.dtype.kind in "bf" and low >= -_ROUNDING and high <= 1 + _ROUNDING:
        return 1
    standardised = alone and images.dtype.kind == "f" and high < _DIMMEST_WHITE
    if low >= -_ROUNDING and high < 255.5 and not standardised:
        return 255
    if images.dtype.kind in "iu" and low >= 0 and high <= 65535:
        return 65535
    raise _not_pixels(f"The images have values from {low:.4g} to {high:.4g}")


def _not_pixels(problem: str) -> UserError:
    return UserError(
        f"{problem}. Give pixels in 0..255 or 0..1, not normalised: the model does that itself."
    )


def _eight_bit(images: NDArray[Any], scale: Window | int) -> Pixels:
    """Map values to 8 bits by a window, or by the value that is white."""
    if images.dtype == np.uint8:
        return images
    return on_full_scale(images, scale) if isinstance(scale, int) else through_window(images, scale)
