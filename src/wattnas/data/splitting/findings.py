"""What splitting found out about a data set: its copies, and where they went."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattnas.data.images import LONG_NAMES, SPLITS, TRAIN, Indices
from wattnas.data.splitting.descriptors import rows_by_value
from wattnas.data.splitting.inventory import Inventory
from wattnas.data.splitting.split_record import ENTRY, LEFT_OUT, UNKNOWN, SplitRecord
from wattnas.data.splitting.splits import units_of

_HARMLESS_SHARE = 0.02  # of held-out images with a twin in training
_ALTERED_SHARE = 0.08  # of all images. Unrelated photos match loosely less often than that.


@dataclass(frozen=True, eq=False)
class Findings:
    """`splits` has the outcome for each of `rows`, and `names` its file, if it has one."""

    rows: Inventory
    splits: Indices
    names: Sequence[str]
    earlier: SplitRecord | None

    @cached_property
    def record(self) -> SplitRecord:
        rows = self.rows
        entries = np.rec.fromarrays([rows.digests, self.splits, rows.twins, rows.sketches], ENTRY)
        record = SplitRecord(entries)
        return record.with_the_rest_of(self.earlier) if self.earlier else record

    def labels_and_units(self, split: str) -> tuple[Indices, Indices]:
        """Return a split's labels and units. A unit's images are copies, or in one group."""
        own = self.splits == SPLITS.index(split)
        return self.rows.labels[own], units_of(self.rows)[own]

    @property
    def doubt(self) -> str | None:
        """Why all scores may be too high. Only splits that were given or are kept can leak."""
        held_out = (self.splits != TRAIN) & (self.splits != LEFT_OUT)
        leaked = int((held_out & self._twins_of(self.splits == TRAIN)).sum())
        if leaked <= _HARMLESS_SHARE * held_out.sum():
            return None
        return (
            f"{leaked:,} of {held_out.sum():,} validation and test images have a near-copy in "
            "training. A new search of these images, given without splits, keeps them apart."
        )

    @property
    def has_altered_images(self) -> bool:
        """Whether many of the earlier run's images seem to have been cropped or tilted since.

        Some of them will then have been taken for new, and may have changed their split.
        """
        rows, earlier = self.rows, self.earlier
        loose = earlier.splits_by_look(rows.digests, rows.sketches)[1] if earlier else 0
        return loose > _ALTERED_SHARE * len(rows.digests)

    def notes(self) -> Iterator[str]:
        """Yield the report's lines with the counts."""
        rows = self.rows
        pictures, twins = len(np.unique(rows.pictures)), len(np.unique(rows.twins))
        kept = "" if self.doubt else ", never on both sides of a split"
        if duplicates := len(rows.pictures) - pictures:
            yield f"Duplicates: {duplicates:,}{kept}"
        if pictures > twins:
            yield f"Near-copies: {pictures - twins:,}{kept}"
        if self.doubt:
            yield f"Scores may be too high. {self.doubt}"
        if conflicts := self._sets(rows.twins, rows.labels):
            yield f"Images with conflicting labels: {len(conflicts):,}"
        for name, count in self.twins_in_training.items():
            yield f"{LONG_NAMES[name].capitalize()} images with a twin in training: {count:,}"
        for index, name in enumerate(SPLITS):
            if count := int(((self.splits == LEFT_OUT) & (rows.given == index)).sum()):
                yield f"Left out of {name}, as copies of images in another split: {count:,}"
        if self.earlier:
            yield from self._notes_on_changes(self.earlier)

    def _notes_on_changes(self, earlier: SplitRecord) -> Iterator[str]:
        given, splits = self.rows.given, self.splits
        unknown = earlier.splits_by_content(self.rows.digests) == UNKNOWN
        unlike = earlier.splits_by_look(self.rows.digests, self.rows.sketches)[0] == UNKNOWN
        if new := int((unknown & unlike).sum()):
            yield f"New since the earlier run: {new:,}; the others keep their splits"
        was_given = (given != TRAIN) | np.isin(splits, given)
        if moved := int((was_given & (splits != given) & (splits != LEFT_OUT)).sum()):
            yield f"Given in another split, but kept where the earlier run had them: {moved:,}"

    @property
    def twins_in_training(self) -> dict[str, int]:
        """How many images of each given split have a twin among those given for training."""
        shared = self.rows.given[self._twins_of(self.rows.given == TRAIN)]
        counts = np.bincount(shared, minlength=len(SPLITS)).tolist()
        return {name: count for name, count in zip(SPLITS[1:], counts[1:], strict=True) if count}

    def files(self) -> dict[str, list[Any]]:
        """Return the names of the images that the report counts."""
        rows = self.rows
        return {
            "duplicates": [self._named(each) for each in self._sets(rows.pictures)],
            "near_copies": [self._named(each) for each in self._sets(rows.twins, rows.pictures)],
            "conflicting_labels": [
                [
                    {"image": self._name(row), "label": rows.classes[rows.labels[row]]}
                    for row in each
                ]
                for each in self._sets(rows.twins, rows.labels)
            ],
            "left_out": self._named(np.flatnonzero(self.splits == LEFT_OUT)),
        }

    def _twins_of(self, chosen: NDArray[np.bool]) -> NDArray[np.bool]:
        return np.isin(self.rows.twins, self.rows.twins[chosen])

    def _sets(self, same: Indices, differing: Indices | None = None) -> list[Indices]:
        """Return the sets of rows that are equal in `same`, though not all in `differing`."""
        differing = np.arange(len(same)) if differing is None else differing
        _, firsts, sets = np.unique(same, return_index=True, return_inverse=True)
        leaders = firsts[sets]
        rows = np.flatnonzero(np.isin(leaders, leaders[differing != differing[leaders]]))
        return [rows[places] for places in rows_by_value(leaders[rows]).values()]

    def _named(self, rows: Indices) -> list[str]:
        return [*map(self._name, rows)]

    def _name(self, row: int) -> str:
        if self.names:
            return self.names[row]
        given = self.rows.given
        part = f"{SPLITS[given[row]]} " * bool(given[0] != given[-1])
        return f"{part}image {row - np.searchsorted(given, given[row])}"
