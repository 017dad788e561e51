"""How well the fine detail of two thumbnails agrees, once one is laid over the other."""

from functools import cache

import numpy as np

from wattnas.data.images import Indices
from wattnas.data.splitting.descriptors import AXIS, RADIUS, SIDE, Floats, blur_matrix, unit

_COMPARED_RADIUS = 0.78  # A crop of a tenth on each side leaves this much of the middle.
_STEPS = 3
_LONGEST_MOVE = 5  # pixels of a thumbnail, for each of the six terms of the warp
_RICH_FROM = 0.4
_OUTLINES_AGREE = 0.85  # Below this the detail never does, so its time is saved.


def agreement(first: Floats, second: Floats) -> Floats:
    """For each pair of thumbnails, the correlation of their detail under the best affine warp.

    The warp is found on the blurred outlines first, and then on what the blur took away.
    """
    blur = blur_matrix(SIDE, 1.6)
    outlines = [blur @ each @ blur.T for each in (first, second)]
    warps = np.zeros((len(first), 2, 3), np.float32)
    warps, correlations = _align(outlines[0], outlines[1], warps, stride=2)
    alike, agreements = correlations > _OUTLINES_AGREE, np.zeros_like(correlations)
    details = (first - outlines[0])[alike], (second - outlines[1])[alike]
    disagreements = 1 - _align(*details, warps[alike], stride=1)[1]
    agreements[alike] = 1 - disagreements / _richness(details[0])
    return agreements


def _richness(details: Floats) -> Floats:
    """Return 1 for detail in every direction, and near 0 for an edge, which fits any other."""
    slopes = _slopes(details, _compared(stride=1)[0])
    (across, both), (_, down) = np.moveaxis(slopes @ slopes.mT, 0, -1)
    roundness: Floats = 4 * (across * down - both**2) / ((across + down) ** 2 + 1e-6)
    return (roundness / _RICH_FROM).clip(0.02, 1)


def _slopes(squares: Floats, pixels: Indices) -> Floats:
    """Return the gradients at `pixels`, as [image, (y, x), pixel]."""
    flat = squares.reshape(-1, SIDE * SIDE)
    changes = [flat.take(pixels + by, 1) - flat.take(pixels - by, 1) for by in (SIDE, 1)]
    slopes: Floats = np.stack(changes, 1) * np.float32(0.5)
    return slopes


def _align(fixed: Floats, moving: Floats, warps: Floats, stride: int) -> tuple[Floats, Floats]:
    """Improve `warps` by Lucas and Kanade's method. Return them and their correlations."""
    pixels, basis = _compared(stride)
    values = fixed.reshape(-1, SIDE * SIDE).take(pixels, 1)
    template = _standardised(values)
    scale = np.vecdot(template, values).clip(min=1e-3)[:, None, None]
    slopes = _slopes(fixed, pixels) / scale
    jacobian = (slopes[:, :, None] * basis).reshape(len(fixed), 6, len(pixels))
    # What a change of brightness or contrast explains must not move the image.
    jacobian -= jacobian.mean(2, keepdims=True)
    jacobian -= jacobian @ template[..., None] * template[:, None]
    inverse = np.linalg.inv(jacobian @ jacobian.mT + np.eye(6, dtype=np.float32) / 10_000)

    places = np.array(np.divmod(pixels, SIDE), np.float32)
    warped = _standardised(_sample(moving, places + warps @ basis))
    for _ in range(_STEPS):
        step = inverse @ (jacobian @ (warped - template)[..., None])
        warps = (warps - step.reshape(warps.shape)).clip(-_LONGEST_MOVE, _LONGEST_MOVE)
        warped = _standardised(_sample(moving, places + warps @ basis))
    return warps, np.vecdot(warped, template)


@cache
def _compared(stride: int) -> tuple[Indices, Floats]:
    """Return the pixels that are compared, and for each its (y, x, 1) from the centre."""
    kept = np.arange(SIDE) % stride == 0
    rows, columns = np.nonzero((RADIUS < _COMPARED_RADIUS) & kept & kept[:, None])
    return rows * SIDE + columns, np.stack([AXIS[rows], AXIS[columns], np.ones_like(AXIS[rows])])


def _sample(squares: Floats, places: Floats) -> Floats:
    """Bilinear interpolation of each thumbnail at its own `places` [image, (y, x), point]."""
    places = places.clip(0, SIDE - 1.001)
    whole = np.floor(places)
    down, right = (places - whole).swapaxes(0, 1)
    at = (whole[:, 0] * SIDE + whole[:, 1]).astype(np.intp)
    at += np.arange(len(squares))[:, None] * SIDE**2
    flat = squares.ravel()
    upper, lower = flat.take(at), flat[SIDE:].take(at)
    upper += (flat[1:].take(at) - upper) * right
    lower += (flat[SIDE + 1 :].take(at) - lower) * right
    sampled: Floats = upper + (lower - upper) * down
    return sampled


def _standardised(values: Floats) -> Floats:
    return unit(values - values.mean(1, keepdims=True))
