"""Labelled images in three splits, ready for training."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from wattnas.data.cache import write_atomically
from wattnas.data.pixels.resize import Pixels, ResizeRule

if TYPE_CHECKING:
    from wattnas.data.splitting.findings import Findings

Label = str | int
Indices = NDArray[np.int64]

SPLITS = ("train", "valid", "test")
TRAIN = SPLITS.index("train")
LONG_NAMES = {"train": "training", "valid": "validation", "test": "test"}
_IMBALANCED_FROM = 1.5
_LISTED = 20
_LISTED_BY_NAME = 100
_DESCRIPTION = "data.json"
_DESCRIBED = ("classes", "resize", "fingerprint", "skipped", "notes")


@dataclass(frozen=True, eq=False)
class Split:
    """`images` is uint8 [N, H, W, C]; `labels` is int64 [N] and indexes `ImageData.classes`."""

    images: Pixels
    labels: Indices

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True, eq=False)
class ImageData:
    """A data set. No split is empty, and `train` holds every class, not necessarily shuffled.

    `fingerprint` hashes the pixels, the labels and any given splits and groups. It depends neither
    on where the files are nor on the seed and fractions with which missing splits were cut.
    `skipped` maps each file that was left out to the reason. `findings` has the copies and the
    record of the splits; it is not saved.
    """

    train: Split
    valid: Split
    test: Split
    classes: tuple[Label, ...]
    resize: ResizeRule
    fingerprint: str
    skipped: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    findings: "Findings | None" = None

    def report(self, *, files: bool = False) -> str:
        """Describe what was loaded and what was not. With `files`, name the copies too."""
        counts = np.bincount(self.train.labels)
        rare, common = counts.argmin(), counts.argmax()
        lines = [
            f"Images: {len(self.train):,} train, {len(self.valid):,} validation, "
            f"{len(self.test):,} test",
            f"Classes ({len(self.classes):,}): {abridged(self.classes, 10)}",
            f"Size: {self.resize.describe()}",
        ]
        if counts[common] >= _IMBALANCED_FROM * counts[rare]:
            lines.append(
                f"Imbalance: {counts[common]:,} training images of {self.classes[common]}, "
                f"{counts[rare]:,} of {self.classes[rare]}"
            )
        for name, split in (("validation", self.valid), ("test", self.test)):
            absent = np.setdiff1d(np.arange(len(self.classes)), split.labels)
            if len(absent):
                lines.append(f"No {name} images of: {abridged(self.classes[i] for i in absent)}")
        skipped = [f"{name}: {why}" for name, why in self.skipped.items()]
        lines += _listing("Skipped files", skipped, _LISTED_BY_NAME if files else _LISTED)
        lines += self.notes
        if files and self.findings:
            found = self.findings.files()
            conflicts = [
                [f"{each['image']} ({each['label']})" for each in copies]
                for copies in found["conflicting_labels"]
            ]
            for title, sets in (
                ("Labelled in two ways", conflicts),
                ("Sets of duplicates", found["duplicates"]),
                ("Sets of near-copies", found["near_copies"]),
            ):
                lines += _listing(title, [abridged(each, 10) for each in sets], _LISTED_BY_NAME)
        return "\n".join(lines)

    def summary(self) -> dict[str, Any]:
        """Return all that `wattnas data --json` prints."""
        counts = {
            name: np.bincount(getattr(self, name).labels, minlength=len(self.classes)).tolist()
            for name in SPLITS
        }
        return {
            "images": {name: sum(each) for name, each in counts.items()},
            "classes": self.classes,
            "images_per_class": counts,
            "resize": json.loads(self.resize.to_json()),
            "skipped": self.skipped,
            **(self.findings.files() if self.findings else {}),
            "twins_in_training": self.findings.twins_in_training if self.findings else {},
            "notes": self.notes,
            "fingerprint": self.fingerprint,
        }

    def save(self, folder: Path) -> None:
        """Write everything that `open` needs, without disturbing those who have it open."""
        for name in SPLITS:
            for kind, array in vars(getattr(self, name)).items():
                with write_atomically(folder / f"{name}_{kind}.npy") as stream:
                    np.save(stream, array, allow_pickle=False)
        description = {name: getattr(self, name) for name in _DESCRIBED}
        with write_atomically(folder / _DESCRIPTION) as stream:
            stream.write(json.dumps(description, default=asdict).encode())

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Map a saved folder into memory. Processes share its pages, and writes stay private."""

        def split(name: str) -> Split:
            return Split(
                np.load(folder / f"{name}_images.npy", mmap_mode="c"),
                np.load(folder / f"{name}_labels.npy", mmap_mode="c"),
            )

        description = json.loads((folder / _DESCRIPTION).read_bytes())
        return cls(
            split("train"),
            split("valid"),
            split("test"),
            classes=tuple(description["classes"]),
            resize=ResizeRule(**description["resize"]),
            fingerprint=description["fingerprint"],
            skipped=description["skipped"],
            notes=tuple(description["notes"]),
        )


def _listing(title: str, items: list[str], limit: int) -> list[str]:
    more = [f"and {len(items) - limit:,} more, which `wattnas data --json` lists"]
    shown = [f"  {item}" for item in items[:limit] + more * (len(items) > limit)]
    return [f"{title} ({len(items):,}):", *shown] if items else []


def abridged(items: Iterable[object], limit: int = 5) -> str:
    """List the first few items, and say how many more there are."""
    names = [f'"{name}"' if ", " in name else name for name in map(str, items)]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
