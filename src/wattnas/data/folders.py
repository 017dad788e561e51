"""A folder of class folders, optionally under train/, val/ and test/."""

import os
from pathlib import Path

from wattnas.data.collection import SPLIT_NAMES, Collection, Size
from wattnas.data.files import LabelledFile, read_files
from wattnas.data.images import abridged
from wattnas.data.resize import find_images
from wattnas.errors import UserError


def read_class_folders(root: Path, size: Size | None) -> Collection:
    depth = len(root.parts)
    found = {path: path.parts[depth:] for path in find_images(root)}
    # A folder of pictures of trains is a class; it is a split only with class folders inside.
    has_splits = any(
        len(names) > 2 and SPLIT_NAMES.get(names[0].lower()) == "train" for names in found.values()
    )

    files, unlabelled = [], []
    for path, names in found.items():
        if not has_splits and len(names) > 1:
            files.append(LabelledFile(path, _label(names[0])))
        elif has_splits and len(names) > 2 and names[0].lower() in SPLIT_NAMES:
            files.append(LabelledFile(path, _label(names[1]), SPLIT_NAMES[names[0].lower()]))
        else:
            unlabelled.append(path)

    labels = {str(file.label) for file in files}
    splits_as_classes = sum(label.lower() in SPLIT_NAMES for label in labels) > 1
    if not labels or splits_as_classes:
        raise UserError(
            f"{root} has no class folders to train on. Put each class in a folder of its own "
            "(cat/1.jpg or train/cat/1.jpg), or give a CSV with the columns path and label."
        )
    if len(labels) == 1 and not has_splits and any(len(names) > 2 for names in found.values()):
        raise UserError(f"{root} has only one class folder. Did you mean {root / labels.pop()}?")
    notes = [f"Left out, in no class folder ({len(unlabelled):,}): {abridged(unlabelled)}"]
    return read_files(files, root, size, notes if unlabelled else ())


def _label(folder_name: str) -> str:
    """A name in an old encoding, as some archives leave it, could not be stored in a model."""
    return os.fsencode(folder_name).decode(errors="backslashreplace")
