"""Finding the image files that the rows of a label table name."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from wattnas.data.pixels.image_files import find_images
from wattnas.data.readers.folder_names import role_in_path
from wattnas.data.readers.masks import is_mask_name
from wattnas.errors import UserError
from wattnas.tabular import excerpt


def locate_images(ids: Mapping[int, str], table: Path, root: Path) -> dict[int, Path]:
    """Return the file for the path or id on each line of `table`, which lies under `root`.

    If no cell is a path relative to the table, the cells are ids: the ends of paths, with or
    without a suffix. They are looked up in the table's folder, or else under `root`. An id may
    have lost its leading zeros, and an absolute path may be that of another machine.
    """
    ids = {line: cell.replace("\\", "/") for line, cell in ids.items()}
    paths = {line: table.parent / cell for line, cell in ids.items()}
    if any(map(os.path.isfile, paths.values())):
        return paths

    by_name, roles, cells = defaultdict(list), {}, set(ids.values())
    for path in find_images(table.parent) or find_images(root):
        folders = path.parts[len(root.parts) : -1]
        if not any(map(is_mask_name, folders)):
            roles[path] = role_in_path(folders)
            by_name[path.name].append(path)
            by_name[path.stem].append(path)
            if re.fullmatch("0[0-9]+", path.stem) and path.stem not in cells:
                by_name[path.stem.lstrip("0") or "0"].append(path)

    # All absolute paths keep the same number of folders, so that a missing cat/1.jpg is not
    # taken for dog/1.jpg.
    absolute = {line: Path(cell) for line, cell in ids.items() if PureWindowsPath(cell).root}
    for kept in range(max((len(path.parts) for path in absolute.values()), default=1), 0, -1):
        ends = {line: Path(cell) for line, cell in ids.items()}
        ends |= {line: Path(*path.parts[-kept:]) for line, path in absolute.items()}
        matches = {
            line: [path for path in by_name[end.name] if _lies_in(path, end.parent)]
            for line, end in ends.items()
        }
        if any(matches[line] for line in absolute):
            break
    for line, path in absolute.items():
        if role := role_in_path(path.parent.parts):
            matches[line] = [found for found in matches[line] if roles[found] in (role, None)]

    # Kaggle often numbers train_images/ and test_images/ alike. The table's name tells which.
    own = role_in_path(table.relative_to(root).parts) or "train"
    if any(len(found) > 1 and own in map(roles.get, found) for found in matches.values()):
        matches = {line: [p for p in found if roles[p] == own] for line, found in matches.items()}
    for line, found in matches.items():
        if len(found) > 1:
            raise UserError(
                f"{table}:{line}: {excerpt(ids[line])} could be {found[0]} or {found[1]}. "
                "Give whole paths in the table, or move one of the folders away."
            )
    return paths | {line: found[0] for line, found in matches.items() if found}


def _lies_in(path: Path, folder: Path) -> bool:
    return path.parts[-1 - len(folder.parts) : -1] == folder.parts
