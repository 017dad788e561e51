"""Measuring on a worker that has the target's hardware. Such a worker needs no torch."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from wattnas.deploy.cost_models import Files, LocalCostModel, UnmeasuredError
from wattnas.deploy.target import DeployTarget
from wattnas.energy.meter import Meter
from wattnas.energy.reading import EnergyReading
from wattnas.errors import UserError
from wattnas.workers.config import Failure, WorkerConfig

if TYPE_CHECKING:
    from wattnas.workers.pool import WorkerPool

IMAGES = "valid_images.npy"
"""The one file of the data that measuring needs."""


@dataclass(frozen=True)
class MeasureTask:
    """Measures `files` on a worker within `seconds`. With None, it only times them quickly."""

    target: DeployTarget
    files: Files
    seconds: float | None

    def __call__(self, config: WorkerConfig) -> list[EnergyReading] | Failure:
        model = _local_model(self.target, config)
        try:
            if self.seconds is None:
                return model.estimate(self.files)
            return model.measure(self.files, self.seconds)
        except UserError as error:  # A network that this device cannot run is of no use on it.
            return Failure(f"unmeasured: {' '.join(str(error).split())}")


@dataclass(frozen=True)
class RemoteCostModel:
    """Has one of the pool's workers measure, and raises `UnmeasuredError` if that fails."""

    target: DeployTarget
    pool: "WorkerPool"

    @property
    def source(self) -> str:
        return self.pool.measuring_slot.source

    def estimate(self, files: Files) -> list[EnergyReading]:
        return self._call(MeasureTask(self.target, files, None))

    def measure(self, files: Files, seconds: float | None = None) -> list[EnergyReading]:
        assert seconds is not None
        return self._call(MeasureTask(self.target, files, seconds))

    def _call(self, task: MeasureTask) -> list[EnergyReading]:
        # A GPU is timed by elapsed time, so even a quick timing needs it quiet.
        is_quick = task.seconds is None and not self.pool.measuring_slot.gpu
        seconds = len(task.files) * self.target.batch_size + 2 * (task.seconds or 0)
        readings = self.pool.call(task, seconds, "timing" if is_quick else "quiet")
        if isinstance(readings, Failure):
            raise UnmeasuredError(readings.reason)
        return readings


@lru_cache(maxsize=1)
def _local_model(target: DeployTarget, config: WorkerConfig) -> LocalCostModel:
    slot = config.slot
    meter = Meter(slot.device, config.power, gpu_uuid=slot.gpu, gpu_name=slot.hardware)
    return LocalCostModel(target, meter, np.load(config.data_folder / IMAGES, mmap_mode="c"))
