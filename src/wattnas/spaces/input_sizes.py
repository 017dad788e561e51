"""The input sizes among which a search chooses."""

import math
from collections.abc import Iterable

from wattnas.architecture.operations import Shape
from wattnas.data.readers.collection import DEFAULT_SIZE

InputSize = tuple[int, int]
"""Height and width, in pixels."""

SIZE_RULE = "input_size"
USUAL_SIDE = DEFAULT_SIZE
"""The longer side of a network from scratch where its size is not searched."""
SIDES_FROM_SCRATCH = (32, 48, USUAL_SIDE, 96)
SIDES_OF_A_BACKBONE = (48, 64, 80, 96, 112, 128, 160, 192, 224)

SMALLEST_FOR_A_BACKBONE = 24
_MOST_ENLARGED = 5  # Backbones know objects at ImageNet's scale, so thumbnails gain from this.
_HARDLY_ENLARGED = 1.2  # A size up to this much larger becomes that of the images themselves.
_STRETCH = 1.5  # ImageNet's training stretches images about this much, so it does no harm.
_STEP = 16


def with_longer_side(side: int, shape: Shape) -> InputSize:
    """Return the size of images of `shape` that are reduced to a longer side of `side` at most."""
    scale = min(side / max(shape[:2]), 1)
    return max(round(shape[0] * scale), 1), max(round(shape[1] * scale), 1)


def size_token(size: InputSize) -> str:
    return f"{SIZE_RULE}:{size[0]}x{size[1]}"


def size_rule(sizes: Iterable[InputSize]) -> str:
    """Return a grammar's rule that chooses one of `sizes`."""
    return f"<{SIZE_RULE}> ::= {' | '.join(map(size_token, dict.fromkeys(sizes)))}\n"


def backbone_sizes(shape: Shape, *, may_enlarge: bool = True) -> list[InputSize]:
    """Return a backbone's rising input sizes for images of `shape`. Tiny images have none.

    A caller `may_enlarge` only images that were not reduced to `shape`. Otherwise a model would
    train on blurred images, and then be given sharp ones.
    """
    height, width, _ = shape
    side = math.sqrt(height * width)
    if side < SMALLEST_FOR_A_BACKBONE:
        return []
    largest = side * (_MOST_ENLARGED if may_enlarge else _HARDLY_ENLARGED)
    ratio = math.sqrt(max(max(height, width) / min(height, width) / _STRETCH, 1))
    ratios = (ratio, 1 / ratio) if height > width else (1 / ratio, ratio)
    sizes = (
        tuple(max(round(each * by / _STEP), 1) * _STEP for by in ratios)
        for each in SIDES_OF_A_BACKBONE
        if each <= largest
    )
    fitted = (
        (rows, columns) if may_enlarge or (rows <= height and columns <= width) else (height, width)
        for rows, columns in sizes
    )
    return [*dict.fromkeys(fitted)]
