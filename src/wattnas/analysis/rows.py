"""Candidates as rows, which always have every column that figures and statistics read."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePath

import numpy as np
import pandas as pd

from wattnas.analysis.metrics import METRICS
from wattnas.architecture.graph import parse_graph
from wattnas.deploy.target import DeployTarget
from wattnas.energy.reading import ESTIMATE, EnergyReading
from wattnas.errors import UserError
from wattnas.runs.records import Candidate, Reading

SHARE = "share:"
"""Starts the name of a column that holds the share of one kind of layer."""

_NUMBERS = [*METRICS, "generation", "parent", "predicted_low", "predicted_high"]
_OTHERS = ["id", "architecture", "status", "failure", "energy_source", "finalist", "mutations"]
_LAYER = re.compile(r"(?:^|\s)layer:(\S+)")


def rows_of(candidates: Iterable[Candidate], data: str) -> pd.DataFrame:
    """Each one's summary and what follows from it. What is unknown or infinite is NaN."""
    frame = pd.DataFrame([_row(candidate, data) for candidate in candidates])
    frame = frame.reindex(columns=frame.columns.union([*_OTHERS, "meter", "device"], sort=False))
    numbers = frame.reindex(columns=_NUMBERS)
    for name in numbers.select_dtypes(exclude="number"):  # A strategy's notes can be anything.
        numbers[name] = pd.to_numeric(numbers[name], errors="coerce")
    values = numbers.to_numpy(float)
    numbers = pd.DataFrame(np.where(np.isfinite(values), values, np.nan), columns=_NUMBERS)
    hidden = (numbers["layers"] - 1).clip(lower=1)
    numbers["early_layers"] = ((numbers["middle_point"] + 1) / hidden).clip(upper=1)
    frame = pd.concat([frame.drop(columns=_NUMBERS, errors="ignore"), numbers], axis=1)
    return frame.astype({"id": int, "finalist": bool}).assign(evaluation=lambda f: f["id"] + 1)


def stacked(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The rows of several runs as one frame, even if there are none."""
    if filled := [frame for frame in frames if len(frame)]:
        return pd.concat(filled, ignore_index=True)
    numbers = dict.fromkeys(("run", "step", "valid_decimals", "test_decimals"), 0)
    flags = dict.fromkeys(("on_front", "doubted", "finalist_at_chance"), False)
    return rows_of([], "").assign(experiment="", metric="", **numbers, **flags)


def meter_of(reading: Reading, data: str) -> str:
    """Where a reading of energy comes from. Those with the same text compare."""
    if not isinstance(reading, EnergyReading):
        return f"from {_table_name(data)}"
    how = "estimated" if reading.source == ESTIMATE else f"read from {reading.source}"
    return f"{how} on {_target_name(reading)}"


def _target_name(reading: EnergyReading) -> str:
    """Name the device, and whatever else of the target is not the default."""
    target = DeployTarget.of(reading)
    usual = vars(DeployTarget(target.device))
    unusual = (
        f"{key.replace('_', ' ')} {value}"
        for key, value in vars(target).items()
        if value != usual[key]
    )
    return ", ".join([target.device, *unusual])


def layer_kinds(architecture: str) -> list[str]:
    """A phenotype's layers or a cell's operations; nothing if the text is neither."""
    if kinds := _LAYER.findall(architecture):
        return kinds
    try:
        return list(parse_graph(architecture).operations[1:-1])
    except UserError:
        return []


def _row(candidate: Candidate, data: str) -> dict[str, object]:
    kinds, reading = layer_kinds(candidate.design.architecture), candidate.latest_energy
    stages = (*candidate.stages, *([candidate.final.stage] if candidate.final else []))
    seconds = [stage.seconds for stage in stages if stage.seconds is not None]
    device = _table_name(data) if reading else ""
    device = _target_name(reading) if isinstance(reading, EnergyReading) else device
    return {
        **candidate.summary(),
        **{SHARE + kind: count / len(kinds) for kind, count in Counter(kinds).items()},
        "layers": len(kinds) or None,
        "kinds": " ".join(kinds),
        "train_seconds": sum(seconds) if seconds else None,
        "meter": meter_of(reading, data) if reading else "",
        "device": device,
    }


@lru_cache(maxsize=64)
def _table_name(data: str) -> str:
    """With its folder, because two boards' tables are easily named alike."""
    return "/".join(PurePath(data).parts[-2:])
