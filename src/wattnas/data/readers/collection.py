"""What every reader returns, and how it chooses the working size."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from wattnas.data.images import Label
from wattnas.data.limits import MAX_SIZE, check_room
from wattnas.data.pixels.digests import Digests
from wattnas.data.pixels.resize import Pixels, ResizeRule
from wattnas.data.pixels.window import Ranges

DEFAULT_SIZE = 64
_MOST_PIXELS_IN_ALL = 2**30  # Beyond this, a budget rarely pays for training on large inputs.
_LEAST_SIDE_OF_MANY = 128


@dataclass(frozen=True)
class AtMost:
    """The images' own size, reduced to the area of a square of `side` if it is larger.

    With very many images that square is smaller, down to a side of 128.
    """

    side: int

    def scale(self, width: int, height: int, count: int) -> float:
        for_many = max(math.sqrt(_MOST_PIXELS_IN_ALL / count), _LEAST_SIDE_OF_MANY)
        return min(
            min(self.side, for_many) / math.sqrt(width * height), MAX_SIZE / max(width, height), 1
        )


Size = int | tuple[int, int] | AtMost | ResizeRule
"""The longer side of the images in pixels, their height and width, a bound, or the whole rule.

A reader that is given a whole rule applies exactly that rule, and chooses nothing.
"""

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_Item = TypeVar("_Item")
_SAMPLE = 200
_FEW_LEVELS = 17  # This is what 12 bits leave of themselves on a 16-bit scale.
_FOURTH_BAND_NOTES = {
    "ignored": "The fourth band is left out, since it does not look like transparency",
    "over white": "Transparent pixels are laid over white",
    "over black": "Transparent pixels are laid over black, since images would vanish over white",
    "over grey": "Transparent pixels are laid over grey, since images would vanish over white "
    "and over black",
}


@dataclass(frozen=True)
class SourceSplit:
    """Images at the working size. Splitting reorders `images`, so it is never a user's array."""

    images: Pixels
    labels: Sequence[Label]
    digests: Digests  # Of each image's content as the user gave it.
    groups: Sequence[str] = ()  # Empty, or one for each image, with "" for no group.
    names: Sequence[str] = ()  # The path of each image's file. Empty for arrays.
    ranges: Ranges | None = None  # Only in "train", if it has deep images and the rule was chosen.


@dataclass(frozen=True)
class Collection:
    """The splits that a source gives: "train" (everything, if it has none), "valid" and "test"."""

    parts: dict[str, SourceSplit]
    rule: ResizeRule
    class_names: Sequence[str] = ()  # What the integer labels 0, 1, ... stand for.
    skipped: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def plain_spelling(name: str) -> str:
    """Return `name` with single, plain spaces and with composed accents."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def sample_of(items: Sequence[_Item], wanted: int = _SAMPLE) -> Sequence[_Item]:
    """Return an evenly spread sample of `items`, with fewer than twice `wanted` of them."""
    return items[:: max(1, len(items) // wanted)]


def choose_rule(
    sizes: Sequence[tuple[int, int]], channels: int, size: Size | None, count: int = 1
) -> ResizeRule:
    """Return the rule for `count` images: their median (width, height), scaled to `size`."""
    if isinstance(size, ResizeRule):
        return size
    if isinstance(size, tuple):
        return ResizeRule(*size, channels)
    width, height = np.quantile(sizes, 0.5, axis=0, method="higher").tolist()
    longer = max(width, height)
    if isinstance(size, AtMost):
        scale = size.scale(width, height, count)
    else:
        scale = (size or min(longer, DEFAULT_SIZE)) / longer
    return ResizeRule(max(1, round(height * scale)), max(1, round(width * scale)), channels)


def check_images_fit(count: int, rule: ResizeRule) -> None:
    needed_bytes = count * rule.height * rule.width * rule.channels
    check_room(needed_bytes, f"{count:,} images of {rule.width}x{rule.height} pixels")


def few_levels(images: Pixels) -> int | None:
    """Return how many of the 256 levels nearly all pixels span, if that is nearly none.

    Each image's commonest level is its ground. The grounds and the other pixels are judged apart,
    so that a small drawing on a plain ground counts in full, and a stamp on a faint scene does not.
    """
    rows = sample_of(range(len(images)))
    counts = np.stack([np.bincount(images[row].ravel(), minlength=256) for row in rows])
    grounds = counts.argmax(axis=1)
    counts[np.arange(len(rows)), grounds] = 0
    ends = [
        np.quantile(np.arange(256), [0.1, 0.9], weights=weights, method="inverted_cdf")
        for weights in (np.bincount(grounds, minlength=256), counts.sum(axis=0))
        if weights.any()
    ]
    levels = int(np.ptp(ends)) + 1
    return levels if levels <= _FEW_LEVELS else None


def pixel_notes(
    parts: dict[str, SourceSplit], rule: ResizeRule, size: Size | None, has_band: bool
) -> tuple[str, ...]:
    """Return the report's lines on what `rule`, which came from `size`, did to the images.

    `has_band` says whether any judged image has a fourth band that is not opaque.
    """
    notes = [_FOURTH_BAND_NOTES[rule.fourth_band]] * (has_band or rule.fourth_band != "over white")
    if "train" in parts and (levels := few_levels(parts["train"].images)):
        advice = (
            "They are read as an earlier run or model read its images. If that flattened them, "
            "search anew without --start-from"
            if isinstance(size, ResizeRule)
            else "If they were made 8-bit from deeper images, give the originals"
        )
        notes.append(
            f"Nearly blank: the training images span only {levels} of 256 levels. {advice}"
        )
    return tuple(notes)
