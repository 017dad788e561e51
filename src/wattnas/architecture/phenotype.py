"""Fast-DENSER's one-line spelling of a network, as text only: no shapes and no meaning yet."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from wattnas.errors import UserError

IMAGE = -1
"""The position by which a layer reads the image."""

MAX_LAYERS = 1000

_SETTINGS_START = ("learning", "middle_point", "input_size")
_NO_EXPONENT = re.compile("[^\u00b2\u00b3\u00b9\u2070-\u207b]+")


class TooLongError(UserError):
    """A phenotype, or the expansion that spells it, is past its limit."""


def plain(text: str) -> str:
    """Without what copying from a paper brings along, such as the ligature in `filters`.

    Exponents stay, to be refused: they would turn into further digits.
    """
    return _NO_EXPONENT.sub(lambda part: unicodedata.normalize("NFKC", part[0]), text)


def is_phenotype(text: str) -> bool:
    """Whether `text` begins like one."""
    return text.lstrip()[:6].lower() == "layer:"


def read_token(token: str) -> tuple[str, str]:
    """The key and the value. Keys, and the names of layers and optimisers, come in lower case."""
    key, _, value = token.partition(":")
    key = key.lower().replace("middle-point", "middle_point").replace("input-size", "input_size")
    return key, value.lower() if key in ("layer", "learning") else value


@dataclass(frozen=True)
class LayerText:
    """`layer:KIND key:value ... input:I,J`, where the inputs are positions of earlier layers."""

    kind: str
    options: Mapping[str, str]
    inputs: tuple[int, ...]

    def __str__(self) -> str:
        inputs = ",".join(map(str, self.inputs))
        return _spell({"layer": self.kind, **self.options, "input": inputs})


@dataclass(frozen=True)
class Phenotype:
    """The layers in order, then the flat settings that start at `learning:`."""

    layers: tuple[LayerText, ...]
    settings: Mapping[str, str]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a phenotype. A layer with no `input:` reads the one before it."""
        layers: list[dict[str, str]] = []
        settings: dict[str, str] = {}
        for token in plain(text).split():
            key, value = read_token(token)
            if not (key and value):
                raise UserError(f"{token!r} in the architecture is not of the form key:value.")
            if key == "layer" and settings:
                raise UserError(f"{token} follows the learning settings. Put all layers first.")
            if key == "layer":
                layers.append({key: value})
            elif settings or key in _SETTINGS_START:
                settings[key] = value
            elif layers:
                layers[-1][key] = value
            else:
                raise UserError(f"An architecture starts with layer:TYPE, not with {token!r}.")
        if not 0 < len(layers) <= MAX_LAYERS:
            error = TooLongError if layers else UserError
            raise error(f"An architecture has 1 to {MAX_LAYERS} layers, not {len(layers)}.")
        return cls(tuple(_layer(*entry) for entry in enumerate(layers)), settings)

    def __str__(self) -> str:
        return " ".join([*map(str, self.layers), _spell(self.settings)]).strip()


def _layer(position: int, options: dict[str, str]) -> LayerText:
    kind = options.pop("layer")
    sources = options.pop("input", str(position - 1))
    try:
        inputs = tuple(map(int, sources.split(",")))
    except ValueError:
        inputs = ()
    if not inputs or not all(IMAGE <= source < position for source in inputs):
        raise UserError(
            f"Layer {position} ({kind}) has input:{sources}. "
            f"List positions from {IMAGE} (the image) to {position - 1}."
        )
    return LayerText(kind, options, inputs)


def _spell(options: Mapping[str, str]) -> str:
    return " ".join(f"{key}:{value}" for key, value in options.items())
