"""Fast-DENSER's `config.json` as a layer of settings. None of its text is ever executed."""

import ast
import logging
from collections.abc import Collection, Mapping
from dataclasses import asdict
from difflib import get_close_matches
from typing import Annotated, Any, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    field_validator,
)

from wattnas.architecture.options import TYPO_LIKENESS
from wattnas.architecture.recipe import Fraction
from wattnas.data.augmentation import Augmentation
from wattnas.errors import UserError
from wattnas.settings.quantities import Count, Seconds
from wattnas.spaces.genotype import ModulePlan, Structure

logger = logging.getLogger(__name__)

BASE_SETTINGS = {
    "strategy": "denser",
    "metric": "accuracy",
    "finishing_share": 0.25,
    "finalists": 3,
}
"""The settings that every Fast-DENSER config implies."""

_IMAGE_SIDE = 32
"""Fast-DENSER brings every image to this size, so a share of the side is a number of pixels."""
_PAD_CROP_AND_FLIP = Augmentation(shift=4, mirror=True)
_SHIFTS = ("width_shift_range", "height_shift_range")


def _read_generator(text: object) -> Augmentation:
    """Return the augmentation of a Keras `ImageDataGenerator(...)`. Networks rescale themselves."""
    options = _keywords(str(text).strip())
    options.pop("rescale", None)
    shift, mirror, sides = 0, False, dict.fromkeys(_SHIFTS, 0)
    for key, value in options.items():
        match key, value:
            case _, ast.Constant(None | False | 0):
                pass
            case "preprocessing_function", ast.Name("augmentation"):
                shift, mirror = _PAD_CROP_AND_FLIP.shift, _PAD_CROP_AND_FLIP.mirror
            case "horizontal_flip", ast.Constant(True | 1):
                mirror = True
            case _, ast.Constant(int(size) | float(size)) if key in sides and size < _IMAGE_SIDE:
                sides[key] = round(size * _IMAGE_SIDE if size < 1 else size)
            case _:
                raise ValueError(
                    f"{key}={ast.unparse(value)} is not supported. Use only rescale, "
                    f"horizontal_flip, {', '.join(_SHIFTS)} and preprocessing_function=augmentation"
                )
    across, down = sides.values()
    if across != down:
        raise ValueError(f"images shift alike both ways. Make {' and '.join(_SHIFTS)} equal")
    return Augmentation(shift + across, mirror)


def _keywords(text: str) -> dict[str, ast.expr]:
    try:
        expression = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        expression = None
    match expression:
        case ast.Constant(None):
            return {}
        case ast.Call(
            ast.Name("ImageDataGenerator") | ast.Attribute(attr="ImageDataGenerator"), [], keywords
        ) if all(each.arg for each in keywords):
            return {str(each.arg): each.value for each in keywords}
    raise ValueError('it is never run as Python. Write "ImageDataGenerator(KEY=VALUE)" or "None"')


_Generator = Annotated[Augmentation, BeforeValidator(_read_generator)]


class _Section(BaseModel):
    """A section of the config. None stands for a key that the file leaves out."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class _Mutations(_Section):
    add_layer: Fraction | None = None
    reuse_layer: Fraction | None = None
    remove_layer: Fraction | None = None
    add_connection: Fraction | None = None
    remove_connection: Fraction | None = None
    dsge_layer: Fraction | None = None
    macro_layer: Fraction | None = None
    train_longer: Fraction | None = None


class _Evolutionary(_Section):
    random_seeds: list[NonNegativeInt] | None = None
    numpy_seeds: list[NonNegativeInt] | None = None
    num_generations: PositiveInt | None = None
    offspring: PositiveInt | None = Field(default=None, alias="lambda")
    max_epochs: Count | None = None
    save_path: str | None = None
    mutations: _Mutations = Field(default_factory=_Mutations, alias="MUTATIONS")


class _Network(_Section):
    network_structure: list[tuple[str, NonNegativeInt, NonNegativeInt]] = Field(min_length=1)
    network_structure_init: dict[str, Annotated[list[NonNegativeInt], Field(min_length=1)]]
    levels_back: dict[str, PositiveInt] = {}
    output: str = Structure.output
    macro_structure: list[str] = list(Structure.macros)


class _Training(_Section):
    datagen: _Generator | None = None
    datagen_test: _Generator | None = None
    default_train_time: Seconds | None = None
    fitness_metric: str = "accuracy"

    @field_validator("datagen_test")
    @classmethod
    def _is_plain(cls, augmentation: Augmentation | None) -> Augmentation | None:
        if augmentation and augmentation != Augmentation():
            raise ValueError("validation and test images are never varied. Keep only rescale")
        return augmentation

    @field_validator("fitness_metric")
    @classmethod
    def _is_accuracy(cls, metric: str) -> str:
        if (name := metric.strip().lower()) == "accuracy":
            return metric
        reason = f"{metric!r} is not supported"
        if name == "mse":
            reason = "fitness is maximised, so mse would select the worst networks"
        raise ValueError(f'{reason}. Write "accuracy", and choose another with --metric')


class _Config(_Section):
    evolutionary: _Evolutionary = Field(default_factory=_Evolutionary, alias="EVOLUTIONARY")
    network: _Network | None = Field(default=None, alias="NETWORK")
    training: _Training = Field(default_factory=_Training, alias="TRAINING")


def is_denser_config(config: Mapping[str, Any]) -> bool:
    """Return whether a config has any of Fast-DENSER's sections. No setting has their names."""
    return any(key.lower() in _Config.model_fields for key in config)


