"""What the name of a folder or a file says about the images in it."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from wattnas.data.readers.collection import SPLIT_NAMES

HELD_OUT = "held out"
"""The role of `eval` and `holdout`, which may stand for the validation or the test split."""
UNLABELLED = "unlabelled"

IMAGE_WORDS = frozenset({"image", "images", "img", "imgs", "photo", "photos", "pictures"})
DATA_WORDS = frozenset({"data", "dataset"})
_FILLERS = (
    IMAGE_WORDS | DATA_WORDS | {"set", "split", "files", "folder", "dir", "labeled", "labelled"}
)
_ROLES = {
    **SPLIT_NAMES,
    "trainval": "train",
    **dict.fromkeys(("eval", "evaluation", "holdout"), HELD_OUT),
    **dict.fromkeys(("unlabeled", "unlabelled", "inference"), UNLABELLED),
    **dict.fromkeys(("pred", "predict", "prediction", "predictions"), UNLABELLED),
}
_BATCH_WORDS = frozenset(
    {"fold", "split", "batch", "shard", "site", "session", "run", "day", "week", "camera", "cam"}
    | {"patient", "subject", "hospital", "video"}
)
_STORAGE_WORDS = IMAGE_WORDS | DATA_WORDS | {"part", "batch", "shard", "chunk", "fold"}
_HELD_OUT_ENDINGS = frozenset({"test", "testing", "val", "validation", "eval", "holdout"})
_CONDITION_WORDS = frozenset(
    {"day", "night", "indoor", "outdoor", "front", "back", "side", "top", "left", "right"}
    | {"original", "augmented"}
)
_JOINED = re.compile(f"\\b({'|'.join(_ROLES)})({'|'.join(_FILLERS)})\\b")
_DATE = re.compile(r"(19|20)\d\d([-_. ]?[01]\d([-_. ]?[0-3]\d)?)?")


class SplitName(NamedTuple):
    """A name with one split word in it: `seg_train_2017` has the role train and the rest seg."""

    role: str
    rest: tuple[str, ...]


@lru_cache(maxsize=2**14)
def words(name: str) -> tuple[str, ...]:
    """Split a name into lower-case words and numbers: `TrainSet2` is train, set and 2."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", name)).casefold()
    return tuple(_JOINED.sub(r"\1 \2", " ".join(re.findall(r"[^\W\d_]+|\d+", spaced))).split())


def split_name(name: str) -> SplitName | None:
    """Read `name` as the name of a split. Numbers and words such as `set` do not count."""
    telling = [word for word in words(name) if word not in _FILLERS and not word.isdigit()]
    roles = {_ROLES[word] for word in telling if word in _ROLES}
    if UNLABELLED in roles and telling[-1] in _ROLES:  # `seg_pred`, but not `prediction_market`
        return SplitName(UNLABELLED, ())
    if roles == {"train", "valid"}:  # The validation images are still to be cut from `train_val`.
        roles = {"train"}
    rest = (word for word in telling if word not in _ROLES)
    return SplitName(roles.pop(), tuple(rest)) if len(roles) == 1 else None


def plain_role(name: str) -> str | None:
    """Return the role of a name that says nothing else: `test_set` has one, `test_tube` none."""
    found = split_name(name)
    return found.role if found and not found.rest else None


def without_split_word(name: str) -> str:
    """Return the rest of a name as it is spelled: `Great Dane_train` gives `Great Dane`."""
    pieces = re.split(r"(?<=[a-z])(?=[A-Z])|(?<=[-_. ])|(?<=\D)(?=\d)|(?<=\d)(?=[^\W\d_])", name)
    start = end = next((i for i, piece in enumerate(pieces) if plain_role(piece)), 0)
    while end < len(pieces) and plain_role(" ".join(pieces[start : end + 1])):  # `train_set_2`
        end += 1
    return "".join(pieces[:start] + pieces[end:]).strip("-_. ")


def ends_as_held_out(name: str) -> bool:
    """Tell whether a name ends as that of held-out images does: `pets_test`, not `test_tube`."""
    telling = [word for word in words(name) if word not in _FILLERS and not word.isdigit()]
    return bool(_HELD_OUT_ENDINGS.intersection(telling[-1:]))


def is_unlabelled(name: str) -> bool:
    """Tell whether a class is only the place where a labelling tool put the remaining images."""
    return words(name) in (("unlabeled",), ("unlabelled",))


def role_in_path(names: Iterable[str]) -> str | None:
    """Return the role of the last of these nested names that has a split word."""
    return next((found.role for name in reversed([*names]) if (found := split_name(name))), None)


def split_of(role: str, roles: Collection[str | None]) -> str:
    """Return the split for `role`. `eval` is the test split, unless `roles` already has one."""
    return role if role != HELD_OUT else "valid" if "test" in roles else "test"


def says_nothing(name: str) -> bool:
    """Tell whether a name such as `images` or `unknown` could stand over any images."""
    telling = {word for word in words(name) if not word.isdigit()}
    return bool(telling) and telling <= _FILLERS | _ROLES.keys() | {"unknown", "all"}


def has_opposite(name: str, others: Iterable[str]) -> bool:
    """Tell whether `name` is one of a pair of classes, as `valid` is beside `invalid`."""
    opposites = {no + "".join(words(name)) for no in ("in", "no", "non", "not", "without")}
    return any("".join(words(other)) in opposites for other in others)


def are_batches(names: Collection[str]) -> bool:
    """Tell whether all names are dates, or all start with the same word such as fold or site."""
    starts = {"".join(words(name)[:1]) for name in names}
    return all(map(_DATE.fullmatch, names)) or (len(starts) == 1 and starts <= _BATCH_WORDS)


def are_storage(names: Collection[str]) -> bool:
    """Tell whether all names are those of numbered parts of one set, such as `images_001`."""
    return all(
        _STORAGE_WORDS.intersection(words(name)) and words(name)[-1].isdigit() for name in names
    )


def are_conditions(names: Collection[str]) -> bool:
    """Tell whether the names say how or when photos were taken, and not what they show."""
    return are_batches(names) or all(_CONDITION_WORDS.intersection(words(n)) for n in names)
