"""Telling segmentation masks from the photos that they belong to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wattnas.data.pixels.image_files import UnreadableImageError, open_image
from wattnas.data.readers.files import LabelledFile
from wattnas.data.readers.folder_names import IMAGE_WORDS, has_opposite, words

_MASK = r"(?:masks?|annotations?|ground ?truths?|gt|seg|segmentations?|trimaps?|labels?)"
_MASK_WORD = re.compile(rf"\b{_MASK}\b")
_MASK_FOLDER = re.compile(rf"{_MASK}(?: {_MASK}| images| \d+)*")
_MAY_BE_MASK = re.compile(r"mask|annot|truth|gt|seg|trimap|label", re.IGNORECASE)
# The share of an image that its eight commonest values cover. A JPEG mask has a few others.
_FLAT_AS_A_MASK, _FLAT_AS_A_PHOTO = 0.9, 0.75
_JUDGED_PAIRS = 5


def is_mask_name(name: str) -> bool:
    """Tell whether a folder's name is one that masks are kept under. A class may have it too."""
    return bool(_MASK_FOLDER.fullmatch(" ".join(words(name))))


def masks_beside_photos(paths: Sequence[Path], root: Path) -> set[Path]:
    """Find each `masks/` beside only `images/`, `x_mask.png` beside `x.png`, and flat masks."""
    files: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    depth = len(root.parts)
    for path in paths:
        files[path.parts[depth:-1]].append(path)
    subfolders = defaultdict(set)
    for folder in files:
        for level, name in enumerate(folder):
            subfolders[folder[:level]].add(name)
    mask_folders: set[tuple[str, ...]] = set()
    for parent, names in subfolders.items():
        others = [name for name in names if not IMAGE_WORDS.issuperset(words(name) or [name])]
        if len(others) < len(names) and all(map(_has_mask_word, others)):
            mask_folders.update((*parent, name) for name in others)

    masks = _flat_namesakes(files)
    for folder, own in files.items():
        if any(folder[: level + 1] in mask_folders for level in range(len(folder))):
            masks.update(own)
        elif not _has_mask_word("".join(folder[-1:])):  # There, mask_1.jpg is a photo of a mask.
            marked = {path for path in own if _has_mask_word(path.stem)}
            photos = {_subject(path) for path in own if path not in marked} if marked else set()
            masks.update(path for path in marked if _subject(path) in photos)
    return masks


def masks_named_as_photos(files: Sequence[LabelledFile], root: Path) -> set[Path]:
    """Find the mask folders whose files mostly have the names of photos.

    Inside a class, those are photos of that class. A folder among the classes must name photos of
    two classes, since a class of face masks may number its files as the other classes do.
    """
    depth = len(root.parts)
    folders = {file.path.parts[depth:-1] for file in files}
    names = {name for folder in folders for name in folder}
    mask_names = {name for name in names if is_mask_name(name) and not has_opposite(name, names)}
    if not mask_names:
        return set()
    suspects, labels_of = defaultdict(list), defaultdict(set)
    for file in files:
        folder = file.path.parts[depth:-1]
        if mask_names.intersection(folder):
            suspects[folder].append(file)
        else:
            labels_of[_subject(file.path)].add(file.label)

    masks: set[Path] = set()
    for own in suspects.values():
        twins = [labels_of[_subject(file.path)] for file in own]
        paired = [labels for labels in twins if own[0].label in labels]
        if own[0].label in mask_names:
            paired = [labels for labels in twins if len(labels) == 1]
            if len(set().union(*paired)) < 2:
                continue
        if 2 * len(paired) > len(own):
            masks.update(file.path for file in own)
    return masks


def _flat_namesakes(files: dict[tuple[str, ...], list[Path]]) -> set[Path]:
    """Find the folders with a mask word whose files have the names of photos, but flat colours.

    Only the pixels tell the masks in `cat_mask/` from the photos in `face_mask/`.
    """
    marks = {folder: sum(map(_has_mask_word, folder)) for folder in files}
    fewest = min(marks.values(), default=0)
    suspects = [own for folder, own in files.items() if marks[folder] > fewest]
    if not suspects:
        return set()
    photos = {
        _subject(path): path for f, own in files.items() if marks[f] == fewest for path in own
    }
    masks: set[Path] = set()
    for own in suspects:
        pairs = [(path, photo) for path in own if (photo := photos.get(_subject(path)))]
        judged = pairs[:_JUDGED_PAIRS]
        if (
            2 * len(pairs) > len(own)
            and all(_flatness(path) >= _FLAT_AS_A_MASK for path, _ in judged)
            and any(_flatness(photo) < _FLAT_AS_A_PHOTO for _, photo in judged)
        ):
            masks.update(own)
    return masks


def _flatness(path: Path) -> float:
    try:
        with open_image(path) as image:
            _, counts = np.unique(np.asarray(image), return_counts=True)
    except UnreadableImageError:
        return 0.0
    return float(np.sort(counts)[-8:].sum() / counts.sum())


def _has_mask_word(name: str) -> bool:
    return bool(_MAY_BE_MASK.search(name) and _MASK_WORD.search(" ".join(words(name))))


def _subject(path: Path) -> tuple[str, ...]:
    """Return what `img_7.jpg`, `mask_7.png` and `7_mask_2.png` have in common."""
    parts = _MASK_WORD.split(" ".join(words(path.stem)))
    first = next((part for part in parts if part.strip()), "")
    return tuple(word for word in first.split() if word not in IMAGE_WORDS)
