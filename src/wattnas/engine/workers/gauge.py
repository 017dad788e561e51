"""The bench of a worker that only measures. It is handed ONNX files, and needs no torch."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from wattnas.energy.meter import Meter, Workload
from wattnas.energy.reading import EnergyReading
from wattnas.errors import UserError
from wattnas.inference.model import OnnxModel
from wattnas.training.bench import Failure, Setup

_Result = TypeVar("_Result")

IMAGES = "valid_images.npy"
"""The one file of the data that it needs."""


class Gauge:
    def __init__(self, setup: Setup) -> None:
        self._images = np.load(setup.data_folder / IMAGES, mmap_mode="c")
        self._meter, self._batch_size = Meter("cpu", setup.power), setup.batch_size

    def attempt(self, task: Callable[["Gauge"], _Result]) -> _Result | Failure:
        """A network that this device cannot run is of no use on it."""
        try:
            return task(self)
        except (MemoryError, UserError) as error:
            return Failure(f"unmeasured: {' '.join(str(error).split()) or 'out of memory'}")

    def quote(self, models: Sequence[bytes]) -> list[EnergyReading]:
        return [self._meter.estimate(self._workload(model)) for model in models]

    def measure(self, models: Sequence[bytes], seconds: float) -> list[EnergyReading]:
        return self._meter.measure([*map(self._workload, models)], seconds)

    def _workload(self, model: bytes) -> Workload:
        return OnnxModel(model).workload(self._images, self._batch_size)
