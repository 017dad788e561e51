"""The models that one training of a partitioned network gives. Standard library only."""

from dataclasses import dataclass
from typing import Literal

from wattnas.energy.reading import EnergyReading

PartName = Literal["full", "early", "cascade"]
"""The whole network; the one that is cut at `middle_point`; and one file that holds both, and
runs the rest only where the early output is in doubt."""


@dataclass(frozen=True)
class PartResult:
    """The results of one part of a network. Only a finalist's parts have a `test_accuracy`.

    A cascade answers early where its highest probability is at least `threshold`, as it is for
    `early_share` of the validation images. Its `macs` are the mean over all validation images.
    """

    valid_accuracy: float
    macs: int
    parameters: int
    energy: EnergyReading | None = None
    test_accuracy: float | None = None
    threshold: float | None = None
    early_share: float | None = None
