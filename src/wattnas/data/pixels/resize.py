"""From image files to a model's input: the one path that training and prediction share.

This module needs only the small install.
"""

import json
import math
import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from wattnas.data.limits import MAX_SIZE, fits_in_memory
from wattnas.data.pixels.digests import Digests, digest_of_file
from wattnas.data.pixels.fourth_band import GROUNDS, FourthBand, without_fourth_band
from wattnas.data.pixels.image_files import UnreadableImageError, deep_values, open_image
from wattnas.data.pixels.window import (
    Ranges,
    Stamps,
    Window,
    full_scale,
    on_full_scale,
    ranges_of,
    through_window,
)
from wattnas.errors import UserError

Pixels = NDArray[np.uint8]

# By EXIF orientation. `ImageOps.exif_transpose` also rewrites the tags, and fails on odd ones.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_FOURTH_BAND_STEPS = {
    "ignored": "Leave out a fourth band, or an alpha channel, without blending.",
    "over white": "Lay transparent pixels over white.",
    "over black": "Lay transparent pixels over black.",
    "over grey": f"Lay transparent pixels over grey (level {GROUNDS['over grey']}).",
}
_MAX_THREADS = 8  # Each holds one photo at full size.
_THREADS_FROM_BYTES = 8000  # On smaller files, threads only contend for the interpreter.
_JPEG_MARGIN = 4  # At this multiple of the final size, decoding at reduced scale is not visible.


@dataclass(frozen=True)
class ResizeRule:
    """How any image becomes uint8 [height, width, channels]; one channel is grey, three RGB.

    `window` holds the values of a deep image that become 0 and 255; without one, its full scale is
    used. `fourth_band` says what is done with transparency, or with a band in its place.
    """

    height: int
    width: int
    channels: int
    window: Window | None = None
    fourth_band: FourthBand = "over white"

    def __post_init__(self) -> None:
        if self.window is not None:  # JSON gives a list.
            low, high = self.window
            object.__setattr__(self, "window", (float(low), float(high)))

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @property
    def options(self) -> dict[str, object]:
        """The optional fields that differ from their defaults. Only these are stored."""
        plain = vars(ResizeRule(*self.shape))
        return {name: value for name, value in vars(self).items() if value != plain[name]}

    def at(self, shape: Sequence[int]) -> Self:
        """Return this rule for a model whose input has the height and width of `shape`."""
        return replace(self, height=shape[0], width=shape[1])

    def describe(self) -> str:
        colour = "grey" if self.channels == 1 else "RGB"
        text = f"{self.width} wide, {self.height} high, {colour}; other sizes are stretched to fit"
        if self.window:
            low, high = self.window
            text += f"; in images of over 8 bits, {low:.10g} is black and {high:.10g} is white"
        return text

    def to_json(self) -> str:
        """Return the rule as JSON, with its steps in words for those who do not use wattnas."""
        depth = "Make it 8-bit: divide 16-bit values by 257, multiply floats in 0..1 by 255."
        if self.window:
            low, high = self.window
            depth = (
                f"If it has more than 8 bits, clip its grey or colour values to {low!r}..{high!r}, "
                "map that range linearly to 0..255, and round. NaN becomes 0. Leave 8-bit values "
                "alone."
            )
        steps = [
            "Turn the image upright by its EXIF orientation.",
            depth,
            _FOURTH_BAND_STEPS[self.fourth_band],
            "Convert to grey: 0.299 R + 0.587 G + 0.114 B."
            if self.channels == 1
            else "Convert to RGB, in that channel order.",
            f"Stretch the whole image to width {self.width} and height {self.height}, without "
            "cropping or padding, by antialiased bilinear interpolation (Pillow's BILINEAR).",
            "Pass uint8 values 0..255 as [N, height, width, channels]. Do not normalise.",
        ]
        shape = {"height": self.height, "width": self.width, "channels": self.channels}
        return json.dumps({**shape, **self.options, "steps": steps})

    @classmethod
    def from_json(cls, text: str) -> Self:
        with suppress(ValueError, OverflowError, RecursionError):
            match fields := json.loads(text):
                case {"height": int(height), "width": int(width), "channels": 1 | 3 as channels}:
                    window, band = fields.get("window"), fields.get("fourth_band", cls.fourth_band)
                    fits = 1 <= height <= MAX_SIZE and 1 <= width <= MAX_SIZE
                    known = band in get_args(FourthBand)
                    if fits and known and (window is None or _is_window(window)):
                        return cls(int(height), int(width), int(channels), window, band)
        raise UserError("The stored resize rule is damaged. Export the model again.")

    def apply(self, image: Image.Image, values: NDArray[Any] | None = None) -> Pixels:
        """Return the pixels that a model gets for `image`, which is left as it was.

        `values` are the image's `deep_values`, if the caller has them already.
        """
        image.load()  # This turns a TIFF upright, and drops its orientation.
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        image = self._eight_bit(image, deep_values(image) if values is None else values)
        if orientation in _TURNS:
            image = image.transpose(_TURNS[orientation])
        if image.has_transparency_data:
            image = without_fourth_band(_in_mode(image, "RGBA"), self.fourth_band)
        image = _in_mode(image, "L" if self.channels == 1 else "RGB")
        image = image.resize((self.width, self.height), Image.Resampling.BILINEAR)
        return np.asarray(image).reshape(self.shape)

    def _eight_bit(self, image: Image.Image, values: NDArray[Any] | None) -> Image.Image:
        """Scale deep images down. Pillow's own conversion clips them, leaving nearly all white."""
        if values is not None and self.window:
            return as_image(through_window(values, self.window))
        if values is None or values.shape[2] > 1:  # Pillow has scaled 16-bit colour itself.
            return image
        white = full_scale(values)
        if not 0 <= values.min() <= values.max() <= white:
            raise UnreadableImageError(f"pixel values outside 0..{white}")
        return as_image(on_full_scale(values, white))


