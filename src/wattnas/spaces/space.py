"""What a search needs of a space, whether a grammar or a table."""

from collections.abc import Hashable
from dataclasses import dataclass
from random import Random
from typing import Protocol


@dataclass(frozen=True)
class Design:
    """A point of a space, with what is known of it for free.

    `genotype` is text that only its own space reads. `effort` is the work of training on one
    image. `remarks` say where the architecture differs from what the genotype spelled.
    """

    architecture: str
    genotype: str | None = None
    mutations: tuple[str, ...] = ()
    macs: int | None = None
    parameters: int | None = None
    effort: int | None = None
    depth: int | None = None
    remarks: tuple[str, ...] = ()
    middle_point: int | None = None

    @property
    def models(self) -> int:
        """With a `middle_point`, there are an early network and a cascade besides the full one."""
        return 1 if self.middle_point is None else 3


class Space(Protocol):
    @property
    def size(self) -> int | None:
        """The number of designs, where they can be listed."""

    def sample(self, rng: Random) -> Design:
        """A design drawn at random."""

    def sample_many(self, count: int, rng: Random) -> list[Design]:
        """Designs drawn at random; asking for `size` gives each one once."""

    def identity(self, design: Design) -> Hashable:
        """Equal for designs that are the same network."""

    def mutate(self, parent: Design, rng: Random) -> Design:
        """A design near `parent`. It may turn out to be the same one."""
