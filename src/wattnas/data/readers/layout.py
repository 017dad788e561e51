"""Which level of a tree of folders names the splits, and which names the classes.

The rules look at names and counts only. docs/data.md states them for users.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import chain
from pathlib import Path

from wattnas.data.images import abridged
from wattnas.data.readers.folder_names import (
    DATA_WORDS,
    HELD_OUT,
    UNLABELLED,
    are_batches,
    are_conditions,
    ends_as_held_out,
    has_opposite,
    is_unlabelled,
    plain_role,
    says_nothing,
    split_name,
    split_of,
    without_split_word,
    words,
)
from wattnas.data.readers.masks import is_mask_name
from wattnas.errors import UserError

Folder = tuple[str, ...]
"""The names that lead from the data's root to a folder."""
_Tree = dict[Folder, Folder]
"""For each folder with images, those of its names that no rule has explained yet."""


class LayoutError(UserError):
    """The folders do not tell the classes, or can be read in two ways."""


class NoClassFoldersError(LayoutError):
    """No level of folders could name the classes."""


def find_layout(
    root: Path, counts: Mapping[Folder, int]
) -> tuple[dict[Folder, tuple[str, str]], list[str]]:
    """Return the class and the split of each folder that has a class, and the report's notes.

    `counts` has the number of images in each folder under `root`.
    """
    whole = _with_splits_apart(counts)
    tree = _unwrapped(whole)
    wrappers = next((whole[f][: len(whole[f]) - len(rest)] for f, rest in tree.items()), ())
    place = root.joinpath(*wrappers)
    # The folders inside train/ are the classes. That is how a user settles any doubt.
    settled = "train" in map(plain_role, wrappers)

    roles = _splits_inside_classes(tree, place)
    if roles is None and (roles := _splits_above_classes(tree, counts, place, settled)):
        settled = True
    roles = roles or _splits_beside_classes(tree)

    train, notes = _class_level(roles.pop("train", {}), place, settled)
    classes = {f: rest[0] for f, rest in train.items() if rest and not is_unlabelled(rest[0])}
    names = set(classes.values())
    if len(names) == 1 and not says_nothing(only := min(names)):
        raise LayoutError(f"{place} has only one class folder, {only}. Add a second class.")
    if len(names) < 2:
        raise NoClassFoldersError(
            f"{place} has no class folders to train on. Put each class in a folder of its own "
            "(cat/1.jpg or train/cat/1.jpg), or add a CSV with the columns path and label."
        )
    layout = {folder: (name, "train") for folder, name in classes.items()}
    known = {words(name) for name in names}
    labelled = {role: found for role, part in roles.items() if (found := _classes_in(part, known))}
    for role, found in labelled.items():
        layout |= {folder: (name, split_of(role, labelled)) for folder, name in found.items()}
    return layout, notes


def _with_splits_apart(folders: Collection[Folder]) -> _Tree:
    """Read `cat_train` as `cat/train`, where names at one depth join splits to several classes."""
    roles: dict[int, dict[Folder, set[str]]] = defaultdict(lambda: defaultdict(set))
    for folder in folders:
        for level, name in enumerate(folder):
            if (split := split_name(name)) and split.rest:
                roles[level][split.rest].add(split.role)
    joined = set()
    for level, found in roles.items():
        trained = [rest for rest in found if "train" in found[rest]]
        if len(trained) > 1 and any(len(found[rest]) > 1 for rest in trained):
            joined |= {(level, rest) for rest in trained}

    tree: _Tree = dict.fromkeys(folders, ())
    for folder in folders:
        for level, name in enumerate(folder):
            if not (split := split_name(name)) or (level, split.rest) not in joined:
                tree[folder] += (name,)
                continue
            tree[folder] += (without_split_word(name),)
            if split.role not in map(plain_role, folder[:level]):
                tree[folder] += ("eval" if split.role == HELD_OUT else split.role,)
    return tree


def _children(tree: _Tree) -> dict[str, _Tree]:
    children: dict[str, _Tree] = defaultdict(dict)
    for folder, rest in tree.items():
        if rest:
            children[rest[0]][folder] = rest[1:]
    return dict(children)


