"""Networks from scratch and cuts of backbones, as one space."""

from collections.abc import Hashable
from dataclasses import dataclass
from random import Random

from wattnas.spaces.backbone_space import BackboneSpace
from wattnas.spaces.space import Design, Space


@dataclass(frozen=True)
class JointSpace:
    """A random design is from either family with equal chance. A mutation keeps the family."""

    from_scratch: Space
    backbones: BackboneSpace

    size = None

    @property
    def origin(self) -> Design | None:
        return self.from_scratch.origin

    def sample(self, rng: Random) -> Design:
        return rng.choice((self.from_scratch, self.backbones)).sample(rng)

    def sample_many(self, count: int, rng: Random) -> list[Design]:
        return [self.sample(rng) for _ in range(count)]

    def identity(self, design: Design) -> Hashable:
        return self._family(design).identity(design)

    def mutate(self, parent: Design, rng: Random) -> Design:
        """A start model has no genes here, so its child is a random cut."""
        if not parent.genotype:
            return self.backbones.sample(rng)
        return self._family(parent).mutate(parent, rng)

    def descends_from_origin(self, design: Design) -> bool:
        return self._family(design).descends_from_origin(design)

    def modules(self, design: Design) -> list[tuple[str, str]]:
        return self._family(design).modules(design)

    def _family(self, design: Design) -> Space:
        return self.from_scratch if design.genotype and not design.backbone else self.backbones
