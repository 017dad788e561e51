"""A folder of class folders, with or without splits."""

import mimetypes
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from wattnas.data.images import abridged
from wattnas.data.pixels.image_files import find_images
from wattnas.data.readers.files import LabelledFile
from wattnas.data.readers.folder_names import plain_role
from wattnas.data.readers.layout import find_layout
from wattnas.data.readers.masks import is_mask_name, masks_beside_photos, masks_named_as_photos
from wattnas.errors import UserError

_NOT_CLASSES = (".", "__", "@", "$")  # Hidden and system folders start so.
_PROJECT_FOLDERS = frozenset({"doc", "docs", "logs", "models", "runs", "weights", "checkpoints"})
_PROJECT_SUFFIXES = frozenset(
    {".txt", ".csv", ".xlsx", ".xls", ".ods", ".parquet", ".db", ".sqlite", ".ini"}
    | {".onnx", ".tflite", ".safetensors", ".pt", ".pth"}
)


def list_class_folders(root: Path) -> tuple[list[LabelledFile], list[str]]:
    """Return the labelled files under `root`, sorted by path, and notes for the report.

    Raise `LayoutError` if the folders do not tell the classes.
    """
    paths, depth = find_images(root), len(root.parts)
    masks = masks_beside_photos(paths, root)
    folders = {path: path.parts[depth:-1] for path in paths if path not in masks}
    layout, notes = find_layout(root, Counter(folders.values()))
    files, unlabelled = [], []
    for path, folder in folders.items():
        if folder in layout:
            name, split = layout[folder]
            files.append(LabelledFile(path, folder_label(name), split))
        else:
            unlabelled.append(path)
    masks |= masks_named_as_photos(files, root)

    if masks:
        notes.append(f"Left out, as masks ({len(masks):,}): {abridged(sorted(masks), 3)}")
    if unlabelled:
        notes.append(f"Left out, in no class folder ({len(unlabelled):,}): {abridged(unlabelled)}")
    return [file for file in files if file.path not in masks], notes


def check_no_class_is_passed_over(files: Sequence[LabelledFile], root: Path) -> None:
    """Refuse a folder beside the classes that has no image files, but videos, scans or the like."""
    labels = {file.path.parent: file.label for file in files if file.split == "train"}
    parents = set()
    for folder, label in labels.items():
        names = folder.relative_to(root).parts
        parents.add(root.joinpath(*names[: names.index(str(label)) if label in names else -1]))
    known = {name for folder in labels for name in folder.relative_to(root).parts}
    for folder in sorted(each for parent in parents for each in parent.iterdir()):
        name = folder.name
        if name in known or name.startswith(_NOT_CLASSES) or name.lower() in _PROJECT_FOLDERS:
            continue
        if plain_role(name) not in (None, "train") or is_mask_name(name):
            continue
        own = _first_files(folder)
        samples = [path for path in own if _may_be_a_sample(path)]
        if 2 * len(samples) > len(own) and not find_images(folder):
            raise UserError(
                f"{folder} looks like a class, but has no image files, only such as "
                f"{samples[0].name}.\nConvert them or give them an image's suffix, such as .jpg. "
                "If it is not a class, move the folder away."
            )


def _first_files(folder: Path) -> list[Path]:
    """Return some of the visible files in `folder`, or else in its first subfolder that has any."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(_NOT_CLASSES))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        if files := [path for path in paths if path.is_file()]:
            return files[:100]
    return []


def _may_be_a_sample(path: Path) -> bool:
    """Tell whether a file is a video, a PDF, or binary data that is no table and no model."""
    if (mimetypes.guess_type(path)[0] or "").startswith(("video/", "application/pdf")):
        return True
    if path.suffix.lower() in _PROJECT_SUFFIXES or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as stream:
        return b"\0" in stream.read(1024)


def folder_label(folder_name: str) -> str:
    """Escape the bytes of an old encoding in a folder's name, since a model cannot store them."""
    return os.fsencode(folder_name).decode(errors="backslashreplace")
