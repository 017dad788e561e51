"""A model in int8, examined beside the float model that it came from."""

import logging
from dataclasses import dataclass, field
from typing import Any

from wattnas.analysis.wording import marked, quantity
from wattnas.data.images import ImageData, Split
from wattnas.data.load import load_images
from wattnas.energy.meter import Meter
from wattnas.energy.reading import EnergyReading
from wattnas.engine.settings import Settings
from wattnas.errors import UserError
from wattnas.inference.model import OnnxModel
from wattnas.runs.records import Limits
from wattnas.runs.run import Run
from wattnas.training import metrics
from wattnas.training.quantise import quantise

logger = logging.getLogger(__name__)

_CLEAR_LOSS = 0.01  # of validation accuracy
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
    """`limits` are the run's."""

    float32: Version
    int8: Version
    limits: Limits

    @property
    def drawbacks(self) -> list[str]:
        """A sentence for each reason to think again before using int8. Test data has no say."""
        found = self._broken_limits()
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
                "int8 is clearly less accurate for this model: "
                f"{after:.2%} on validation, where float32 has {before:.2%}."
            )
        return found

    def _broken_limits(self) -> list[str]:
        """The search held only the float model to them, and perhaps on another machine."""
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
            if most and int8 > most
        ]


def quantise_and_compare(model: bytes, run: Run, source: Any, *, tested: bool) -> Quantisation:
    """`source` is the run's data, or None to look where it was. `tested` allows the test data."""
    settings = Settings.model_validate(run.header.settings)
    data = _reload(run, settings, source)
    files = model, quantise(model, data.train.images)
    models = [OnnxModel(file) for file in files]
    meter = Meter("cpu", run.ledger.power or settings.power)
    if meter.advice:
        logger.info(meter.advice)
    readings = meter.measure([each.workload(data.valid.images) for each in models])

    def accuracy(model: OnnxModel, split: Split) -> float:
        predicted = model.probabilities(split.images).argmax(1)
        return metrics.score(settings.metric, split.labels, predicted)

    float32, int8 = (
        Version(
            onnx=file,
            valid_accuracy=accuracy(each, data.valid),
            test_accuracy=accuracy(each, data.test) if tested else None,
            energy=reading,
        )
        for file, each, reading in zip(files, models, readings, strict=True)
    )
    return Quantisation(float32, int8, run.header.limits)


def _reload(run: Run, settings: Settings, source: Any) -> ImageData:
    """The very splits that the run had, so that no held-out image is used to calibrate."""
    facts = run.header.data
    advice = "Give the run's images with --data (in Python, data=)."
    try:
        data = load_images(
            facts.source if source is None else source,
            size=settings.size,
            seed=settings.splitting_seed,
            valid_fraction=settings.valid_fraction,
            test_fraction=settings.test_fraction,
        )
    except UserError as error:
        if source is not None:
            raise
        raise UserError(
            f"int8 needs the data of {run.folder}, and {facts.source} cannot be loaded. {advice}"
        ) from error
    if (data.fingerprint, data.classes) != (facts.fingerprint, facts.classes):
        raise UserError(
            f"These are not the images and labels that {run.folder} was searched on "
            f"({facts.source}, as it was then). {advice}"
        )
    return data
