"""The classes of a data set: how each is spelled, and that each has training images."""

import unicodedata
from collections import Counter, defaultdict
from dataclasses import replace
from difflib import get_close_matches

from wattnas.data.images import LONG_NAMES, Label, abridged
from wattnas.data.limits import check_classes
from wattnas.data.readers.collection import Collection, plain_spelling
from wattnas.errors import UserError
from wattnas.tabular import excerpt

_LIKELY_MISSPELLING = 0.8  # of difflib's similarity


def with_one_spelling(collection: Collection) -> Collection:
    """Make one class of names that differ only in letter case, spacing or Unicode composition.

    The class gets the commonest spelling. Names of one character keep their case apart, as sets of
    letters need.
    """
    counts = Counter(label for part in collection.parts.values() for label in part.labels)
    spellings = defaultdict(list)
    for label, _ in counts.most_common():
        if isinstance(label, str):
            look = plain_spelling(label)
            spellings[look.casefold() if len(look) > 1 else look].append(label)
    chosen: dict[Label, str] = {
        label: unicodedata.normalize("NFC", alike[0])
        for alike in spellings.values()
        if len(alike) > 1
        for label in alike
    }
    if not chosen:
        return collection
    parts = {
        name: replace(part, labels=[chosen.get(label, label) for label in part.labels])
        for name, part in collection.parts.items()
    }
    note = (
        f"Spelled in several ways, and taken as one class: {abridged(sorted({*chosen.values()}))}"
    )
    return replace(collection, parts=parts, notes=(*collection.notes, note))


def labels_of(collection: Collection) -> list[Label]:
    """Return the distinct labels, sorted. Raise `UserError` unless all have training images."""
    if "train" not in collection.parts:
        raise UserError("There are no readable training images. Add some to the train split.")
    known = set(collection.parts["train"].labels)
    if len({type(label) for label in known}) > 1:
        raise UserError("The labels mix integers and text. Use one or the other.")
    check_classes(len(known))
    for name, part in collection.parts.items():
        if unknown := sorted(set(part.labels) - known, key=str):
            # A class that this split already has is not what the unknown name was meant to be.
            absent = sorted(map(str, known - set(part.labels)))
            meant = get_close_matches(str(unknown[0]), absent, n=1, cutoff=_LIKELY_MISSPELLING)
            advice = f"Add training images, or remove those from the {LONG_NAMES[name]} split."
            raise UserError(
                f"The {LONG_NAMES[name]} split has classes with no training images: "
                f"{abridged(excerpt(str(each)) for each in unknown)}. "
                + (f"Did you mean {meant[0]}?" if meant else advice)
            )
    if len(known) < 2:
        label = excerpt(str(known.pop()))
        raise UserError(f"Every training image has the label {label}. Add a second class.")
    return sorted(known)