@dataclass(frozen=True)
class Decoded:
    """`images[i]` came from `paths[i]`; the other files are in `unreadable`, with the reason."""

    images: Pixels
    paths: tuple[Path, ...]
    unreadable: dict[Path, str]
    digests: Digests


def read_images(
    paths: Sequence[Path],
    rule: ResizeRule,
    ranges: Ranges | None = None,
    stamps: Stamps | None = None,
) -> Decoded:
    """Decode files in parallel, in their order, leaving out those that cannot be read.

    If `ranges` is given, the first `len(ranges)` files are measured into its rows, without their
    `stamps`. That includes deep images which `rule` cannot read for want of a window.
    """
    images = empty_images(len(paths), rule.shape)
    digests = np.empty(len(paths), np.uint64)
    side = _JPEG_MARGIN * max(rule.height, rule.width)

    def decode(row: int, image: Image.Image) -> None:
        image.draft(None, (side, side))
        measured = ranges is not None and row < len(ranges)
        values = deep_values(image, paths[row]) if measured or rule.window else None
        if ranges is not None and measured and values is not None:
            ranges[row] = ranges_of(values[None], stamps)
        images[row] = rule.apply(image, values)
        digests[row] = digest_of_file(paths[row])

    reasons = for_each_file(paths, decode)
    kept = [row for row in range(len(paths)) if row not in reasons]
    return Decoded(
        select_in_place(images, np.array(kept, np.int64)),
        tuple(paths[row] for row in kept),
        {paths[row]: reasons[row] for row in sorted(reasons)},
        digests[kept],
    )


def for_each_file(paths: Sequence[Path], use: Callable[[int, Image.Image], None]) -> dict[int, str]:
    """Call `use` with each file's row and open image, in parallel. Return why any rows failed."""
    reasons: dict[int, str] = {}

    def use_all(rows: range) -> None:
        for row in rows:
            try:
                with open_image(paths[row]) as image:
                    use(row, image)
            except UnreadableImageError as error:
                reasons[row] = str(error)

    rows = range(len(paths))
    step = min(64, 1 + len(paths) // 256)
    # Pillow warns about odd EXIF data and large photos, neither of which stops the decoding.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(_threads_for(paths)) as pool:
        list(pool.map(use_all, (rows[start : start + step] for start in rows[::step])))
    return reasons


def empty_images(count: int, shape: Sequence[int]) -> Pixels:
    """Return room for images. Where memory is short, it is mapped from a temporary file."""
    if fits_in_memory(count * math.prod(shape)):
        return np.empty((count, *shape), np.uint8)
    with TemporaryFile() as file:  # The map outlives this handle, and the file goes with the map.
        return np.asarray(np.memmap(file, np.uint8, shape=(count, *shape)))


def resized(images: Pixels, shape: Sequence[int]) -> Pixels:
    """Return `images` [N, H, W, C] at the height and width of `shape`, as a rule would."""
    if images.shape[1:3] == (size := (shape[0], shape[1])):
        return images
    result = empty_images(len(images), (*size, images.shape[3]))
    for source, target in zip(images, result, strict=True):
        stretched = as_image(source).resize(size[::-1], Image.Resampling.BILINEAR)
        target[:] = np.asarray(stretched).reshape(target.shape)
    return result


def as_image(pixels: Pixels) -> Image.Image:
    """Return the PIL image of `pixels` [H, W, C]."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def select_in_place(images: Pixels, rows: NDArray[np.int64]) -> Pixels:
    """Return `images[rows]` for distinct `rows`, moved to the start so that nothing is doubled."""
    sources = [*rows.tolist(), *np.setdiff1d(np.arange(len(images)), rows).tolist()]
    # Each image moves once, along the cycles of the order, since the images may be on a disk.
    for start in range(len(rows)):
        if sources[start] != start:
            first, at = images[start].copy(), start
            while (source := sources[at]) != start:
                images[at], sources[at], at = images[source], at, source
            images[at], sources[at] = first, at
    return images[: len(rows)]


def _threads_for(paths: Sequence[Path]) -> int:
    for path in paths[:: 1 + len(paths) // 16]:
        with suppress(OSError, ValueError):
            if path.stat().st_size >= _THREADS_FROM_BYTES:
                return min(_MAX_THREADS, os.cpu_count() or 1)
    return 1


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    """Convert only if needed: Pillow would copy 200 MB for an unchanged photo of 50 megapixels."""
    return image if image.mode == mode else image.convert(mode)


def _is_window(stored: object) -> bool:
    match stored:
        case [int() | float() as low, int() | float() as high]:
            width = float(high) - float(low)
            return 0 < width < math.inf and math.isfinite(255 / width)
    return False
