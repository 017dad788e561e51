"""What a run is, and how far it has got."""

from dataclasses import dataclass, field
from typing import Any

from wattnas.data.augmentation import Augmentation
from wattnas.energy.power import PowerModel
from wattnas.energy.reading import ESTIMATE
from wattnas.runs.records import Cost, Limits


@dataclass(frozen=True)
class DataFacts:
    """What was searched. `resize` is a `ResizeRule` as JSON; a table has neither it nor classes."""

    source: str
    fingerprint: str
    classes: tuple[str | int, ...] = ()
    resize: str | None = None


@dataclass(frozen=True)
class Header:
    """Fixed when a run starts. `grammar` is the text of the file."""

    settings: dict[str, Any]
    cost: Cost
    limits: Limits
    data: DataFacts
    grammar: str | None
    environment: dict[str, str]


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
    """

    rounds: tuple[Round, ...] = ()
    augmentation: Augmentation | None = None
    first_stage_images: int | None = None
    power: PowerModel | None = None
    verdict: Verdict | None = None
    stage_seconds: float | None = None
    sensing: bool = False
    checksums: dict[str, int] = field(default_factory=dict)
