"""What a run knows about each network that it tried."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from wattnas.deploy.target import DeployTarget
from wattnas.energy.reading import EnergyReading
from wattnas.inference.part import PartName, PartResult
from wattnas.spaces.space import Design

Cost = Literal["energy", "time", "macs", "parameters", "none"]
READING_FIELDS = ("joules_per_image", "seconds_per_image", "watts")
_Measured = TypeVar("_Measured", "Candidate", "Final", "ModuleRecord", PartResult)


@dataclass(frozen=True)
class Stage:
    """One period of training. `images` and `epochs` include earlier stages; `seconds` does not.

    `after` is how many candidates the run had just before this result came. `parts` holds the early
    partition and the cascade of a network that has a `middle_point`. A stage that fitted only a
    closed-form head has that head's `leave_one_out` accuracy on training images.
    """

    valid_accuracy: float
    images: int | None = None
    seconds: float | None = None
    losses: tuple[float, ...] = ()
    after: int = 0
    epochs: float | None = None
    generation: int | None = None
    fitness: float | None = None
    parts: dict[PartName, PartResult] = field(default_factory=dict)
    leave_one_out: float | None = None


@dataclass(frozen=True)
class ModuleRecord:
    """A module of a genotype. `energy` is measured on its `layers` alone, plus an output layer."""

    rule: str
    layers: str
    energy: EnergyReading | None = None


@dataclass(frozen=True)
class TableReading:
    joules_per_image: float | None
    seconds_per_image: float | None
    watts: float | None
    source: Literal["table"] = "table"
    device: Literal[""] = ""


Reading = EnergyReading | TableReading


@dataclass(frozen=True)
class Final:
    """The result of a finalist, which was fully trained in `round`, exported, measured and tested.

    `confusion` holds (true class, predicted class, count) on the test data.
    """

    round: int
    stage: Stage
    energy: Reading | None
    test_accuracy: float | None
    confusion: tuple[tuple[int, int, int], ...] = ()

    def recalls(self) -> dict[int, float]:
        """Return the test recall of each class that occurs in the test data."""
        totals: Counter[int] = Counter()
        for truth, _, count in self.confusion:
            totals[truth] += count
        hits = {truth: count for truth, guess, count in self.confusion if truth == guess}
        return {truth: hits.get(truth, 0) / total for truth, total in totals.items()}


@dataclass(frozen=True)
class Candidate:
    """One evaluated architecture. A strategy learns from `stages` and `energy`, never `final`.

    `notes` holds whatever the strategy wants to record. `generation` is the latest in which the
    candidate was trained, if the strategy has generations. Each `energy` is on the run's target.
    `other_readings` keeps the readings on earlier targets, by the model that was measured.
    """

    id: int
    design: Design
    parent: int | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    stages: tuple[Stage, ...] = ()
    energy: Reading | None = None
    failure: str | None = None
    final: Final | None = None
    generation: int | None = None
    modules: tuple[ModuleRecord, ...] = ()
    other_readings: dict[str, tuple[EnergyReading, ...]] = field(default_factory=dict)

    @property
    def born(self) -> int | None:
        """The generation in which the candidate first appeared."""
        return self.stages[0].generation if self.stages else self.generation

    @property
    def came_trained(self) -> bool:
        """Whether this is a start model, scored as it came. A search does not train it further."""
        return bool(self.stages) and self.stages[-1].images == 0

    @property
    def latest_stage(self) -> Stage | None:
        return self.final.stage if self.final else self.stages[-1] if self.stages else None

    @property
    def latest_energy(self) -> Reading | None:
        return (self.final and self.final.energy) or self.energy

    def on_target(self, target: DeployTarget) -> "Candidate":
        """Return this candidate with its readings on `target`, keeping the others aside."""
        others = dict(self.other_readings)

        def swapped(model: str, holder: _Measured) -> _Measured:
            known = (*others.pop(model, ()), holder.energy)
            readings: dict[DeployTarget, EnergyReading] = {
                DeployTarget.of(each): each for each in known if isinstance(each, EnergyReading)
            }
            holder = replace(holder, energy=readings.pop(target, None))
            others.update({model: (*readings.values(),)} if readings else {})
            return holder

        def staged(name: str, stage: Stage) -> Stage:
            parts = {part: swapped(f"{name} {part}", own) for part, own in stage.parts.items()}
            return replace(stage, parts=parts)

        final = self.final and swapped("finalist", self.final)
        return replace(
            swapped("candidate", self),
            stages=tuple(staged(f"stage {at}", each) for at, each in enumerate(self.stages)),
            modules=tuple(swapped(f"module {at}", each) for at, each in enumerate(self.modules)),
            final=final and replace(final, stage=staged("finalist", final.stage)),
            other_readings=others,
        )

    def restaged(self, **changes: Any) -> "Candidate":
        """Return this candidate with `changes` made to its last stage."""
        return replace(self, stages=(*self.stages[:-1], replace(self.stages[-1], **changes)))

    def summary(self) -> dict[str, Any]:
        """Return the candidate's latest results as one flat row, with None for unknown values."""
        design, stage, energy = self.design, self.latest_stage, self.latest_energy
        return {
            "id": self.id,
            "architecture": design.architecture,
            "status": "failed" if self.failure and not self.final else "ok",
            "valid_accuracy": stage and stage.valid_accuracy,
            "test_accuracy": self.final and self.final.test_accuracy,
            "joules_per_image": energy and energy.joules_per_image,
            "energy_source": energy and energy.source,
            "seconds_per_image": energy and energy.seconds_per_image,
            "watts": energy and energy.watts,
            "macs": design.macs,
            "parameters": design.parameters,
            "finalist": self.final is not None,
            "images_trained": stage and stage.images,
            "epochs": stage and stage.epochs,
            "parent": self.parent,
            "mutations": list(design.mutations),
            "failure": self.failure,
            "remarks": list(design.remarks),
            **self._optional_fields(),
            **self.notes,
        }

    def _optional_fields(self) -> dict[str, Any]:
        """Return the fields that only some strategies and networks have."""
        figures: dict[str, Any] = {
            "generation": self.born,
            "fitness": self.stages[-1].fitness if self.stages else None,
            "middle_point": self.design.middle_point,
            "backbone": self.design.backbone,
            "input_size": self.design.input_size,
        }
        for name, part in self.latest_stage.parts.items() if self.latest_stage else ():
            own = vars(part) | {key: getattr(part.energy, key, None) for key in READING_FIELDS}
            figures |= {f"{name}_{key}": value for key, value in own.items() if key != "energy"}
        return {key: value for key, value in figures.items() if value is not None}


