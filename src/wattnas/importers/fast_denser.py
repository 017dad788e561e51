"""Fast-DENSER's result folders as runs.

Only the generation files are read. The pickles and Keras models beside them could run code.
"""

import logging
import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt, TypeAdapter, ValidationError

from wattnas.architecture.network import Architecture
from wattnas.architecture.phenotype import Phenotype
from wattnas.errors import UserError
from wattnas.runs.ledger import DataFacts, Header, Ledger, Round
from wattnas.runs.records import Candidate, Limits, Stage
from wattnas.runs.run import RunRecord
from wattnas.spaces.space import Design

logger = logging.getLogger(__name__)

ORIGIN = {"imported_from": "Fast-DENSER"}
"""The environment of an imported run."""
RUN_FOLDER = re.compile(r"run_([0-9]+)")
GENERATION_FILE = re.compile(r"gen_([0-9]+)\.csv")

_IMAGE_SHAPE = (32, 32, 3)
_FAILURE = "Fast-DENSER could not build or train it"


class _Metrics(BaseModel):
    loss: list[float | None] = []
    accuracy_test: float | None = None
    """On the fitness split, despite its name."""


class _Individual(BaseModel):
    slot: NonNegativeInt = Field(alias="id")
    phenotype: str
    fitness: float | None
    metrics: _Metrics | None = None
    trainable_parameters: int | None = None
    num_epochs: NonNegativeInt | None = None
    time: float | None = Field(default=None, ge=0, allow_inf_nan=False)


_GENERATION = TypeAdapter(list[_Individual])


@dataclass(frozen=True)
class _Appearance:
    """One evaluation of a network. A failed one has neither `fitness` nor `accuracy`."""

    generation: int
    slot: int
    design: Design
    fitness: float | None
    accuracy: float | None
    epochs: int | None
    seconds: float | None
    losses: tuple[float, ...]

    @property
    def moment(self) -> tuple[int, int]:
        return self.generation, self.slot


def find_runs(source: Path) -> dict[int, Path]:
    """The run folders of an experiment by number, or else `source` itself if it is one."""
    if _numbered(source, GENERATION_FILE):
        name = RUN_FOLDER.fullmatch(source.resolve().name)
        return {int(name[1]) if name else 0: source}
    return {at: path for at, path in _numbered(source, RUN_FOLDER).items() if path.is_dir()}


def read_run(folder: Path, settings: dict[str, Any]) -> RunRecord | None:
    """The run in `folder`, as finished; None if it has not completed a generation."""
    appearances = list(_appearances(folder))
    if not appearances:
        return None
    seconds = sum(each.seconds or 0.0 for each in appearances)
    data = DataFacts(str(folder.resolve()), fingerprint="")
    header = Header(settings, "parameters", Limits(), data, grammar=None, environment=ORIGIN)
    work = Round(0, None, None, None, finished=True, seconds=seconds, training_seconds=seconds)
    return RunRecord(folder, header, Ledger((work,)), _candidates(appearances))


def _numbered(folder: Path, pattern: re.Pattern[str]) -> dict[int, Path]:
    found: dict[int, Path] = {}
    for path in folder.iterdir():
        if (name := pattern.fullmatch(path.name)) and found.setdefault(int(name[1]), path) != path:
            raise UserError(f"{path} has the number of {found[int(name[1])].name}. Move one away.")
    return dict(sorted(found.items()))


