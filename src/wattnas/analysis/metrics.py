"""The figures that can be charted or tested, and which readings of them compare."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from wattnas.analysis import wording
from wattnas.energy.reading import ESTIMATE
from wattnas.inference.part import PartName
from wattnas.runs.records import Cost
from wattnas.runs.scores import Score

Unit = Literal["%", "J", "W", "s", "count", ""]

_MOST_DECIMALS = 2


@dataclass(frozen=True)
class Metric:
    """A column of a run's rows.

    Two values compare only if their rows agree in the column `basis`. `scale` names the axis that
    it shares with its kin, such as the same figure of another partition. `decimals` are
    those of a percentage.
    """

    key: str
    name: str
    unit: Unit = ""
    basis: Literal["meter", "device"] | None = None
    scale: str | None = None
    decimals: int = _MOST_DECIMALS

    @property
    def is_score(self) -> bool:
        return self.key.endswith("_accuracy")

    def within(self, rows: pd.DataFrame) -> "Metric":
        """A score under the name of its metric in `rows`, with the digits that they support."""
        if not self.is_score:
            return self
        word, scale = score_name(rows), self.scale
        decimals = rows["test_decimals" if "test_" in self.key else "valid_decimals"]
        return replace(
            self,
            name=self.name.replace("accuracy", word),
            scale=scale and scale.replace("accuracy", word),
            decimals=int(decimals.min()) if len(rows) else self.decimals,
        )

    def averaged(self) -> "Metric":
        """The same figure as a mean over several models, which supports one more digit."""
        return replace(self, decimals=min(self.decimals + 1, _MOST_DECIMALS))

    @property
    def axis(self) -> str:
        return self.scale or self.name

    @property
    def pattern(self) -> str:
        """As a d3 format, which `suffix` follows."""
        return {"%": ".2~%", "": ".4~g"}.get(self.unit, ".3~s")

    @property
    def suffix(self) -> str:
        return self.unit if self.unit in ("J", "W", "s") else ""

    def label(self, rows: pd.DataFrame) -> str:
        return self.within(rows).name + self.remark(rows)

    def remark(self, rows: pd.DataFrame) -> str:
        estimated = self.basis == "meter" and rows["energy_source"].eq(ESTIMATE).any()
        return " (estimated)" if estimated else ""

    def text(self, value: float | None, source: str | None = None) -> str:
        if value is None or not math.isfinite(value):
            return wording.UNKNOWN
        if self.unit == "%":
            return Score(value, decimals=self.decimals).percent
        if self.unit == "s" and value >= 60:
            return wording.duration(value)
        text = wording.quantity(value, self.suffix) if self.unit else wording.number(value)
        return wording.marked(text, source) if self.basis == "meter" else text

    def of(self, part: PartName) -> "Metric":
        """The same figure of one partition."""
        if part == "full":
            return self
        return replace(self, key=f"{part}_{self.key}", name=f"{self.name}, {part}", scale=self.axis)


ACCURACY = Metric("valid_accuracy", "Validation accuracy", "%")
JOULES = Metric("joules_per_image", "Energy per image", "J", "meter")
WATTS = Metric("watts", "Power", "W", "meter")
SECONDS = Metric("seconds_per_image", "Time per image", "s", "device")
MACS = Metric("macs", "Multiply-accumulates", "count")
PARAMETERS = Metric("parameters", "Parameters", "count")
TEST_ACCURACY = Metric("test_accuracy", "Test accuracy", "%")
FITNESS = Metric("fitness", "Fitness")
LAYERS = Metric("layers", "Layers")
CUT = Metric("middle_point", "Cut point")
EARLY_LAYERS = Metric("early_layers", "Hidden layers before the cut", "%")
PREDICTED = Metric("predicted_accuracy", "Predicted accuracy", "%", scale=ACCURACY.name)
EVALUATION = Metric("evaluation", "Evaluation")

OF_EACH_PART = (ACCURACY, JOULES, WATTS, SECONDS, MACS, PARAMETERS)

METRICS = {
    metric.key: metric
    for metric in (
        FITNESS,
        *OF_EACH_PART,
        LAYERS,
        TEST_ACCURACY,
        PREDICTED,
        Metric("train_seconds", "Training time", "s"),
        Metric("epochs", "Epochs"),
        Metric("images_trained", "Images trained on", "count"),
        CUT,
        EARLY_LAYERS,
        *(metric.of("early") for metric in OF_EACH_PART),
        *(metric.of("cascade") for metric in OF_EACH_PART),
        Metric("cascade_early_share", "Images answered early", "%"),
    )
}

COSTS: dict[Cost, Metric] = {
    "energy": JOULES,
    "time": SECONDS,
    "macs": MACS,
    "parameters": PARAMETERS,
}


def score_name(rows: pd.DataFrame) -> str:
    """The name of the metric by which all `rows` were scored, or else a neutral word."""
    names = rows["metric"].unique()
    return str(names[0]) if len(names) == 1 else "score"


def recorded(rows: pd.DataFrame) -> list[Metric]:
    """The metrics of which `rows` hold a value."""
    counts = rows[[*METRICS]].count()
    return [metric for key, metric in METRICS.items() if counts[key]]


def by_basis(rows: pd.DataFrame, *metrics: Metric) -> dict[str, pd.DataFrame]:
    """`rows` in groups within which `metrics` compare, the largest first.

    Rows with no reading conflict with none, so they are in every group.
    """
    bases = {metric.basis for metric in metrics}
    column = next((name for name in ("meter", "device") if name in bases), None)
    if column is None:
        return {"": rows}
    names = [str(name) for name in rows[column].value_counts().index if name] or [""]
    if len(names) == 1:
        return {names[0]: rows}
    return {name: rows[rows[column].isin([name, ""])] for name in names}