def _unwrapped(tree: _Tree) -> _Tree:
    """Step into each folder that is the only one at its level and has folders in it."""
    while len(children := [*_children(tree).values()]) == 1 and any(children[0].values()):
        tree = children[0]
    return tree


def _subfolders(tree: _Tree) -> set[str]:
    return {name for name in _children(_unwrapped(tree)) if not is_mask_name(name)}


def _split_folders(names: Collection[str]) -> dict[str, str]:
    """Return the role of each name that differs from a name for train only in its split word."""
    found = {name: split for name in names if (split := split_name(name))}
    for rest in sorted({split.rest for split in found.values() if split.role == "train"}):
        roles = {name: split.role for name, split in found.items() if split.rest in (rest, ())}
        if len({split.role for split in found.values() if split.rest == rest}) > 1:
            return roles
    return {}


def _splits_inside_classes(tree: _Tree, place: Path) -> dict[str, _Tree] | None:
    """Read `cat/train` and `cat/test`. Return None if the classes hold no splits."""
    children = _children(tree)
    if _split_folders(children):
        return None
    inside = {name: _subfolders(child) for name, child in children.items()}
    holders = [name for name in children if _split_folders(inside[name])]
    tested = [name for name in children if {"valid", "test"} & {*map(plain_role, inside[name])}]
    if not holders and (len(tested) < 2 or 2 * len(tested) <= len(children)):
        return None
    if all(words(name)[:1] in (("fold",), ("split",)) for name in children):
        raise LayoutError(
            f"{place} holds folds that each have their own splits. "
            f"Give one of them, such as {place / next(iter(children))}."
        )
    if len(holders) == 1 and any(
        len(_subfolders(part)) > 1 for part in _children(_unwrapped(children[holders[0]])).values()
    ):
        raise _not_a_class(place, holders[0])

    roles: dict[str, _Tree] = defaultdict(dict)
    for name, child in children.items():
        named, unwrapped = _split_folders(inside[name]), _unwrapped(child)
        for folder, rest in child.items():
            first, *below = unwrapped.get(folder) or ("",)
            role = named.get(first) or plain_role(first)
            if role != UNLABELLED:
                roles[role or "train"][folder] = (name, *(below if role else rest))
    return roles


def _splits_above_classes(
    tree: _Tree, counts: Mapping[Folder, int], place: Path, settled: bool
) -> dict[str, _Tree]:
    """Read `train/cat` and `test/cat`. Return nothing if the top folders are not splits."""
    children = _children(tree)
    named = _split_folders(children)
    confirmed = any(role != "train" and _subfolders(children[name]) for name, role in named.items())
    if settled and not confirmed and len(named) < len(children):
        return {}
    if not settled and not confirmed:
        named = named or {name: "train" for name in children if plain_role(name) == "train"}
        if not _train_is_a_split(named, children, counts, place):
            return {}
    roles: dict[str, _Tree] = defaultdict(dict)
    for name, role in named.items():
        if role != UNLABELLED:
            roles[role] |= children[name]
    if settled and not any(roles.get("train", {}).values()):
        return {}
    return roles


def _train_is_a_split(
    named: dict[str, str], children: dict[str, _Tree], counts: Mapping[Folder, int], place: Path
) -> bool:
    """Tell the training split from a class of trains, when no other split has class folders."""
    trains = [name for name, role in named.items() if role == "train"]
    inside = {subfolder for name in trains for subfolder in _subfolders(children[name])}
    others = {name: child for name, child in children.items() if name not in named}
    if len(inside) < 2 or (len(others) > 1 and are_conditions(inside)):
        return False
    train_images = sum(counts[folder] for name in trains for folder in children[name])
    other_images = sum(counts[folder] for child in others.values() for folder in child)
    alike = any(inside & _subfolders(child) for child in others.values())
    if alike or other_images > train_images / len(inside):
        raise LayoutError(
            f"{place / trains[0]} could be the training split, or a class like "
            f"{abridged(others, 3)}.\nIf it is the split, name the other folders val and test or "
            f"move them away. If it is a class, {_settle(place)}"
        )
    return True


