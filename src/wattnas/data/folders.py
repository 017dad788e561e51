"""A folder of class folders, with or without splits."""

import os
from collections import Counter
from pathlib import Path

from wattnas.data.files import LabelledFile
from wattnas.data.images import abridged
from wattnas.data.layout import find_layout
from wattnas.data.masks import masks_beside_photos, masks_named_as_photos
from wattnas.data.resize import find_images


def list_class_folders(root: Path) -> tuple[list[LabelledFile], list[str]]:
    """Return the labelled files under `root`, sorted by path, and notes for the report.

    Raise `LayoutError` if the folders do not tell the classes.
    """
    paths, depth = find_images(root), len(root.parts)
    masks = masks_beside_photos(paths, root)
    folders = {path: path.parts[depth:-1] for path in paths if path not in masks}
    layout = find_layout(root, Counter(folders.values()))
    files = [
        LabelledFile(path, _label(layout.classes[folder]), layout.splits[folder])
        for path, folder in folders.items()
        if folder in layout.classes
    ]
    masks |= masks_named_as_photos(files, root)

    notes = list(layout.notes)
    if masks:
        notes.append(f"Left out, as masks ({len(masks):,}): {abridged(sorted(masks), 3)}")
    if unlabelled := [path for path, folder in folders.items() if folder not in layout.classes]:
        notes.append(f"Left out, in no class folder ({len(unlabelled):,}): {abridged(unlabelled)}")
    return [file for file in files if file.path not in masks], notes


def _label(folder_name: str) -> str:
    """A name in an old encoding, as some archives leave it, could not be stored in a model."""
    return os.fsencode(folder_name).decode(errors="backslashreplace")