def cost_of(cost: Cost, design: Design, energy: Reading | None) -> float | None:
    """Return the figure that `cost` names, or None if it is unknown. `none` gives 1 for all."""
    figures = {
        "energy": energy.joules_per_image if energy else None,
        "time": energy.seconds_per_image if energy else None,
        "macs": design.macs,
        "parameters": design.parameters,
        "none": 1.0,
    }
    return figures[cost]


@dataclass(frozen=True)
class Limits:
    """The most that a network may cost for one image; None sets no limit."""

    macs: float | None = None
    parameters: float | None = None
    joules: float | None = None
    seconds: float | None = None

    def given(self) -> dict[Cost, float]:
        limits: dict[Cost, float | None] = {
            "macs": self.macs,
            "parameters": self.parameters,
            "energy": self.joules,
            "time": self.seconds,
        }
        return {cost: most for cost, most in limits.items() if most}

    def usage(self, design: Design, energy: Reading | None) -> float:
        """Return the largest share of any limit that is taken. Above 1, the network breaks it.

        The share is infinite if a cost that has a limit is unknown.
        """
        costs = ((cost_of(cost, design, energy), most) for cost, most in self.given().items())
        return max((math.inf if own is None else own / most for own, most in costs), default=0.0)

    def counted_usage(self, design: Design) -> float:
        """Return the usage of the limits that take no timing to check."""
        return Limits(self.macs, self.parameters).usage(design, None)
