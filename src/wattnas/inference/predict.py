"""Labels for image files, from an exported model."""

import logging
import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from wattnas.data.pixels.image_files import find_images
from wattnas.data.pixels.resize import read_images
from wattnas.errors import UserError
from wattnas.inference.model import OnnxModel

logger = logging.getLogger(__name__)

CHUNK_FILES = 512
CHUNK_BYTES = 2**25


@dataclass(frozen=True)
class Classification:
    path: Path
    label: str | int
    probability: float


def predict(
    model: OnnxModel | Path | str,
    paths: Iterable[Path | str] | Path | str,
    on_unreadable: Callable[[str], None] = logger.warning,
) -> Iterator[Classification]:
    """The likeliest label of each file, and of each image under each folder, in order.

    `on_unreadable` gets a line about each file that cannot be read, and the rest go on. After the
    last prediction comes a `UserError` if such a file was named in `paths`, or if none was read.
    """
    if not isinstance(model, OnnxModel):
        model = OnnxModel(Path(model))
    classes, rule = model.card.classes, model.card.resize
    named = list(map(Path, [paths] if isinstance(paths, Path | str) else paths))
    files: list[Path] = []
    for path in named:  # `Path.is_dir` would raise for a path that may not be looked at.
        files += find_images(path) if os.path.isdir(path) else [path]  # noqa: PTH112
    step = max(1, min(CHUNK_FILES, CHUNK_BYTES // math.prod(rule.shape)))

    unreadable: list[Path] = []
    for start in range(0, len(files), step):
        decoded = read_images(files[start : start + step], rule)
        for path, reason in decoded.unreadable.items():
            unreadable.append(path)
            on_unreadable(f"Skipped {path}: {reason}.")
        rows = model.probabilities(decoded.images)
        if rows.shape[1:] != (len(classes),):
            raise UserError(
                f"{model.name} has outputs that its labels do not fit. Export it again."
            )
        for path, row in zip(decoded.paths, rows, strict=True):
            yield Classification(path, classes[row.argmax()], float(row.max()))

    if failed := sorted(set(unreadable) & set(named)):
        raise UserError(f"No prediction for {_in_brief(failed)}. Give a readable image file.")
    if len(unreadable) == len(files):
        raise UserError(f"No readable image in {_in_brief(named)}. Give image files or folders.")


def _in_brief(paths: list[Path]) -> str:
    if len(paths) > 1:
        return f"{paths[0]} and {len(paths) - 1} more"
    return str(paths[0]) if paths else "an empty list"
