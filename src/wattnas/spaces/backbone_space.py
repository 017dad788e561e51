"""Trained networks that are cut short, given a new head and an input size, and fine-tuned."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from random import Random
from typing import NamedTuple, Self

from wattnas.architecture import operations as op
from wattnas.architecture.layers import InvertedResidual
from wattnas.architecture.network import Architecture, build_layers, in_running_order
from wattnas.architecture.phenotype import LayerText, Phenotype
from wattnas.architecture.recipe import FineTune
from wattnas.fitted import FINE_TUNING_RATE
from wattnas.spaces.input_sizes import InputSize, size_token
from wattnas.spaces.space import Design, Space

START_MODEL = "start"
"""The name of the start model as a backbone."""

_FEWEST_LAYERS, _MOST_ENDS = 3, 32
# The shares of the layers that stay frozen. The second is for networks that the budget finds large.
_FROZEN_SHARES = (0.55, 0.75)
_RATE_WITHOUT_NORMS = FINE_TUNING_RATE / 4  # An ONNX file has its norms folded away.
_POOLED = "layer:pool-global layer:fc"


class End(NamedTuple):
    """The first `layers` of a backbone, and after them the layers of a `head`.

    The head's first `extra_nodes` are still the backbone's own.
    """

    layers: int
    head: str
    extra_nodes: int = 0


class Cut(NamedTuple):
    """The genes of a design: a backbone's name, the index of one of its ends, and an input size."""

    backbone: str
    end: int
    size: InputSize

    @classmethod
    def of(cls, design: Design) -> Self:
        assert design.genotype
        backbone, end, height, width = design.genotype.split()
        return cls(backbone, int(end), (int(height), int(width)))


@dataclass(frozen=True)
class Source:
    """A whole trained network, and the rising input `sizes` at which its cuts are tried."""

    architecture: Architecture
    sizes: Sequence[InputSize]

    @cached_property
    def ends(self) -> list[End]:
        """Where the network can be cut, from shallow to deep."""
        ends = [*_ends(self.architecture)]
        return ends[:: -math.ceil(len(ends) / _MOST_ENDS)][::-1]

    def last_maps(self, size: InputSize) -> tuple[str, list[int]]:
        """Return the whole network for inputs of `size`, and the node of each end's last map."""
        layers, whole = self.architecture.layers, self.architecture.nodes
        _, outputs = build_layers(layers, (*size, whole[0].channels), whole[-1].channels, [])
        nodes = in_running_order(outputs[len(layers) - 1])
        maps = {at: node for at, node in outputs.items() if len(node.shape) == 3 and node in nodes}
        lasts = (maps[max(at for at in maps if at < end.layers)] for end in self.ends)
        places = [
            nodes.index(last) + end.extra_nodes for last, end in zip(lasts, self.ends, strict=True)
        ]
        return _spelled(layers, "", {}, size), places


class BackboneSpace(Space):
    """Every end of every one of `sources`, at each of its sizes.

    A design whose training cost would be above `affordable` has more of its layers frozen. With
    `partition`, each design has an early output.
    """

    origin = size = None

    def __init__(self, sources: Mapping[str, Source], affordable: float, partition: bool) -> None:
        self.sources, self._affordable, self._partition = sources, affordable, partition
        self.design = cache(self._design)

    def sample(self, rng: Random) -> Design:
        name, source = rng.choice([*self.sources.items()])
        return self.design(Cut(name, rng.randrange(len(source.ends)), rng.choice(source.sizes)))

    def sample_many(self, count: int, rng: Random) -> list[Design]:
        return [self.sample(rng) for _ in range(count)]

    def identity(self, design: Design) -> str:
        return design.architecture

    def descends_from_origin(self, design: Design) -> bool:
        return design.backbone == START_MODEL

    def mutate(self, parent: Design, rng: Random) -> Design:
        """Move the end or the size by a step, or take the like end of another backbone."""
        cut, mutation = Cut.of(parent), rng.choice(("move_cut", "resize_input", "swap_backbone"))
        source, step = self.sources[cut.backbone], rng.choice((-2, -1, 1, 2))
        if mutation == "move_cut":
            cut = cut._replace(end=min(max(cut.end + step, 0), len(source.ends) - 1))
        elif mutation == "resize_input":
            place = min(max(source.sizes.index(cut.size) + step, 0), len(source.sizes) - 1)
            cut = cut._replace(size=source.sizes[place])
        else:
            name, other = rng.choice([*self.sources.items()])
            size = min(other.sizes, key=lambda each: abs(each[0] - cut.size[0]))
            cut = Cut(name, cut.end * len(other.ends) // len(source.ends), size)
        return replace(self.design(cut), mutations=(mutation,))

    def _design(self, cut: Cut) -> Design:
        whole, end = (source := self.sources[cut.backbone]).architecture, source.ends[cut.end]
        for share in _FROZEN_SHARES:
            settings = fine_tuning_recipe(whole, frozen := round(share * end.layers)).tokens()
            settings |= {"middle_point": str(frozen)} if self._partition else {}
            text = _spelled(whole.layers[: end.layers], end.head, settings, cut.size)
            architecture = Architecture.parse(text, whole.image_shape, whole.nodes[-1].channels)
            if architecture.training_cost <= self._affordable:
                break
        genotype = " ".join(map(str, (cut.backbone, cut.end, *cut.size)))
        return replace(Design.of(architecture), genotype=genotype, backbone=cut.backbone)


def fine_tuning_recipe(trained: Architecture, frozen: int) -> FineTune:
    """Return the recipe for going on from a network. It names the backbone that that came from."""
    backbone = trained.recipe.backbone if isinstance(trained.recipe, FineTune) else None
    operations = (node.operation for node in trained.nodes)
    has_norms = any(isinstance(each, op.Convolution) and each.norm for each in operations)
    rate = FINE_TUNING_RATE if has_norms else _RATE_WITHOUT_NORMS
    return FineTune(backbone=backbone, frozen=frozen, lr=rate)


def _spelled(
    layers: Sequence[LayerText], head: str, settings: dict[str, str], size: InputSize
) -> str:
    return f"{Phenotype(tuple(layers), {})} {head} {Phenotype((), settings)} {size_token(size)}"


def _ends(architecture: Architecture) -> Iterator[End]:
    """Yield an end after each layer whose map is all that the later layers read.

    An inverted block's output is narrow and linear, which a plain head reads poorly. So a second
    head keeps the expansion of the next block, which is already trained to read it. A network
    without a global pool also ends in its own head.
    """
    layers, nodes = architecture.layers, architecture.nodes
    _, outputs = build_layers(layers, architecture.image_shape, nodes[-1].channels, [])
    is_pooled = False
    for count in range(min(_FEWEST_LAYERS, len(layers) // 2), len(layers)):
        shape, following = outputs[count - 1].shape, layers[count]
        is_skipped = any(min(layer.inputs) < count - 1 for layer in layers[count:])
        if is_skipped or len(shape) == 1 or shape[:2] == (1, 1):
            continue
        yield End(count, _POOLED)
        is_pooled = outputs[count].shape == (1, 1, shape[-1])
        if following.kind == InvertedResidual.kind:
            block = InvertedResidual.read(following.options, "")
            if block.hidden and not block.first_filter:
                options = f"num-filters:{block.hidden} filter-shape:1 act:{block.act}"
                yield End(count, f"layer:conv-norm {options} {_POOLED}", extra_nodes=1)
    if not is_pooled:
        yield End(len(layers) - 1, str(layers[-1]))
