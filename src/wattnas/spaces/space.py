"""What a search needs of a space, whether a grammar or a table."""

from collections.abc import Hashable
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING, Annotated, Protocol, Self

from pydantic import ConfigDict, Field

if TYPE_CHECKING:
    from wattnas.architecture.network import Architecture


@dataclass(frozen=True)
class Design:
    """A point of a space, with what is known of it for free.

    `genotype` is text that only its own space reads. `training_cost` is the work of training on one
    image. `remarks` say where the architecture differs from what the genotype spelled. `backbone`
    names the trained network that the design was cut from, or is None for one from scratch.
    """

    __pydantic_config__ = ConfigDict(serialize_by_alias=True)

    architecture: str
    genotype: str | None = None
    mutations: tuple[str, ...] = ()
    macs: int | None = None
    parameters: int | None = None
    training_cost: Annotated[int | None, Field(alias="effort")] = None  # its stored name
    depth: int | None = None
    remarks: tuple[str, ...] = ()
    middle_point: int | None = None
    backbone: str | None = None
    activations: int | None = None

    @classmethod
    def of(cls, architecture: "Architecture") -> Self:
        """Return the design of a network, with its counts and without a genotype."""
        return cls(
            str(architecture),
            macs=architecture.macs,
            parameters=architecture.parameters,
            training_cost=architecture.training_cost,
            depth=architecture.depth,
            remarks=architecture.notes,
            middle_point=architecture.middle_point,
            activations=architecture.activations,
        )

    @property
    def input_size(self) -> str | None:
        """The network's own input, as HEIGHTxWIDTH, unless it reads the run's working size."""
        return self.architecture.partition(" input_size:")[2] or None

    @property
    def models(self) -> int:
        """With a `middle_point`, there are an early network and a cascade besides the full one."""
        return 1 if self.middle_point is None else 3


class Space(Protocol):
    """The designs of a space of networks are phenotypes, and each has a `training_cost`."""

    @property
    def origin(self) -> Design | None:
        """The model that the search starts from, if there is one."""

    def descends_from_origin(self, design: Design) -> bool:
        return False

    def modules(self, design: Design) -> list[tuple[str, str]]:
        """Return the rule and the layers of each module, if the design is made of modules."""
        return []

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
