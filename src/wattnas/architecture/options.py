"""The `key:value` options of a layer or a recipe, checked and typed."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError

from wattnas.errors import UserError

TYPO_LIKENESS = 0.8
"""An unknown key that is this close to an absent one is a typo, and not a key of another tool."""


class Options(BaseModel):
    """A frozen record that is read from, and spelled as, phenotype tokens."""

    model_config = ConfigDict(
        frozen=True, populate_by_name=True, allow_inf_nan=False, defer_build=True
    )

    @classmethod
    def read(cls, tokens: Mapping[str, str], place: str) -> Self:
        """Check `tokens`; `place` starts the message if they are wrong."""
        keys, values = cls.usual_keys(), dict[str, object]()
        for key, text in tokens.items():
            if key in keys:
                values[keys[key]] = cls._readers()[keys[key]](text)
        for key in cls.unknown(tokens):
            absent = [usual for usual in keys.values() if usual not in values]
            for meant in get_close_matches(key, absent, n=1, cutoff=TYPO_LIKENESS):
                raise UserError(f"{place} has no key {key}. Did you mean {meant}?")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            reason = problem["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
            if not problem["loc"]:
                raise UserError(f"{place}: {reason}.") from None
            if (key := str(problem["loc"][0])) not in values:
                raise UserError(f"{place} needs {key}:VALUE.") from None
            raise UserError(f"{place} has {key}:{_spell(values[key])}: {reason}.") from None

    @classmethod
    @cache
    def usual_keys(cls) -> dict[str, str]:
        """The key that is written, for each one that is read: `-` and `_` are the same."""
        return {
            spelling.lower(): field.alias or name
            for name, field in cls.model_fields.items()
            for spelling in (field.alias or name, name, name.replace("_", "-"))
        }

    @classmethod
    def unknown(cls, tokens: Mapping[str, str]) -> list[str]:
        return [key for key in tokens if key not in cls.usual_keys()]

    def tokens(self) -> dict[str, str]:
        values = self.model_dump(by_alias=True, exclude_none=True)
        return {key: _spell(value) for key, value in values.items()}

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @classmethod
    @cache
    def _readers(cls) -> dict[str, Callable[[str], object]]:
        fields = cls.model_fields.items()
        return {field.alias or name: _reader(field.annotation) for name, field in fields}


def _reader(annotation: object) -> Callable[[str], object]:
    """A tuple is spelled with commas, and a choice in any letter case."""
    if get_origin(annotation) is tuple:
        return lambda text: tuple(text.split(","))
    literals = get_args(annotation) if get_origin(annotation) is Literal else ()
    choices = {str(choice).lower(): choice for choice in literals}
    return lambda text: choices.get(text.lower(), text)


def _spell(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
