"""Named sets of settings: the three experiments of the Cortês thesis."""

from typing import Any

from wattnas.errors import UserError, suggest
from wattnas.spaces.grammar_space import DENSER_GRAMMAR

_BASELINE = {
    "strategy": "denser",
    "grammar": DENSER_GRAMMAR,
    "generations": 150,
    "train_time": "10m",
    "finishing_share": 0.25,
    "finalists": 3,
}
_POWER = _BASELINE | {"fitness": "f3", "partition": True, "module_archive": True}
_SKIP = _POWER | {
    "levels_back": 5,
    "mutations": {"add_connection": 0.15, "remove_connection": 0.15},
}

PRESETS: dict[str, dict[str, Any]] = {
    "denser-baseline": _BASELINE,
    "denser-power": _POWER,
    "denser-skip": _SKIP,
}


def preset(name: object) -> dict[str, Any]:
    if (name := str(name).strip().lower()) not in PRESETS:
        raise UserError(f"There is no preset named {name}. {suggest(name, PRESETS)}")
    return PRESETS[name]
