"""The input sizes among which a search chooses."""

import math

from wattnas.architecture.operations import Shape

Size = tuple[int, int]
"""Height and width, in pixels."""

SIZE_RULE = "input_size"
USUAL_SIDE = 64
"""The longer side of a network from scratch where its size is not searched."""
SIDES_FROM_SCRATCH = (32, 48, USUAL_SIDE, 96)
SIDES_OF_A_BACKBONE = (48, 64, 80, 96, 112, 128, 160, 192, 224)

_SMALLEST_FOR_A_BACKBONE = 24
_MOST_ENLARGED = 5  # Backbones know objects at ImageNet's scale, so thumbnails gain from this.
_STRETCH = 1.5  # ImageNet's training stretches images about this much, so it does no harm.
_STEP = 16


def size_rule(shape: Shape, sides: tuple[int, ...]) -> str:
    """Return a grammar's rule for these longer sides, or nothing if images of `shape` are small."""
    height, width, _ = shape
    if (longer := max(height, width)) <= USUAL_SIDE:
        return ""
    scales = (side / longer for side in sides if side <= longer)
    sizes = (f"{max(round(height * by), 1)}x{max(round(width * by), 1)}" for by in scales)
    return f"<{SIZE_RULE}> ::= {' | '.join(f'input_size:{size}' for size in sizes)}\n"


def backbone_sizes(shape: Shape) -> list[Size]:
    """Return the rising input sizes of a backbone. Tiny images have none."""
    height, width, _ = shape
    side = math.sqrt(height * width)
    if side < _SMALLEST_FOR_A_BACKBONE:
        return []
    # Large images that were reduced to save memory have no detail left to enlarge.
    largest = side * _MOST_ENLARGED if side < 2 * USUAL_SIDE else side * 1.2
    ratio = math.sqrt(max(max(height, width) / min(height, width) / _STRETCH, 1))
    ratios = (ratio, 1 / ratio) if height > width else (1 / ratio, ratio)
    sizes = (
        tuple(max(round(each * by / _STEP), 1) * _STEP for by in ratios)
        for each in SIDES_OF_A_BACKBONE
        if each <= largest
    )
    return [(rows, columns) for rows, columns in dict.fromkeys(sizes)]
