"""A model in int8, scored and measured beside the float model that it came from."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from wattnas.analysis.wording import marked, quantity
from wattnas.data.images import ImageData, Split
from wattnas.deploy.cost_models import LocalCostModel
from wattnas.deploy.quantise import quantise
from wattnas.deploy.target import DeployTarget
from wattnas.energy.meter import Meter
from wattnas.energy.reading import EnergyReading
from wattnas.errors import UserError
from wattnas.inference.model import OnnxModel
from wattnas.inference.part import PartName
from wattnas.orchestration.resume import OtherDataError
from wattnas.orchestration.run_data import reload
from wattnas.runs.choosing import first_assured, valid_accuracy
from wattnas.runs.records import Limits
from wattnas.runs.run import RunRecord
from wattnas.settings.model import settings_of
from wattnas.training import metrics

if TYPE_CHECKING:
    from wattnas.api.results import Pick

logger = logging.getLogger(__name__)

_CLEAR_LOSS, _RUINOUS_LOSS = 0.01, 0.05  # of validation accuracy
_CLEAR_CHANGE = 0.05  # of the float model's time


@dataclass(frozen=True)
class Version:
    """An ONNX file and how it does on this machine. Only a finalist has a `test_accuracy`."""

    onnx: bytes = field(repr=False)
    valid_accuracy: float
    test_accuracy: float | None
    energy: EnergyReading


@dataclass(frozen=True)
class Quantisation:
    """A model in both number types, with the `limits` of its run.

    If the run's costs are those of `other_target`, this machine cannot check those limits.
    """

    float32: Version
    int8: Version
    limits: Limits
    other_target: DeployTarget | None = None

    @property
    def drawbacks(self) -> list[str]:
        """A sentence for each reason to think again before using int8. Test data has no say."""
        found = self.broken_limits
        if self.other_target and (self.limits.joules or self.limits.seconds):
            device = self.other_target.device
            found.append(f"The run's limits are for {device}, so they were not checked here.")
        ratio = self.int8.energy.seconds_per_image / self.float32.energy.seconds_per_image
        if ratio > 1 - _CLEAR_CHANGE:
            verdict = "slower" if ratio > 1 + _CLEAR_CHANGE else "no faster"
            found.append(
                f"int8 is {verdict} for this model on this machine: "
                f"it takes {ratio:.2f} times as long as float32."
            )
        before, after = self.float32.valid_accuracy, self.int8.valid_accuracy
        if before - after > _CLEAR_LOSS:
            found.append(
                f"int8 is less accurate for this model, by {100 * (before - after):.0f} in 100 "
                "on validation."
            )
        return found

    @property
    def broken_limits(self) -> list[str]:
        """A sentence for each limit that int8 breaks here. The search checked only float32."""
        before, after = self.float32.energy, self.int8.energy
        costs = (
            ("J", self.limits.joules, before.joules_per_image, after.joules_per_image),
            ("s", self.limits.seconds, before.seconds_per_image, after.seconds_per_image),
        )
        return [
            f"int8 is over the run's limit of {quantity(most, unit)} an image on this machine: "
            f"it takes {marked(quantity(int8, unit), after.source if unit == 'J' else None)}, "
            f"and float32 {quantity(float32, unit)}."
            for unit, most, float32, int8 in costs
            if most and int8 > most and not self.other_target
        ]


class Quantiser:
    """Quantises one `part` of models of `run`. `source` is its data, or None for where that was."""

    def __init__(self, run: RunRecord, source: Any, part: PartName) -> None:
        if part == "cascade":
            raise UserError("A cascade cannot be quantised. Choose --part full or early.")
        self.run, self.part, self._source = run, part, source

    def __call__(self, pick: "Pick") -> Quantisation:
        """Quantise, score and measure `pick`. Only a finalist is scored on the test data."""
        float32 = pick.onnx(self.part)
        int8 = quantise(float32, self._data.train.images)
        before, after = self._cost_model.measure([float32, int8])  # in turns, so that they compare
        reading = pick.record.latest_energy
        target = DeployTarget.of(reading) if isinstance(reading, EnergyReading) else None
        return Quantisation(
            self._version(pick, float32, before),
            self._version(pick, int8, replace(after, number_type="int8")),
            self.run.header.limits,
            None if target == self._cost_model.target else target,
        )

    def _version(self, pick: "Pick", file: bytes, reading: EnergyReading) -> Version:
        def accuracy(split: Split) -> float:
            predicted = OnnxModel(file).probabilities(split.images).argmax(1)
            return metrics.score(settings_of(self.run).metric, split.labels, predicted)

        tested = accuracy(self._data.test) if pick.finalist else None
        return Version(file, accuracy(self._data.valid), tested, reading)

    @cached_property
    def _cost_model(self) -> LocalCostModel:
        meter = Meter("cpu", self.run.ledger.power or settings_of(self.run).power)
        if meter.advice:
            logger.info(meter.advice)
        target = DeployTarget(meter.hardware, batch_size=settings_of(self.run).measuring_batch or 1)
        return LocalCostModel(target, meter, self._data.valid.images)

    @cached_property
    def _data(self) -> ImageData:
        """The very splits that the run had, so that no held-out image is used to calibrate."""
        folder, place = self.run.folder, self.run.header.data.source
        advice = "Give the run's images with --data (in Python, data=)."
        try:
            return reload(place if self._source is None else self._source, self.run)
        except OtherDataError:
            raise UserError(
                f"These are not the images and labels that {folder} was searched on "
                f"({place}, as it was then). {advice}"
            ) from None
        except UserError as error:
            if self._source is not None:
                raise
            raise UserError(
                f"int8 needs the data of {folder}, and {place} cannot be loaded. {advice}"
            ) from error


def first_fit(
    chosen: "Pick", front: list["Pick"], min_accuracy: float, quantise: Quantiser
) -> tuple["Pick", Quantisation]:
    """The first int8 model that is within the run's limits, has `min_accuracy`, and is not ruined.

    `chosen` is tried first, then the dearer models of `front`, and then the cheaper ones.
    """
    run, at = quantise.run, front.index(chosen)
    faults: list[str] = []

    def acceptable() -> Iterator[tuple[tuple["Pick", Quantisation], float]]:
        for pick in (*front[at:], *reversed(front[:at])):
            if valid_accuracy(pick.record, quantise.part) < min_accuracy:
                continue
            result = quantise(pick)
            accuracy = result.int8.valid_accuracy
            least = max(min_accuracy, result.float32.valid_accuracy - _RUINOUS_LOSS)
            if result.broken_limits:
                faults.append(f"For {pick.id}, {result.broken_limits[0]}")
            elif accuracy < least or run.estimator.is_at_chance(accuracy):
                faults.append(f"In int8, {pick.id} has only {accuracy:.4f} on validation.")
            else:
                yield (pick, result), accuracy

    if not (found := first_assured(run, acceptable(), min_accuracy)):
        wanted = f" and reaches {min_accuracy:g}" * bool(min_accuracy)
        raise UserError(
            f"No int8 model of {run.folder} keeps its accuracy and the run's limits{wanted}. "
            f"{' '.join(faults[:1])}\n"
            f"Leave out --int8, or write that file all the same with --id {chosen.id}."
        )
    if found[0] != chosen:
        unassured = f"In int8, {chosen.id} is not assured of {min_accuracy:g}."
        logger.warning(f"{faults[0] if faults else unassured} This is {found[0].id} instead.")
    return found
