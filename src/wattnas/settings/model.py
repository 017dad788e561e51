"""Every setting of a run, and how several layers of them are merged."""

import os
import reprlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PlainSerializer,
    PositiveInt,
    ValidationError,
)

from wattnas.architecture.backbones import backbone_named
from wattnas.architecture.phenotype import plain
from wattnas.architecture.recipe import Fraction
from wattnas.data.augmentation import Augmentation
from wattnas.energy.power import PowerModel
from wattnas.errors import UserError, suggest
from wattnas.runs.records import Cost, Limits
from wattnas.runs.run import RunRecord
from wattnas.settings.presets import preset
from wattnas.settings.quantities import Count, Joules, Seconds, Size
from wattnas.spaces.genotype import Structure
from wattnas.training.metrics import Metric

DEFAULT_BUDGET = 600.0
MAX_NESTING = 10
AUTO, NONE = "auto", "none"

FREE_ON_RESUME = frozenset(
    {"budget", "evaluations", "generations", "max_epochs"}
    | {"device", "workers", "plugins", "patience", "measure_on"}
    | {"scheduler", "tls_ca_file", "tls_cert", "tls_key", "worker_wait"}
    | {"grammar", "preset", "save_path", "seeds"}
)
"""Settings that may differ between the commands of a run: its goal, its machine, and those whose
effect is compared instead, such as the rules of `grammar`."""

Seed = Annotated[int, Field(ge=0)]
FitnessFunction = Callable[[Mapping[str, Any]], float]


def _name_of(fitness: FitnessFunction | str) -> str:
    """Return the name under which a fitness is stored, since a run stores no code."""
    if isinstance(fitness, str):
        return fitness
    return f"{getattr(fitness, '__name__', type(fitness).__name__)}()"


def _keyword(value: object) -> object:
    """Return a keyword in lower case. The stored name of a user's function stays as it is."""
    is_word = isinstance(value, str) and not value.endswith("()")
    return plain(str(value)).strip().lower() if is_word else value


def _listed(value: object) -> object:
    """Turn a single value into a list of one, and paths into text."""
    values = [value] if isinstance(value, str | int | os.PathLike) else value
    if not isinstance(values, list | tuple):
        return values
    return [os.fspath(each) if isinstance(each, os.PathLike) else each for each in values]


def _backbone_names(value: object) -> object:
    """Return `auto` or `none` alone, or known names. A text may hold several, with commas."""
    if not isinstance(listed := _listed(value), list):
        return listed
    words = str(_keyword(" ".join(map(str, listed)))).replace(",", " ").split() or [NONE]
    if words not in ([AUTO], [NONE]):
        for word in words:
            backbone_named(word)
    return sorted(set(words))


_KEYWORD, _LISTED = BeforeValidator(_keyword), BeforeValidator(_listed)


