"""The one way to get the time and energy of a model: hand its file to a cost model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from wattnas.data.pixels.resize import Pixels
from wattnas.deploy.runtimes import RUNTIMES
from wattnas.deploy.target import DeployTarget
from wattnas.energy.meter import Meter, Workload
from wattnas.energy.reading import EnergyReading

Files = Sequence[bytes | Path]


class UnmeasuredError(Exception):
    """The target gave no cost for a candidate. The message is the reason."""


class CostModel(Protocol):
    """Gives the cost on `target` of files that the target's runtime has written."""

    @property
    def target(self) -> DeployTarget: ...

    @property
    def source(self) -> str:
        """The source of `measure`'s readings: a sensor's name, or `estimate`."""

    def estimate(self, files: Files) -> list[EnergyReading]:
        """Return a quick timing of each file, for which other workers may stay busy."""

    def measure(self, files: Files, seconds: float | None = None) -> list[EnergyReading]:
        """Return readings by the full protocol, taken in turns and within `seconds`."""


@dataclass(frozen=True)
class LocalCostModel:
    """Measures in this process, on `images` or else on noise.

    `size` is the side of that noise, for a model that leaves it free.
    """

    target: DeployTarget
    meter: Meter
    images: Pixels | None = None
    size: int | None = None

    @property
    def source(self) -> str:
        return self.meter.source

    def estimate(self, files: Files) -> list[EnergyReading]:
        return self._of_the_target([self.meter.estimate(self._workload(file)) for file in files])

    def measure(self, files: Files, seconds: float | None = None) -> list[EnergyReading]:
        return self._of_the_target(self.meter.measure([*map(self._workload, files)], seconds))

    def _workload(self, file: bytes | Path) -> Workload:
        model = RUNTIMES[self.target.runtime].load(file, self.meter.device, self.target.threads)
        return model.workload(self.images, self.target.batch_size, self.size)

    def _of_the_target(self, readings: list[EnergyReading]) -> list[EnergyReading]:
        device, number_type = self.target.device, self.target.number_type
        return [replace(each, device=device, number_type=number_type) for each in readings]
