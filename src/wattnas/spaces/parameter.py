"""A numeric parameter of a grammar, `[name,type,count,min,max]`: how it is drawn and mutated."""

import math
from dataclasses import dataclass
from random import Random
from typing import Self

MAX_COUNT = 100
_SPREAD = 0.2  # of a mutation, as a share of the range
_LAST_LAYER = "x"
_RATES = ("lr", "decay")  # Drawn evenly from 0.0001 to 0.1, nine rates in ten would be over 0.01.


@dataclass(frozen=True)
class Parameter:
    """`step` is None for a float. `high` is None where the bound is the last hidden layer.

    The gene of such a parameter is a share of the range, so it stays valid as layers come and go.
    """

    name: str
    count: int
    low: float
    high: float | None
    step: int | None
    log: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read the text between the brackets; a `ValueError` says what is wrong with it."""
        fields = [field.strip() for field in text.strip().removesuffix(",").lower().split(",")]
        if len(fields) < 5 or len(fields[0].split()) != 1 or ":" in fields[0]:
            raise ValueError("it should read [name,int or float,count,min,max]")
        name, kind, count, low, high = fields[:5]
        options = ["".join(option.split()) for option in fields[5:]]
        if kind not in ("int", "float"):
            raise ValueError(f"its type is {kind}, not int or float")
        step = 1 if kind == "int" else None
        for option in options:
            if step and option.startswith("step="):
                step = int(_number(option.removeprefix("step="), whole=True))
            elif option != "log":
                raise ValueError(f"only log, and step=N for an int, may follow max, not {option}")
        whole = step is not None
        bound = None if whole and high == _LAST_LAYER else _number(high, whole)
        repeats = int(_number(count, whole=True))
        least = _number(low, whole)
        log = "log" in options or (name in _RATES and least > 0)
        return cls(name, repeats, least, bound, step, log)

    def __post_init__(self) -> None:
        if not 1 <= self.count <= MAX_COUNT:
            raise ValueError(f"its count is not from 1 to {MAX_COUNT}")
        if self.high is not None and self.low > self.high:
            raise ValueError("its min is above its max")
        if self.log and self.low <= 0:
            raise ValueError("a log scale needs a min above 0")
        if self.step is not None and self.step < 1:
            raise ValueError("its step is below 1")

    def draw(self, rng: Random) -> float:
        return self._at(rng.random())

    def nudge(self, value: float, rng: Random) -> float:
        """Another value near `value`. It is reflected at the bounds, so it never piles up there."""
        for _ in range(20):
            share = (self._share(value) + rng.gauss(0, _SPREAD)) % 2
            if (nudged := self._at(min(share, 2 - share))) != value:
                return nudged
        return self.draw(rng)

    def spell(self, values: tuple[float, ...], last_layer: int) -> str:
        if self.high is None:
            choices = self._choices(last_layer)
            values = tuple(self.low + min(int(share * choices), choices - 1) for share in values)
        numbers = (str(int(value)) if self.step else repr(value) for value in values)
        return f"{self.name}:{','.join(numbers)}"

    def nearest(self, number: float, last_layer: int = 0) -> float:
        """The value that `spell` writes as `number`, or as close to it as the range allows."""
        if self.high is None:
            choices = self._choices(last_layer)
            return (min(max(number - self.low, 0), choices - 1) + 0.5) / choices
        if self.step is None:
            return min(max(number, self.low), self.high)
        steps = min(max(round((number - self.low) / self.step), 0), self._steps(self.high))
        return self.low + steps * self.step

    def _choices(self, last_layer: int) -> float:
        return max(last_layer - self.low + 1, 1)

    def _at(self, share: float) -> float:
        if self.high is None:
            return share
        start, end = self._ends(self.high)
        value = start + share * (end - start)
        value = math.exp(value) if self.log else value
        return self.nearest(value if self.step else float(f"{value:.4g}"))

    def _share(self, value: float) -> float:
        if self.high is None:
            return value
        start, end = self._ends(self.high)
        return ((math.log(value) if self.log else value) - start) / ((end - start) or 1)

    def _steps(self, high: float) -> int:
        return int((high - self.low) // (self.step or 1))

    def _ends(self, high: float) -> tuple[float, float]:
        """The range on its own scale. Half a step more gives the end values their fair chance."""
        low = self.low
        if self.step is not None:
            low, high = low - self.step / 2, low + (self._steps(high) + 0.5) * self.step
        return (math.log(max(low, self.low / 2)), math.log(high)) if self.log else (low, high)


def _number(text: str, whole: bool) -> float:
    try:
        number = float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        number = math.nan
    if not abs(number) < 1e15 or (whole and not number.is_integer()):
        raise ValueError(f"{text!r} is not {'a whole number' if whole else 'a number'}")
    return number