def _splits_beside_classes(tree: _Tree) -> dict[str, _Tree]:
    """Read `cat` and `test/cat`. Everything that is not in such a split is for training."""
    children = _children(tree)
    known = set(map(words, children))
    roles: dict[str, _Tree] = defaultdict(dict)
    for name, child in children.items():
        role = plain_role(name)
        if role and role not in ("train", UNLABELLED) and known & {*map(words, _subfolders(child))}:
            roles[role] |= child
        else:
            roles["train"] |= {folder: tree[folder] for folder in child}
    return roles


def _class_level(tree: _Tree, place: Path, settled: bool) -> tuple[_Tree, list[str]]:
    """Step over wrappers and batches, so that each folder's first name is its class."""
    tree = _unwrapped(tree)
    children = _children(tree)
    inside = {name: _subfolders(child) for name, child in children.items()}
    holders = Counter(chain.from_iterable(inside.values()))
    shared = sorted(name for name, count in holders.items() if count > 1)
    # In a grid, most subfolders repeat from folder to folder, so either level could be the classes.
    is_grid = len(shared) > 1 and 2 * sum(holders[name] for name in shared) > holders.total()

    if shared and are_batches(children) and not are_conditions(shared):
        pooled = {folder: rest for child in children.values() for folder, rest in child.items()}
        tree, notes = _class_level(pooled, place, settled)
        return tree, [f"Pooled, as they hold the same classes: {abridged(children)}", *notes]
    if settled:
        note = f"The classes are {abridged(children, 3)}, not the folders in them"
        return tree, [f"{note} ({abridged(shared, 3)})"] if is_grid else []

    roles = {found.role if (found := split_name(name)) else None for name in children}
    split_folders = _split_folders(children) or [name for name in children if plain_role(name)]
    if len(split_folders) == len(children):
        return {}, []
    if None not in roles and len(roles) > 1 and shared:
        raise LayoutError(
            f"{place}: {abridged(children, 3)} could be splits or classes.\nIf they are splits, "
            f"name them train, val and test. If they are classes, {_settle(place)}"
        )
    for name in children:
        holds_classes = len(inside[name] & children.keys() - {name}) > 1
        stands_out = ends_as_held_out(name) and not all(map(ends_as_held_out, children))
        held_out = plain_role(name) not in (None, "train") or (stands_out and not holds_classes)
        if held_out and not has_opposite(name, children):
            raise LayoutError(
                f"{place / name} could be a class, or images without labels.\nIf they have no "
                f"labels, move that folder away. If it is a class, {_settle(place)}"
            )
        if holds_classes or (len(inside[name]) > 1 and name.lower() in DATA_WORDS | {"images"}):
            raise _not_a_class(place, name)
    if is_grid and (are_batches(children) or not are_conditions(shared)):
        raise LayoutError(
            f"{place}: the classes could be {abridged(children, 3)}, or the folders in them "
            f"({abridged(shared, 3)}).\nFor the inner ones, rename the outer ones batch_1, batch_2 "
            f"and so on. For the outer ones, {_settle(place)}"
        )
    return tree, []


def _classes_in(tree: _Tree, known: set[tuple[str, ...]]) -> dict[Folder, str]:
    """Label held-out folders by their first name that is a class, else by the first telling one."""
    classes = {}
    for folder, rest in tree.items():
        names = [name for name in rest if words(name) in known] or [
            name for name in rest if not says_nothing(name) and folder.count(name) == 1
        ]
        if names:
            classes[folder] = names[0]
    return classes


def _not_a_class(place: Path, name: str) -> LayoutError:
    return LayoutError(
        f"{place / name} could be a class, or a data set of its own.\nIf it is a data set, give "
        f"that folder or move it away. If it is a class, {_settle(place)}"
    )


def _settle(place: Path) -> str:
    return f"move all class folders into a new folder named train, in {place}."
