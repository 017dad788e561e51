"""What a meter reports. Standard library only, so that reading a run back is instant."""

from dataclasses import dataclass

ESTIMATE = "estimate"
"""The source of a figure that comes from time and an assumed wattage, not from a sensor."""


@dataclass(frozen=True)
class EnergyReading:
    """The cost of inference. Readings compare only if they share a source and a target."""

    joules_per_image: float
    seconds_per_image: float
    watts: float
    """A sensor's mean draw during inference; in an estimate, the draw at a fixed serving rate."""
    source: str
    """`estimate`, or the sensor: `nvml`, `amdsmi`, `rapl` or `apple`."""
    device: str
    """The hardware, as its maker names it."""
    runtime: str
    batch_size: int
    threads: int
    spread: float | None
    """The interquartile range of the windows over their median; None after a single window."""
    number_type: str | None = None
    """The number type of the model's weights. It is None for a file that a user gave."""


@dataclass(frozen=True)
class Spending:
    """The energy and wall-clock time that a piece of work has used so far."""

    joules: float
    seconds: float
    source: str
