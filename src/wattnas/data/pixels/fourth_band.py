"""What is done with a fourth band, which may be transparency or a measurement such as infrared.

This module needs only the small install.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from wattnas.data.pixels.window import BYTE_WINDOW, middle, ranges_of, through_window, window_for

FourthBand = Literal["over white", "over black", "over grey", "ignored"]
GROUNDS: dict[FourthBand, int] = {"over white": 255, "over black": 0, "over grey": 128}
"""The grey level that shows through transparent pixels, in order of preference."""

BandVerdict = frozenset[FourthBand]
"""The treatments that suit one image. It is empty for an image that any treatment suits."""

_JUDGED_SIDE = 128  # A larger image is judged on a grid of about this many pixels a side.
_CLEAR, _OPAQUE = 5, 250
_FLAT_DEVIATION = 4  # in grey levels
_FAINT = 24  # A colour that is within this many levels of the ground hardly shows on it.
_SAME_DETAIL = 0.5  # Above this correlation, a band shows the same scene as a colour.
_RARE_SHARE = 0.02  # So few images do not decide for a data set.


def judge_fourth_band(image: Image.Image | NDArray[Any]) -> BandVerdict:
    """Return the treatments that suit an 8-bit PIL image, or an array [H, W, C] of any type.

    The band is transparency if it cuts a subject out, or if the colours are flat and it holds the
    whole picture. A ground suits unless the picture vanishes on it.
    """
    if isinstance(image, Image.Image):
        tags = getattr(image, "tag_v2", {})
        if image.mode == "RGB" and tags.get(ExifTags.Base.ExtraSamples) == (0,):
            return frozenset({"ignored"})  # The TIFF says that its fourth band is no transparency.
        if not image.has_transparency_data:
            return frozenset()
        image = np.asarray(image.convert("RGBA"))
    if image.shape[2] < 4:
        return frozenset()
    down, across = (max(1, side // _JUDGED_SIDE) for side in image.shape[:2])
    pixels = _eight_bit(image[::down, ::across]).astype(np.int16)
    colours, alpha = pixels[..., :3], pixels[..., 3]
    visible, opaque = alpha > _CLEAR, alpha >= _OPAQUE
    if opaque.all():
        return frozenset()
    if not visible.any():
        return frozenset() if _is_flat(colours) else frozenset({"ignored"})
    if _hides_the_picture(pixels) or not (_is_cut_out(pixels) or _is_flat(colours[visible])):
        return frozenset({"ignored"})
    return frozenset(
        ground
        for ground, level in GROUNDS.items()
        if np.average(np.abs(colours - level).max(axis=2) > _FAINT, weights=alpha) > 0.05
    )


def choose_fourth_band(verdicts: Sequence[BandVerdict]) -> FourthBand:
    """Return the one treatment for a data set, given the verdicts on a sample of its images."""
    rare = _RARE_SHARE * len(verdicts)
    transparent = [verdict for verdict in verdicts if verdict and "ignored" not in verdict]
    if sum("ignored" in verdict for verdict in verdicts) > max(rare, len(transparent)):
        return "ignored"
    vanished = {ground: sum(ground not in each for each in transparent) for ground in GROUNDS}
    return min(GROUNDS, key=lambda ground: max(vanished[ground], rare))


def without_fourth_band(image: Image.Image, treatment: FourthBand) -> Image.Image:
    """Return the RGB image that `treatment` makes of an RGBA image."""
    if treatment == "ignored":
        return image.convert("RGB")
    ground = Image.new("RGB", image.size, (GROUNDS[treatment],) * 3)
    ground.paste(image, mask=image)
    return ground


def _hides_the_picture(pixels: NDArray[np.int16]) -> bool:
    """Whether the band would hide most of a picture, as a mask of clouds would.

    A cut-out may hide a picture too, but it keeps a subject in the middle.
    """
    clear = pixels[..., 3] <= _CLEAR
    if clear.mean() <= 1 / 2 or _is_flat(pixels[clear][:, :3]):
        return False
    return bool(middle(pixels)[..., 3].mean() < 1.5 * pixels[..., 3].mean())


def _is_cut_out(pixels: NDArray[np.int16]) -> bool:
    """Whether the band is clear and opaque areas, with at most a soft edge between them.

    A measurement that saturates has opaque areas too. But it is hardly ever clear, or else its
    other values are many and show the same fine detail as the colours.
    """
    clear, opaque = pixels[..., 3] <= _CLEAR, pixels[..., 3] >= _OPAQUE
    soft = ~(clear | opaque)
    if soft.mean() > 2 / 3 or opaque.sum() < (~clear).sum() / 20 or clear.sum() < soft.sum() / 50:
        return False
    if soft.mean() <= max(clear.mean(), 0.1):
        return True
    detail = np.diff(pixels, n=2, axis=1)[soft[:, 1:-1]].astype(np.float64)
    products, lengths = detail[:, 3] @ detail[:, :3], np.linalg.norm(detail, axis=0)
    return bool((np.abs(products) <= _SAME_DETAIL * lengths[3] * lengths[:3]).all())


def _eight_bit(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Make a deep image 8-bit by its own window, since the data set's is not known yet."""
    if values.dtype == np.uint8:
        return values
    ranges = ranges_of(values[None])
    white = ranges[0, 2]
    return through_window(values, window_for(ranges) or ((0, white) if white > 0 else BYTE_WINDOW))


def _is_flat(colours: NDArray[np.int16]) -> bool:
    return bool(colours.reshape(-1, 3).std(axis=0).max() < _FLAT_DEVIATION)
