"""What every reader returns, and how it chooses the working size."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wattnas.data.digests import Digests
from wattnas.data.images import Label
from wattnas.data.limits import check_memory
from wattnas.data.resize import Pixels, ResizeRule

DEFAULT_SIZE = 64
Size = int | tuple[int, int] | ResizeRule
"""The longer side of the images in pixels, or their height and width, or the whole rule.

A reader that is given a whole rule applies exactly that rule, and chooses nothing.
"""

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SAMPLE = 200


@dataclass(frozen=True)
class Part:
    """Images at the working size. Splitting reorders `images`, so it is never a user's array."""

    images: Pixels
    labels: Sequence[Label]
    digests: Digests  # Of each image's content as the user gave it.
    groups: Sequence[str] = ()  # Empty, or one for each image, with "" for no group.
    names: Sequence[str] = ()  # The path of each image's file. Empty for arrays.


@dataclass(frozen=True)
class Collection:
    """The splits that a source gives: "train" (everything, if it has none), "valid" and "test"."""

    parts: dict[str, Part]
    rule: ResizeRule
    class_names: Sequence[str] = ()  # What the integer labels 0, 1, ... stand for.
    skipped: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def sample_rows(count: int) -> range:
    """A few hundred rows at most, evenly spread, from which to judge all of them."""
    return range(0, count, max(1, count // _SAMPLE))


def choose_rule(sizes: Sequence[tuple[int, int]], channels: int, size: Size | None) -> ResizeRule:
    """The median of these (width, height) pairs, scaled so that its longer side is `size`."""
    if isinstance(size, ResizeRule):
        return size
    if isinstance(size, tuple):
        return ResizeRule(*size, channels)
    width, height = np.quantile(sizes, 0.5, axis=0, method="higher").tolist()
    longer = max(width, height)
    scale = (size or min(longer, DEFAULT_SIZE)) / longer
    return ResizeRule(max(1, round(height * scale)), max(1, round(width * scale)), channels)


def check_images_fit(count: int, rule: ResizeRule) -> None:
    needed_bytes = count * rule.height * rule.width * rule.channels
    check_memory(needed_bytes, f"{count:,} images of {rule.width}x{rule.height} pixels")
