"""Trained networks that are cut short, given a new head and an input size, and fine-tuned."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from random import Random
from typing import NamedTuple, Self

from wattnas.architecture.layers import InvertedResidual
from wattnas.architecture.network import Architecture, build_layers, in_running_order
from wattnas.architecture.operations import Shape
from wattnas.architecture.phenotype import LayerText, Phenotype
from wattnas.architecture.recipe import FineTune
from wattnas.spaces.input_sizes import Size
from wattnas.spaces.space import Design, Space

START_MODEL = "start"
"""The name of the start model as a backbone."""

_FEWEST_LAYERS, _MOST_CUTS = 3, 20
# The shares of the layers that stay frozen. The second is for networks that the budget finds large.
_FROZEN_SHARES = (0.4, 0.75)


class End(NamedTuple):
    """The first `layers` of a backbone, and the layers of a `head`, which end in an output layer.

    The head's output layer reads, pooled, the value that the whole backbone has at `node`.
    """

    layers: int
    head: str
    node: int


class Cut(NamedTuple):
    """The genes of a design: a backbone's name, the index of one of its ends, and an input size."""

    backbone: str
    end: int
    size: Size

    @classmethod
    def of(cls, design: Design) -> Self:
        assert design.genotype
        backbone, end, height, width = design.genotype.split()
        return cls(backbone, int(end), (int(height), int(width)))


@dataclass(frozen=True)
class Source:
    """A whole trained network, with the `ends` at which it can be cut, from shallow to deep."""

    architecture: Architecture
    ends: tuple[End, ...]

    @classmethod
    def of(cls, architecture: Architecture) -> Self:
        ends = [*_ends(architecture)]
        return cls(architecture, (*ends[:: -(len(ends) // (2 * _MOST_CUTS) + 1)][::-1],))

    def at(self, size: Size) -> str:
        """Return the phenotype of the layers that any end needs, under a plain head."""
        layers = self.architecture.layers[: self.ends[-1].layers]
        return _spelled(layers, _POOLED, {}, size)


_POOLED = "layer:pool-global layer:fc"


class BackboneSpace(Space):
    """Every end of every one of `sources`, at each of `sizes`.

    A design whose training cost would be above `affordable` has more of its layers frozen.
    """

    origin = size = None

    def __init__(
        self,
        sources: Mapping[str, Source],
        sizes: Sequence[Size],
        image_shape: Shape,
        classes: int,
        affordable: float,
    ) -> None:
        self.sources, self.sizes = sources, sizes
        self._image_shape, self._classes, self._affordable = image_shape, classes, affordable
        self.design = cache(self._design)

    def sample(self, rng: Random) -> Design:
        name = rng.choice([*self.sources])
        end = rng.randrange(len(self.sources[name].ends))
        return self.design(Cut(name, end, rng.choice(self.sizes)))

    def sample_many(self, count: int, rng: Random) -> list[Design]:
        return [self.sample(rng) for _ in range(count)]

    def identity(self, design: Design) -> str:
        return design.architecture

    def descends_from_origin(self, design: Design) -> bool:
        return design.backbone == START_MODEL

    def mutate(self, parent: Design, rng: Random) -> Design:
        """Move the end or the size by a step, or take the like end of another backbone."""
        cut, mutation = Cut.of(parent), rng.choice(("move_cut", "resize_input", "swap_backbone"))
        ends, step = len(self.sources[cut.backbone].ends), rng.choice((-2, -1, 1, 2))
        if mutation == "move_cut":
            cut = cut._replace(end=min(max(cut.end + step, 0), ends - 1))
        elif mutation == "resize_input":
            place = min(max(self.sizes.index(cut.size) + step, 0), len(self.sizes) - 1)
            cut = cut._replace(size=self.sizes[place])
        else:
            name = rng.choice([*self.sources])
            cut = Cut(name, cut.end * len(self.sources[name].ends) // ends, cut.size)
        return replace(self.design(cut), mutations=(mutation,))

    def _design(self, cut: Cut) -> Design:
        whole, end = (source := self.sources[cut.backbone]).architecture, source.ends[cut.end]
        published = whole.recipe.backbone if isinstance(whole.recipe, FineTune) else None
        for share in _FROZEN_SHARES:
            recipe = FineTune(backbone=published, frozen=round(share * end.layers))
            text = _spelled(whole.layers[: end.layers], end.head, recipe.tokens(), cut.size)
            architecture = Architecture.parse(text, self._image_shape, self._classes)
            if architecture.training_cost <= self._affordable:
                break
        genotype = " ".join(map(str, (cut.backbone, cut.end, *cut.size)))
        return replace(Design.of(architecture), genotype=genotype, backbone=cut.backbone)


def _spelled(layers: Sequence[LayerText], head: str, recipe: dict[str, str], size: Size) -> str:
    settings = Phenotype((), recipe | {"input_size": "{}x{}".format(*size)})
    return f"{Phenotype(tuple(layers), {})} {head} {settings}"


def _ends(architecture: Architecture) -> Iterator[End]:
    """Yield an end after each layer whose map is all that the later layers read.

    An inverted block's output is narrow and linear, which a plain head reads poorly. So a second
    head keeps the expansion of the next block, which is already trained to read it.
    """
    layers, nodes = architecture.layers, architecture.nodes
    _, outputs = build_layers(layers, architecture.image_shape, nodes[-1].channels, [])
    places = {node: at for at, node in enumerate(in_running_order(outputs[len(layers) - 1]))}
    for count in range(min(_FEWEST_LAYERS, len(layers) - 1), len(layers)):
        output, following = outputs[count - 1], layers[count]
        is_narrowest = all(min(layer.inputs) >= count - 1 for layer in layers[count:])
        if not is_narrowest or len(output.shape) == 1 or output.shape[:2] == (1, 1):
            continue
        yield End(count, _POOLED, places[output])
        if following.kind == InvertedResidual.kind:
            block = InvertedResidual.read(following.options, "")
            if block.hidden and not block.first_filter:
                options = f"num-filters:{block.hidden} filter-shape:1 act:{block.act}"
                yield End(count, f"layer:conv-norm {options} {_POOLED}", places[output] + 1)
