"""What a run knows about each network that it tried."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from wattnas.energy.reading import EnergyReading
from wattnas.inference.part import Part, PartName
from wattnas.spaces.space import Design

Cost = Literal["energy", "time", "macs", "parameters", "none"]


@dataclass(frozen=True)
class Stage:
    """One stretch of training. `images` and `epochs` count the earlier stages too; `seconds` not.

    `after` is how many candidates the run had just before this result came. `parts` holds the
    early partition and the cascade of a network that has a `middle_point`.
    """

    valid_accuracy: float
    images: int | None = None
    seconds: float | None = None
    losses: tuple[float, ...] = ()
    after: int = 0
    epochs: float | None = None
    generation: int | None = None
    fitness: float | None = None
    parts: dict[PartName, Part] = field(default_factory=dict)


@dataclass(frozen=True)
class ModuleRecord:
    """A module of a genotype. `energy` is that of its `layers` alone, under an output layer."""

    rule: str
    layers: str
    energy: EnergyReading | None = None


@dataclass(frozen=True)
class TableReading:
    """What a table says of the cost of inference."""

    joules_per_image: float | None
    seconds_per_image: float | None
    watts: float | None
    source: Literal["table"] = "table"
    device: Literal[""] = ""


Reading = EnergyReading | TableReading


@dataclass(frozen=True)
class Final:
    """A finalist: trained out in round `round`, exported, measured and tested.

    `confusion` holds (true class, predicted class, count) on the test data.
    """

    round: int
    stage: Stage
    energy: Reading | None
    test_accuracy: float | None
    confusion: tuple[tuple[int, int, int], ...] = ()

    def recalls(self) -> dict[int, float]:
        """On the test data, for each class that occurs there."""
        totals: Counter[int] = Counter()
        for truth, _, count in self.confusion:
            totals[truth] += count
        hits = {truth: count for truth, guess, count in self.confusion if truth == guess}
        return {truth: hits.get(truth, 0) / total for truth, total in totals.items()}


@dataclass(frozen=True)
class Candidate:
    """One evaluated architecture. A strategy learns from `stages` and `energy`, never `final`.

    `notes` holds whatever its strategy wants on record. `generation` is the latest in which it
    was trained, where the strategy has generations.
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

    @property
    def born(self) -> int | None:
        """Its first generation."""
        return self.stages[0].generation if self.stages else self.generation

    @property
    def came_trained(self) -> bool:
        """A seed model with weights. It has more to lose than to gain, so a search leaves it be."""
        return bool(self.stages) and self.stages[-1].images == 0

    @property
    def latest_stage(self) -> Stage | None:
        return self.final.stage if self.final else self.stages[-1] if self.stages else None

    @property
    def latest_energy(self) -> Reading | None:
        return self.final.energy if self.final else self.energy

    def restaged(self, **changes: Any) -> "Candidate":
        """With `changes` to the last of its `stages`."""
        return replace(self, stages=(*self.stages[:-1], replace(self.stages[-1], **changes)))

    def summary(self) -> dict[str, Any]:
        """The candidate as it stands, as one flat row with None for the unknown."""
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
            **self._where_known(),
            **self.notes,
        }

    def _where_known(self) -> dict[str, Any]:
        """What only some strategies and networks have."""
        figures: dict[str, Any] = {
            "generation": self.born,
            "fitness": self.stages[-1].fitness if self.stages else None,
            "middle_point": self.design.middle_point,
        }
        for name, part in self.latest_stage.parts.items() if self.latest_stage else ():
            own = vars(part) | {
                key: getattr(part.energy, key, None)
                for key in ("joules_per_image", "seconds_per_image", "watts")
            }
            figures |= {f"{name}_{key}": value for key, value in own.items() if key != "energy"}
        return {key: value for key, value in figures.items() if value is not None}


def cost_of(cost: Cost, design: Design, energy: Reading | None) -> float | None:
    """The figure that `cost` names, or None where it is unknown. With `none`, all cost the same."""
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
        """The largest share of any limit that is taken; above 1, the network breaks it."""
        shares = ((cost_of(c, design, energy) or 0) / most for c, most in self.given().items())
        return max(shares, default=0.0)