def denser_settings(config: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Return the settings that `config` gives. Messages call the file `name`."""
    network = config.get("network")
    if "energize" in config or (isinstance(network, Mapping) and "architecture" in network):
        raise UserError(
            f"{name} looks like a config of ENERGIZE, whose format is not Fast-DENSER's. "
            "Use --preset denser-power, and change its settings with --set."
        )
    try:
        parsed = _Config.model_validate(_known_part(config, _Config, f"{name}: "))
    except ValidationError as error:
        raise UserError(f"{name}: {_explain(error)}") from None
    evolution, training = parsed.evolutionary, parsed.training
    if evolution.numpy_seeds not in (None, evolution.random_seeds):
        logger.warning("%s: numpy_seeds is ignored, as random_seeds decides everything.", name)
    rates = evolution.mutations.model_dump(exclude_none=True)
    reuse = rates.get("reuse_layer", Structure.reuse)
    try:
        structure = parsed.network and asdict(_structure(parsed.network, reuse, name))
    except ValueError as problem:
        raise UserError(f"{name}: in NETWORK, {problem}.") from None
    given = {
        "seeds": evolution.random_seeds,
        "generations": evolution.num_generations,
        "offspring": evolution.offspring,
        "max_epochs": evolution.max_epochs,
        "save_path": evolution.save_path,
        "mutations": rates or None,
        "structure": structure,
        "train_time": training.default_train_time,
        "augmentation": training.datagen and asdict(training.datagen),
    }
    return BASE_SETTINGS | {key: value for key, value in given.items() if value is not None}


def _structure(network: _Network, reuse: float, name: str) -> Structure:
    place = f"{name}: NETWORK."
    rules = [rule for rule, _, _ in network.network_structure]
    initial = _known(network.network_structure_init, rules, f"{place}network_structure_init.")
    levels_back = _known(network.levels_back, rules, f"{place}levels_back.")
    plans = []
    for rule, fewest, most in network.network_structure:
        if fewest > most:
            raise UserError(
                f"{place}network_structure gives {rule} {fewest} to {most} layers. "
                "Put the smaller number first."
            )
        if not (counts := tuple(initial.get(rule, ()))):
            raise UserError(
                f'{place}network_structure_init lacks {rule}. Add "{rule}": [{max(fewest, 1)}].'
            )
        # Fast-DENSER starts from these counts even where they lie outside the limits.
        fewest, most = min(fewest, *counts), max(most, *counts)
        plans.append(ModulePlan(rule, fewest, most, counts, levels_back.get(rule, 1)))
    return Structure(tuple(plans), network.output, tuple(network.macro_structure), reuse)


def _known_part(values: Mapping[str, Any], section: type[_Section], place: str) -> dict[str, Any]:
    """Apply `_known` to a section and to the sections within it."""
    types = {field.alias or key: field.annotation for key, field in section.model_fields.items()}
    known = _known(values, types, place)
    for key, value in known.items():
        for inner in _Section.__subclasses__():
            if inner in (types[key], *get_args(types[key])) and isinstance(value, Mapping):
                known[key] = _known_part(value, inner, f"{place}{key}.")
    return known


def _known(values: Mapping[str, Any], keys: Collection[str], place: str) -> dict[str, Any]:
    """Return the values of `keys`, in any letter case. Refuse a likely typo of an absent key."""
    spelling = {key.lower(): key for key in keys}
    absent = spelling.keys() - {key.lower() for key in values}
    known = {}
    for given, value in values.items():
        key = given if given in keys else spelling.get(given.lower())
        if key in known:
            raise UserError(f"{place}{key} is given twice. Remove one.")
        if key:
            known[key] = value
        elif close := get_close_matches(given.lower(), absent, n=1, cutoff=TYPO_LIKENESS):
            raise UserError(
                f"{place}{given} is not a known key. Did you mean {spelling[close[0]]}?"
            )
        else:
            logger.warning("%s%s is not a known key, and is ignored.", place, given)
    return known


def _explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"])
    key = "".join(steps).removeprefix(".")
    match problem["type"]:
        case "missing":
            return f"{key} is missing. Add it."
        case "value_error":
            return f"{key}: {problem['ctx']['error']}."
        case "model_type":
            return f"{key} is a section. Put its keys in braces."
    return f"{key} is {problem['input']!r}: {problem['msg'].replace('Input', 'it')}."
