"""The assumptions that turn time into energy where there is no sensor."""

import math
from dataclasses import asdict, dataclass

from wattnas.errors import UserError


@dataclass(frozen=True)
class PowerModel:
    """Round figures for a desktop machine. They scale estimates and never reorder them."""

    core_watts: float = 10.0
    """The draw of one busy CPU core."""
    gpu_watts: float = 250.0
    """The draw of one busy GPU."""
    idle_watts: float = 30.0
    """The draw of a server that is waiting for requests."""
    images_per_second: float = 14_700.0
    """The serving rate at which the reference network (477 µs on one core) draws 100 W."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not (0 < value < math.inf or (name == "idle_watts" and value == 0)):
                raise UserError(f"{name} is {value}. Give a number above zero.")

    def serving_watts(self, joules_per_image: float) -> float:
        """The estimated draw of a machine that serves a network at the fixed rate."""
        return self.idle_watts + joules_per_image * self.images_per_second