def _appearances(folder: Path) -> Iterator[_Appearance]:
    files = _numbered(folder, GENERATION_FILE)
    last = max(files, default=None)
    designs: dict[str, Design] = {}
    for generation, path in files.items():
        for each in _read_generation(path, is_last=generation == last):
            if each.phenotype not in designs:
                designs[each.phenotype] = _design(each)
            fitness = accuracy = None
            metrics = each.metrics or _Metrics()
            if each.fitness is not None and 0 <= each.fitness < math.inf:
                fitness = each.fitness
                accuracy = fitness if metrics.accuracy_test is None else metrics.accuracy_test
                if not 0 <= accuracy <= 1:
                    raise UserError(
                        f"{path}: individual {each.slot} scores {accuracy:g}, which is no "
                        'accuracy. Only runs whose fitness_metric is "accuracy" can be imported.'
                    )
            losses = tuple(x for x in metrics.loss if x is not None and math.isfinite(x))
            design, epochs = designs[each.phenotype], each.num_epochs
            yield _Appearance(
                generation, each.slot, design, fitness, accuracy, epochs, each.time, losses
            )


def _read_generation(path: Path, *, is_last: bool) -> list[_Individual]:
    try:
        return _GENERATION.validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        problem = error.errors()[0]
    if problem["type"] != "json_invalid":
        place = ".".join(map(str, problem["loc"])) or "the file"
        raise UserError(
            f"{path} is not as Fast-DENSER writes it ({place}: {problem['msg']}). "
            "Move it away to import the rest."
        )
    if not is_last:
        raise UserError(f"{path} is damaged ({problem['msg']}). Move it away to import the rest.")
    logger.warning("%s is cut short or damaged, and is left out.", path)
    return []


def _design(individual: _Individual) -> Design:
    try:
        units = Phenotype.parse(individual.phenotype).layers[-1].options.get("num-units", "")
        if not re.fullmatch("[1-9][0-9]{0,8}", units):
            raise UserError("Its last layer does not give the number of classes.")
        return Design.of(
            Architecture.parse(individual.phenotype, _IMAGE_SHAPE, int(units)).within_size()
        )
    except UserError as reason:
        counted = individual.trainable_parameters or 0
        return Design(
            individual.phenotype,
            parameters=counted if counted > 0 else None,
            remarks=(f"wattnas cannot build it, so parameters is Fast-DENSER's count. {reason}",),
        )


def _candidates(appearances: Sequence[_Appearance]) -> list[Candidate]:
    """One for each network, in the order of birth.

    A generation's members are shown with their latest stage, so a network must not become a
    member, not even as a parent, of one in which it only failed: an older fitness would count.
    """
    histories: dict[str, list[_Appearance]] = defaultdict(list)
    for each in appearances:
        histories[each.design.architecture].append(each)
    ordered = sorted(histories.values(), key=lambda history: _birth(history).moment)
    births = [_birth(history).moment for history in ordered]
    parents = {
        each.generation: number
        for number, history in enumerate(ordered)
        for each in history
        if each.generation > 0 and each.slot == 0 and each.fitness is not None
    }
    candidates = []
    for number, history in enumerate(ordered):
        birth, stages = _birth(history), _stages(history, births)
        parent = parents.get(birth.generation, number)
        failed_in = sorted({each.generation for each in history if each.fitness is None})
        candidates.append(
            Candidate(
                number,
                birth.design,
                parent=parent if parent < number else None,
                notes={"failed_in": failed_in} if failed_in else {},
                stages=stages,
                failure=None if stages else _FAILURE,
                generation=stages[-1].generation if stages else birth.generation,
            )
        )
    return candidates


def _birth(history: Sequence[_Appearance]) -> _Appearance:
    """A network's first success, or else its last failure."""
    return next((each for each in history if each.fitness is not None), history[-1])


def _stages(history: Sequence[_Appearance], births: Sequence[tuple[int, int]]) -> tuple[Stage, ...]:
    """The successes. Within a generation the fittest comes last, and so stands for the network."""
    stages = (
        Stage(
            each.accuracy,
            seconds=each.seconds,
            losses=each.losses,
            after=bisect_left(births, each.moment),
            epochs=each.epochs,
            generation=each.generation,
            fitness=each.fitness,
        )
        for each in history
        if each.accuracy is not None
    )
    return tuple(sorted(stages, key=lambda stage: (stage.generation, stage.fitness)))
