"""The records of a run as a whole: its fixed facts and its progress."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from wattnas.data.augmentation import Augmentation
from wattnas.deploy.target import DeployTarget
from wattnas.energy.power import PowerModel
from wattnas.energy.reading import ESTIMATE
from wattnas.fitted import FULL_FINE_TUNING_SCALE, FULL_TRAINING_SCALE
from wattnas.runs.records import Cost, Limits

IN_MEMORY = "images in memory"
"""The `source` of data that has no name or path."""


def full_training_images(training_images: int, *, fine_tunes: bool = False) -> float:
    """Return the images that train a network almost fully: 13 epochs of 55,000, or 95 of 1,000.

    Fine-tuning takes a sixth of that.
    """
    scale = FULL_FINE_TUNING_SCALE if fine_tunes else FULL_TRAINING_SCALE
    return scale * math.sqrt(training_images)


@dataclass(frozen=True)
class SplitFacts:
    """The number of images in each split, and how reliable a score on them is.

    An effective size is the number of independent images whose score would vary as little. It is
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
    """The data of a run. `resize` is a `ResizeRule` as JSON. A table has no `resize` or `classes`.

    `splits` and `skipped_files` are None for a table, and for a run of format 1.
    """

    source: str
    fingerprint: str
    classes: tuple[str | int, ...] = ()
    resize: str | None = None
    splits: SplitFacts | None = None
    skipped_files: int | None = None

    @property
    def is_format_1(self) -> bool:
        """Whether the run is of format 1, which did not record the splits of its images."""
        return self.resize is not None and self.splits is None


@dataclass(frozen=True)
class Header:
    """The facts that are fixed when a run starts. `grammar` is the text of the grammar file.

    `inherited_doubt` says why the scores of the start model may be too high. `backbones` are the
    pretrained networks that the search may use.
    """

    settings: dict[str, Any]
    cost: Cost
    limits: Limits
    data: DataFacts
    grammar: str | None
    environment: dict[str, str]
    inherited_doubt: str | None = None
    backbones: tuple[str, ...] = ()


@dataclass(frozen=True)
class Trainee:
    """A finalist during its final training, which is done in pieces. `progress` is from 0 to 1."""

    candidate: int
    pieces: int = 0
    progress: float = 0.0
    images: int = 0
    seconds: float = 0.0
    losses: tuple[float, ...] = ()
    failure: str | None = None


@dataclass(frozen=True)
class Round:
    """A round explores, then trains finalists, until a goal is met. A larger goal starts another.

    `candidate` is the id of the network of a `wattnas train`, or None in a search. The goal is
    `budget` in seconds or `evaluations`, and includes earlier rounds on that candidate. The time
    and energy spent are those of this round alone. `ready_after` is the seconds before exploring
    could start. `trainees` is None until the finalists are chosen.
    """

    __pydantic_config__ = ConfigDict(serialize_by_alias=True)

    number: int
    candidate: Annotated[int | None, Field(alias="subject")]  # its stored name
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
    """The result of a table search. Its best row has the rank `best_rank` in the whole table.

    `training_seconds` sums the queried rows. `speed_up` divides the time to train all `rows` by
    that sum plus the search's own time. Both are `estimated` if rows without a time got the mean.
    """

    rows: int
    best_rank: int
    training_seconds: float | None = None
    speed_up: float | None = None
    estimated: bool = False


@dataclass(frozen=True)
class Probe:
    """The `accuracies` of closed-form heads on a backbone's first ends, at one input size."""

    backbone: str
    size: tuple[int, int]
    accuracies: tuple[float, ...]


@dataclass(frozen=True)
class Ledger:
    """A run's progress, and how it trains and measures, which is fixed so that candidates compare.

    `stage_seconds` is the length of a stage, if stages are timed. `sensing` says that every
    candidate is measured with the sensor. `checksums` has the CRC-32 of each file by name. `doubt`
    says why all scores on the run's splits may be too high. Closed-form heads, those of the
    `probes` too, are fitted to `head_images`.
    """

    rounds: tuple[Round, ...] = ()
    augmentation: Augmentation | None = None
    first_stage_images: int | None = None
    power: PowerModel | None = None
    verdict: Verdict | None = None
    stage_seconds: float | None = None
    sensing: bool = False
    target: DeployTarget | None = None
    checksums: dict[str, int] = field(default_factory=dict)
    doubt: str | None = None
    head_images: int | None = None
    probes: tuple[Probe, ...] = ()
