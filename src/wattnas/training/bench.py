"""How a worker is set up, and how its work can fail. A worker without torch needs these too."""

from dataclasses import dataclass
from pathlib import Path

from wattnas.energy.power import PowerModel
from wattnas.training.metrics import Metric


@dataclass(frozen=True)
class Setup:
    """What is the same for every job of a run on one worker.

    `batch_size` is that of measurements. `layers` is a pickle that brings a user's own kinds of
    layer to the worker. The last four are each worker's own: `memory_bytes` is its share of the
    device, and one that never `trains` only measures.
    """

    data_folder: Path
    metric: Metric
    power: PowerModel
    batch_size: int
    layers: bytes | None = None
    cascade_tolerance: float = 0.0

    device: str = "cpu"
    memory_bytes: int = 0
    most_threads: int = 1
    trains: bool = True


@dataclass(frozen=True)
class Failure:
    """A bad candidate, which is a result and not an error."""

    reason: str
