"""What a model is deployed on, and so what its cost belongs to."""

from dataclasses import dataclass
from typing import Self

from wattnas.energy.reading import EnergyReading

ONNX_RUNTIME, TORCH = "onnxruntime", "torch"


@dataclass(frozen=True)
class DeployTarget:
    """Costs compare only if their targets are equal.

    `device` is the hardware as its maker names it, and `runtime` is a key of `RUNTIMES`.
    `number_type` is None for a user's own file, which is measured as it is.
    """

    device: str
    runtime: str = ONNX_RUNTIME
    number_type: str | None = "float32"
    threads: int = 1
    batch_size: int = 1

    @classmethod
    def of(cls, reading: EnergyReading) -> Self:
        """Return the target on which a run took `reading`. The runtime's version does not count."""
        runtime, number_type = reading.runtime.partition(" ")[0], reading.number_type or "float32"
        return cls(reading.device, runtime, number_type, reading.threads, reading.batch_size)
