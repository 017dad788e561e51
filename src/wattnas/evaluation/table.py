"""Scoring candidates by looking them up in a table."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import pandas as pd

from wattnas.budget.clock import Clock
from wattnas.engine.evaluator import Evaluation
from wattnas.runs.records import Candidate, Stage, TableReading
from wattnas.spaces.space import Design
from wattnas.spaces.table_space import row_of


class TableEvaluator:
    """A query reveals one row, less its test accuracy. Nothing is known before it is paid for."""

    capacity = rungs = 1
    forecasts, exploring_seconds = (), math.inf

    def __init__(self, results: pd.DataFrame, clock: Clock) -> None:
        self._results, self._clock = results, clock

    def seconds_left(self) -> float:
        return self._clock.left

    def usage(self, design: Design, *, timed: bool = True) -> float:
        return 0.0

    def has_time_for(self, candidate: Candidate) -> bool:
        return False

    def has_time_to_spare(self, finalists: Sequence[Candidate]) -> bool:
        return True

    def plan(self, candidate: Candidate, seed: int) -> Callable[[], Evaluation]:
        row = result_of(self._results, candidate)
        macs, parameters = (int(row[key]) if key in row else None for key in ("macs", "parameters"))
        reading = TableReading(
            row.get("joules_per_image"), row.get("seconds_per_image"), row.get("watts")
        )
        looked_up = replace(
            candidate,
            design=replace(candidate.design, macs=macs, parameters=parameters),
            stages=(Stage(row["target"], seconds=row.get("train_seconds")),),
            energy=None if reading == TableReading(None, None, None) else reading,
        )
        return lambda: (looked_up, None)


def result_of(results: pd.DataFrame, candidate: Candidate) -> dict[str, float]:
    row = results.iloc[row_of(candidate.design)]
    return {str(name): float(value) for name, value in row.items() if not math.isnan(value)}