class Settings(BaseModel):
    """Every setting, as docs/settings.md describes. None leaves the choice to the search."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    budget: Seconds | None = None
    evaluations: PositiveInt | None = None
    seed: Seed = 0
    seeds: Annotated[tuple[Seed, ...], _LISTED] = ()
    save_path: Path | None = None
    preset: Annotated[str | None, _KEYWORD] = None
    strategy: Annotated[str, _KEYWORD] = "guided"
    cost: Annotated[Cost | None, _KEYWORD] = None
    target: str | None = None
    metric: Annotated[Metric, _KEYWORD] = "mean-recall"

    max_macs: Count | None = None
    max_parameters: Count | None = None
    max_joules: Joules | None = None
    max_latency: Seconds | None = None

    backbones: Annotated[tuple[str, ...], BeforeValidator(_backbone_names)] = (AUTO,)
    grammar: Path | None = None
    structure: Structure | None = None
    levels_back: PositiveInt | None = None
    mutation_weights: dict[str, NonNegativeFloat] = {}
    partition: bool | None = None
    cascade_tolerance: Fraction = 0.002
    start_from: str | Path | None = None
    start_weights: Path | None = None
    inherit: bool | None = None

    size: Size | None = None
    valid_fraction: float | None = None
    test_fraction: float | None = None
    split_seed: Seed | None = None

    augmentation: Augmentation | None = None
    first_stage_images: Count | None = None
    finalists: PositiveInt = 6
    finishing_share: float = Field(default=0.6, gt=0, lt=1)

    predictor: str = "gp"
    population: PositiveInt = 20
    tournament: PositiveInt = 5
    train_first: int | None = Field(default=None, ge=2)

    offspring: int = Field(default=4, ge=1, le=1024)
    generations: PositiveInt | None = None
    max_epochs: Count | None = None
    train_time: Seconds | None = None
    mutations: dict[str, Fraction] = {}
    module_archive: bool = False
    fitness: Annotated[FitnessFunction | str, _KEYWORD, PlainSerializer(_name_of)] = "accuracy"
    full_threshold: Fraction = 0.80
    early_threshold: Fraction = 0.85
    power_weight: float | None = Field(default=None, ge=0)
    sensing: bool | None = None

    device: Annotated[str, _KEYWORD] = "auto"
    workers: int | None = Field(default=None, ge=1, le=1024)
    patience: Seconds = 30.0
    measuring_batch: PositiveInt | None = None
    power: PowerModel = PowerModel()
    plugins: Annotated[tuple[str, ...], _LISTED] = ()

    measure_on: str | None = None
    worker_wait: Seconds = 600.0
    # A run is shared with others, so it stores nothing on how to reach a cluster.
    scheduler: Any = Field(default=None, exclude=True)
    tls_ca_file: Path | None = Field(default=None, exclude=True)
    tls_cert: Path | None = Field(default=None, exclude=True)
    tls_key: Path | None = Field(default=None, exclude=True)

    _augmentation_keys: frozenset[str] | None = None

    @classmethod
    def merged(cls, *layers: Mapping[str, Any]) -> Self:
        """Merge layers of settings. Later ones override earlier ones, and all override a preset.

        A key may be dotted, as in `power.core_watts`. None stands for the default.
        """
        values: dict[str, Any] = {}
        flat = [{normalised(key): v for key, v in _dotted(layer)} for layer in layers]
        presets = [dict(_dotted(preset(each["preset"]))) for each in flat if each.get("preset")]
        for given in (*presets[-1:], *flat):
            if given.get("budget") is not None and given.get("evaluations") is not None:
                raise UserError("Give either a budget or a number of evaluations, not both.")
            if given.get("budget") is not None or given.get("evaluations") is not None:
                values |= {"budget": None, "evaluations": None}
            for key, value in given.items():
                _put(values, key.split("."), value)
        try:
            merged = cls.model_validate(
                {k: v for k, v in values.items() if v is not None or k not in cls.model_fields}
            )
        except ValidationError as error:
            raise UserError(_explain(error, values)) from None
        if isinstance(named := values.get("augmentation"), dict):
            merged._augmentation_keys = frozenset(named)
        return merged

    def augmentation_over(self, default: Augmentation) -> Augmentation:
        """Return `default`, with each change that the setting `augmentation` names set as given."""
        given = vars(self.augmentation or default)
        return replace(default, **{key: given[key] for key in self._augmentation_keys or given})

    @property
    def splitting_seed(self) -> int:
        return self.seed if self.split_seed is None else self.split_seed

    @property
    def limits(self) -> Limits:
        return Limits(self.max_macs, self.max_parameters, self.max_joules, self.max_latency)


def settings_of(run: RunRecord) -> Settings:
    """Return the settings that `run` was started with. Newer settings have their defaults."""
    try:
        return Settings.model_validate(run.header.settings)
    except ValidationError as error:
        raise UserError(
            f"{run.folder} has a setting that this wattnas cannot read "
            f"({'.'.join(map(str, error.errors()[0]['loc']))}). Upgrade wattnas."
        ) from None


def normalised(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _dotted(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from ((f"{key}.{inner}", leaf) for inner, leaf in _dotted(value))
        else:
            yield key, {} if isinstance(value, Mapping) else value  # `_put` may fill this copy.


def _put(values: dict[str, Any], path: list[str], value: Any) -> None:
    if len(path) > MAX_NESTING:
        raise UserError(f"The setting {path[0]} is nested over {MAX_NESTING} deep. Flatten it.")
    for key in path[:-1]:
        if not isinstance(values.get(key), dict):
            values[key] = {}
        values = values[key]
    values[path[-1]] = value


def _explain(error: ValidationError, values: Mapping[str, Any]) -> str:
    problem = error.errors()[0]
    name = str(problem["loc"][0])
    key = ".".join(map(str, problem["loc"])) if isinstance(values.get(name), dict) else name
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        known = [name for name, _ in _dotted(Settings(augmentation=Augmentation()).model_dump())]
        known += [name for name, field in Settings.model_fields.items() if field.exclude]
        return f"There is no setting named {key}. {suggest(key, known)}"
    if problem["type"] == "missing":
        return f"The setting {key} is missing."
    reason = problem["msg"].removeprefix("Value error, ").replace("Input", "it")
    if isinstance(problem["input"], dict):
        return f"In the setting {key}, {reason}."
    return f"The setting {key} is {reprlib.repr(problem['input'])}: {reason}."
