"""Numbers as people type them: `10m`, `1h30m`, `1,5 h`, `5ms`, `2.5M`, `200uJ`, `48x64`."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator, Field, PositiveInt

from wattnas.architecture.phenotype import plain

_TERM = r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-z\u03bc]*)\s*"
_THOUSANDS = r"[1-9]\d{0,2}([,_' ]\d{3})+"
_EITHER_COMMA = r"(?<!\d)[1-9]\d{0,2},\d{3}(?!\d)"

_SECONDS = {
    **dict.fromkeys(("us", "\u03bcs"), 1e-6),
    "ms": 1e-3,
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
}
_JOULES = {"nj": 1e-9, "uj": 1e-6, "\u03bcj": 1e-6, "mj": 1e-3, "j": 1.0}
_COUNTS = {"k": 1e3, "m": 1e6, "g": 1e9}
_LONGEST_SECONDS = 10**9  # A time-out of ten times that overflows.


def _folded(text: str) -> str:
    return plain(text).strip().casefold()


def _read(units: Mapping[str, float], example: str, value: object) -> object:
    """Return the sum of the terms in a text such as `1h30m`. A bare number is in the base unit."""
    if not isinstance(value, str | bool):
        return value
    text = _folded(str(value))
    if re.search(_EITHER_COMMA, text):
        raise ValueError("its comma may mark decimals or thousands. Use a point, or leave it out")
    text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    terms = re.findall(_TERM, text)
    bare = len(terms) == 1 and not terms[0][1]
    if re.sub(_TERM, "", text) or not terms or not (bare or all(u in units for _, u in terms)):
        raise ValueError(f"write it like {example}")
    return sum(float(number) * units.get(unit, 1.0) for number, unit in terms)


def _read_count(value: object) -> object:
    """Read a count. It is a whole number, so without a unit its commas must mark thousands."""
    if isinstance(value, str) and re.fullmatch(_THOUSANDS, text := _folded(value)):
        value = re.sub(r"\D", "", text)
    if isinstance(value, str) and re.fullmatch(r"[\d,]*,\d+", _folded(value)):
        raise ValueError("write it like 250000, 250,000 or 250k")
    return _read(_COUNTS, "250000, 250k or 2.5M", value)


def _read_size(value: object) -> object:
    if not isinstance(value, str):
        return value
    sides = re.fullmatch(r"(\d+)\s*(?:[x\u00d7]\s*(\d+)\s*)?(?:px)?", _folded(value))
    if not sides:
        raise ValueError("write the longer side, as in 64, or height and width, as in 48x64")
    return sides.groups() if sides[2] else sides[1]


_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Seconds = Annotated[
    _Positive,
    Field(le=_LONGEST_SECONDS),
    BeforeValidator(partial(_read, _SECONDS, "90s, 10m, 1h30m or 5ms")),
]
Joules = Annotated[_Positive, BeforeValidator(partial(_read, _JOULES, "0.002, 2mJ or 200uJ"))]
Count = Annotated[_Positive, BeforeValidator(_read_count)]
Size = Annotated[PositiveInt | tuple[PositiveInt, PositiveInt], BeforeValidator(_read_size)]
