"""What a run is, and how far it has got."""

import math
from dataclasses import dataclass, field
from typing import Any

from wattnas.data.augmentation import Augmentation
from wattnas.energy.power import PowerModel
from wattnas.energy.reading import ESTIMATE
from wattnas.runs.records import Cost, Limits

IN_MEMORY = "images in memory"
"""The `source` of data that has no name or path."""


def full_training_images(training_images: int) -> float:
    """The images that nearly train a network out: 13 epochs of 55,000, or 95 of 1,000."""
    return 3000 * math.sqrt(training_images)


@dataclass(frozen=True)
class SplitFacts:
    """The number of images in each split, and what a score on them is worth under the run's metric.

    An effective size is the number of independent images that would give as steady a score. It is
    smaller where classes are imbalanced, or images are copies or in groups. `chance` is the best
    validation score that guessing reaches. `contents` hashes each image with its label and split.
    """

    train: int
    valid: int
    test: int
    effective_valid: float
    effective_test: float
    chance: float
    contents: str


@dataclass(frozen=True)
class DataFacts:
    """What was searched. `resize` is a `ResizeRule` as JSON; a table has neither it nor classes.

    `splits` and `skipped_files` are None for a table, and for a run of format 1.
    """

    source: str
    fingerprint: str
    classes: tuple[str | int, ...] = ()
    resize: str | None = None
    splits: SplitFacts | None = None
    skipped_files: int | None = None

    @property
    def in_memory(self) -> bool:
        return self.source == IN_MEMORY

    @property
    def is_format_1(self) -> bool:
        """Whether these are images whose splits are not on record."""
        return self.resize is not None and self.splits is None


@dataclass(frozen=True)
class Header:
    """Fixed when a run starts. `grammar` is the text of the file.

    `inherited_doubt` says why the scores of the model that the run starts from may be too high.
    """

    settings: dict[str, Any]
    cost: Cost
    limits: Limits
    data: DataFacts
    grammar: str | None
    environment: dict[str, str]
    inherited_doubt: str | None = None


@dataclass(frozen=True)
class Trainee:
    """A finalist that is being trained out, piece by piece; `progress` runs from 0 to 1."""

    candidate: int
    pieces: int = 0
    progress: float = 0.0
    images: int = 0
    seconds: float = 0.0
    losses: tuple[float, ...] = ()
    failure: str | None = None


@dataclass(frozen=True)
class Round:
    """The work toward one goal: exploring, then finishing. A larger goal starts another round.

    `subject` is the one candidate of a `wattnas train`, or None in a search. The goal, `budget` in
    seconds or `evaluations`, includes the earlier rounds on that subject; what was spent does not.
    `ready_after` is how many of its seconds went by before exploring could start. `trainees` is
    None until the finalists are chosen.
    """

    number: int
    subject: int | None
    budget: float | None
    evaluations: int | None
    ready_after: float | None = None
    trainees: tuple[Trainee, ...] | None = None
    finished: bool = False
    seconds: float = 0.0
    training_seconds: float = 0.0
    joules: float = 0.0
    energy_source: str = ESTIMATE


@dataclass(frozen=True)
class Verdict:
    """A finished table search beside the whole table, in which its best has `best_rank`.

    `training_seconds` is what the queries stand for, and `speed_up` the time to train all `rows`
    over that plus the search's own. Both are `estimated` where rows with no time got the mean.
    """

    rows: int
    best_rank: int
    training_seconds: float | None = None
    speed_up: float | None = None
    estimated: bool = False


@dataclass(frozen=True)
class Ledger:
    """How candidates are trained and measured is settled before the first, so that all compare.

    `stage_seconds` is the length of a stage of training, where that is a time. `sensing` says that
    every candidate is measured with the sensor. `checksums` has the CRC-32 of each file by name.
    `doubt` says why all scores on the run's splits may be too high.
    """

    rounds: tuple[Round, ...] = ()
    augmentation: Augmentation | None = None
    first_stage_images: int | None = None
    power: PowerModel | None = None
    verdict: Verdict | None = None
    stage_seconds: float | None = None
    sensing: bool = False
    checksums: dict[str, int] = field(default_factory=dict)
    doubt: str | None = None
