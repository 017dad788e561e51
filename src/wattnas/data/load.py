"""The way in: any source of labelled images to `ImageData`."""

from typing import Any

import numpy as np

from wattnas.data.collection import Size
from wattnas.data.images import ImageData
from wattnas.data.limits import MAX_SIZE
from wattnas.data.sources import read_source
from wattnas.data.splits import make_splits
from wattnas.errors import UserError


def load_images(
    source: Any,
    *,
    size: Size | None = None,
    seed: int = 0,
    valid_fraction: float | None = None,
    test_fraction: float | None = None,
) -> ImageData:
    """Load a named set, a folder, a CSV, an .npz, `(images, labels)` or a torch-style Dataset.

    By default images are reduced to a longer side of 64 pixels, and never enlarged.
    Splits that the source lacks are cut from its training images by `seed`, class by class.
    A string that is a set's name means that set; "./mnist" or a `Path` means the folder.
    """
    if size is not None and not all(1 <= side <= MAX_SIZE for side in np.ravel(size)):
        raise UserError(f"The image size is {size}. Choose from 1 to {MAX_SIZE} pixels.")
    fractions = {"valid": valid_fraction, "test": test_fraction}
    given = [fraction for fraction in fractions.values() if fraction is not None]
    if not (all(fraction > 0 for fraction in given) and sum(given) < 1):
        raise UserError("valid_fraction and test_fraction must be above 0 and add up to under 1.")
    if seed < 0:
        raise UserError(f"The seed is {seed}. Choose 0 or more.")
    try:
        return make_splits(read_source(source, size), seed, fractions)
    except MemoryError as error:  # within the limits, but under `ulimit -v` or the like
        raise UserError(
            "Memory ran out while the images were loaded. Use fewer images or a smaller size."
        ) from error
