"""Figures as text for people. Standard library only."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

from wattnas.energy.reading import ESTIMATE

UNKNOWN = "-"

_PREFIXES = {-3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G"}


def quantity(value: float | None, unit: str = "") -> str:
    """Three digits and an SI prefix, as in `186 µJ`."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    value = float(f"{value:.3g}")
    power = min(max(math.floor(math.log10(abs(value) or 1) / 3), -3), 3)
    return f"{value / 1000**power:.4g} {_PREFIXES[power]}{unit}".strip()


def number(value: float | None, form: str = ".4g") -> str:
    return UNKNOWN if value is None or not math.isfinite(value) else format(value, form)


def marked(text: str, source: str | None) -> str:
    """`text`, which gives joules or watts from `source`, with a mark if it is an estimate."""
    return text + " (est.)" * (source == ESTIMATE and text != UNKNOWN)


def energy(joules: float | None, source: str | None) -> str:
    return marked(quantity(joules, "J"), source)


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def runs_named(numbers: Sequence[int]) -> str:
    """Return `run 2`, or `runs 0, 1`."""
    return f"run{'s' * (len(numbers) != 1)} {', '.join(map(str, numbers))}"


def file_stem(*names: str) -> str:
    """Return `names` joined by hyphens, with only the characters that any file system takes."""
    return "-".join(re.findall(r"\w+", " ".join(names)))


def capitalised(text: str) -> str:
    """With a capital first letter. The others stay as they are, as in `Macro F1`."""
    return text[:1].upper() + text[1:]


def settings_lines(settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each setting that has a value, by the dotted name that `--set` takes."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from settings_lines(value, f"{prefix}{key}.")
        elif value not in (None, []):
            yield prefix + key, str(value)
