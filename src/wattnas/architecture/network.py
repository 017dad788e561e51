"""A phenotype applied to an image shape: exactly the network that is trained and exported."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import prod
from typing import Self

from wattnas import fitted
from wattnas.architecture import operations as op
from wattnas.architecture.layers import FullyConnected, Layer, layer_named
from wattnas.architecture.operations import MisfitError, Node, Shape, Window
from wattnas.architecture.options import Options
from wattnas.architecture.phenotype import IMAGE, LayerText, Phenotype
from wattnas.architecture.recipe import FineTune, Recipe, read_recipe
from wattnas.errors import UserError

MAX_PARAMETERS = MAX_ACTIVATIONS = 10**9
MAX_INPUT = 1024  # pixels a side, which is also the limit of a resize rule
_PAST_COUNTING = 10**18  # Widths that multiply layer after layer would soon overflow a float.
UNUSED_KEY = "has no use for"


@dataclass(frozen=True)
class Architecture:
    """Two phenotypes that build the same network have the same `str()`.

    `nodes` run in order, from the image to the logits. `notes` say where the network differs from
    the phenotype that it was read from. With a `middle_point`, `early` is the network that is cut
    after that layer: all its nodes but its own output layer are among `nodes`. Training leaves the
    first `frozen_steps` nodes after the image as they are. With an `input_size`, the network reads
    images of that height and width, and not at the working size of its data.
    """

    layers: tuple[LayerText, ...]
    recipe: Recipe
    nodes: tuple[Node, ...]
    notes: tuple[str, ...]
    middle_point: int | None = None
    early: "Architecture | None" = None
    frozen_steps: int = 0
    input_size: tuple[int, int] | None = None

    @classmethod
    def parse(cls, text: str, image_shape: Shape, classes: int) -> Self:
        """Build `text` for images of (height, width, channels); the last layer gets `classes`."""
        phenotype = Phenotype.parse(text)
        settings = dict(phenotype.settings)
        wanted_cut = settings.pop("middle_point", None)
        image_shape = input_shape(phenotype, image_shape)
        size = op.plane(image_shape) if settings.pop("input_size", None) else None
        recipe = read_recipe(settings)
        notes = list(_ignored(settings, recipe, "The recipe"))
        built, outputs = build_layers(phenotype.layers, image_shape, classes, notes)
        *hidden, last = _needed(built)
        cut = _cut(wanted_cut, hidden, notes)
        full = cls(_reachable(built), recipe, in_running_order(outputs[last]), tuple(notes))
        full = replace(full, input_size=size)
        if isinstance(recipe, FineTune) and (frozen := hidden[: recipe.frozen]):
            full = replace(full, frozen_steps=full.nodes.index(outputs[frozen[-1]]))
        if cut is None:
            return full
        head = outputs[cut].flattened().then(outputs[last].operation)
        layers = {at: built[at] for at in hidden if at <= cut}
        layers[last] = replace(built[last], inputs=(cut,))
        early = cls(_reachable(layers), recipe, in_running_order(head), (), input_size=size)
        return replace(full, middle_point=hidden.index(cut), early=early)

    def __str__(self) -> str:
        cut = {"middle_point": str(self.middle_point)} if self.early else {}
        size = {"input_size": "{}x{}".format(*self.input_size)} if self.input_size else {}
        return str(Phenotype(self.layers, self.recipe.tokens() | cut | size))

    @property
    def full(self) -> Self:
        """Without the early output."""
        return replace(self, middle_point=None, early=None)

    @property
    def image_shape(self) -> Shape:
        return self.nodes[0].shape

    @cached_property
    def parameters(self) -> int:
        """Trainable weights."""
        return sum(node.parameters for node in self.nodes[1:])

    @cached_property
    def macs(self) -> int:
        """Multiply-accumulates of the convolutions and dense layers, for one image."""
        return sum(node.macs for node in self.nodes[1:])

    @cached_property
    def activations(self) -> int:
        """Values computed for one image, all of which training holds in memory."""
        return sum(map(_activations, self.nodes))

    @cached_property
    def depth(self) -> int:
        """The layers that mix channels, on the longest path from the image to the logits."""
        depths: dict[Node, int] = {}
        for node in self.nodes:
            mixes = isinstance(node.operation, op.Dense) or (
                isinstance(node.operation, op.Convolution) and node.operation.groups == 1
            )
            depths[node] = max((depths[source] for source in node.inputs), default=0) + mixes
        return depths[self.nodes[-1]]

    @property
    def training_cost(self) -> int:
        """The work of training on one image, in multiply-accumulates that take as long."""
        early_head = (
            (1 + fitted.COST_OF_A_PARAMETER) * self.early.nodes[-1].parameters if self.early else 0
        )
        costs = [*map(_training_cost, self.nodes)]
        own, frozen = float(sum(costs)), sum(costs[: self.frozen_steps + 1])
        if isinstance(self.recipe, FineTune):
            own = fitted.COST_OF_A_FINE_TUNED_LAYER * (own - frozen)
            own += fitted.COST_OF_A_FROZEN_LAYER * frozen
        return round(own) + early_head + fitted.COST_OF_AN_IMAGE

    def within_size(self) -> Self:
        """Return a network that a user gave, or raise `UserError` if it is too large."""
        for what, count, limit in (
            ("parameters", self.parameters, MAX_PARAMETERS),
            ("activations for one image", self.activations, MAX_ACTIVATIONS),
        ):
            if count > limit:
                raise UserError(
                    f"The network has {count:,} {what}, and the limit is {limit:,}. "
                    "Make its layers narrower, or pool earlier."
                )
        return self

    def wiring(self) -> Iterator[tuple[Node, list[int]]]:
        """Each node after the image, with the positions of its inputs in `nodes`."""
        position = {node: index for index, node in enumerate(self.nodes)}
        for node in self.nodes[1:]:
            yield node, [position[source] for source in node.inputs]


def input_shape(phenotype: Phenotype, image_shape: Shape) -> Shape:
    """Return the shape that a network reads: that of the images, unless it has an `input_size`."""
    if not (text := phenotype.settings.get("input_size")):
        return image_shape
    match = re.fullmatch("([0-9]{1,4})x([0-9]{1,4})", text.lower())
    size = (int(match[1]), int(match[2])) if match else (0, 0)
    if not 1 <= min(size) <= max(size) <= MAX_INPUT:
        raise UserError(f"input_size:{text} is no size. Give HEIGHTxWIDTH, each 1 to {MAX_INPUT}.")
    return (*size, image_shape[-1])


def build_layers(
    layers: Sequence[LayerText], image_shape: Shape, classes: int, notes: list[str]
) -> tuple[dict[int, LayerText], dict[int, Node]]:
    """The layers that fit and their outputs, by position. The others go as in Fast-DENSER."""
    outputs = {IMAGE: Node(op.Operation(), (), image_shape)}
    built: dict[int, LayerText] = {}
    for position, text in enumerate(layers):
        place = f"Layer {position} ({text.kind})"
        is_last = position == len(layers) - 1
        layer = _read_output(text, classes, place, notes) if is_last else _read(text, place)
        notes.extend(_ignored(text.options, layer, place))

        inputs = tuple(source for source in text.inputs if source in outputs)
        if not inputs:
            dropped = text.inputs[0] if len(text.inputs) == 1 else position
            inputs = (max(source for source in outputs if source < dropped),)
        try:
            source = (_add if layer.joins == "add" else _merge)([outputs[at] for at in inputs])
            reads_one_layer = len(inputs) == 1 and inputs != (IMAGE,)
            if isinstance(layer, FullyConnected) and (reads_one_layer or is_last):
                source = source.flattened()
            layer = layer.fitted(source.shape)
            # The last softmax belongs to the loss in training, and to the exported file.
            output = (layer.but(act="linear") if is_last else layer).build(source)
            outputs[position] = _checked(output, place)
        except MisfitError as reason:
            notes.append(f"{place} is dropped: {reason}.")
        else:
            built[position] = LayerText(layer.kind, layer.tokens(), inputs)
    return built, outputs


def _activations(node: Node) -> int:
    is_pooled = isinstance(node.operation, op.Convolution) and node.operation.pool
    return prod(node.shape) * (5 if is_pooled else 1)


def _training_cost(node: Node) -> int:
    weighted = node.macs + fitted.COST_OF_A_PARAMETER * node.parameters if node.inputs else 0
    return weighted + fitted.COST_OF_AN_ACTIVATION * _activations(node)


def _cut(wanted: str | None, hidden: list[int], notes: list[str]) -> int | None:
    """The hidden layer that feeds the early output: the one asked for, or the nearest before it."""
    if wanted is None:
        return None
    if not re.fullmatch("[0-9]{1,9}", wanted):
        raise UserError(f"middle_point:{wanted} is no layer. Give a position, counting from 0.")
    if not hidden:
        notes.append("There is no hidden layer, and so no early output.")
        return None
    cut = max((at for at in hidden if at <= int(wanted)), default=hidden[0])
    if cut != int(wanted):
        notes.append(f"Layer {wanted} is no hidden layer, so the early output reads layer {cut}.")
    return cut


def _checked(output: object, place: str) -> Node:
    if not isinstance(output, Node):
        raise UserError(f"{place} built {output!r}. Return source.then(...) from its build method.")
    if prod(output.shape) > _PAST_COUNTING:
        raise UserError(f"{place} is far too wide for any machine. Make it narrower.")
    return output


def _read(text: LayerText, place: str) -> Layer:
    return layer_named(text.kind).read(text.options, place)


def _read_output(text: LayerText, classes: int, place: str, notes: list[str]) -> Layer:
    if text.kind != FullyConnected.kind:
        _read(text, place)
        raise UserError(f"{place} is the last one. End the network with layer:fc act:softmax.")
    required = {"act": "softmax", "num-units": str(classes)}
    for key, value in required.items():
        if text.options.get(key, value).lower() not in (value, "classes"):
            notes.append(f"{place} gives the {classes} probabilities, so it has {key}:{value}.")
    return FullyConnected.read({**text.options, **required}, place)


def _ignored(tokens: Mapping[str, str], options: Options, place: str) -> Iterator[str]:
    return (f"{place} {UNUSED_KEY} {key}." for key in options.unknown(tokens))


def _add(sources: list[Node]) -> Node:
    return reduce(lambda total, source: total.then(op.Combine("add"), source), sources)


def _merge(sources: list[Node]) -> Node:
    """Join on channels, after max-pooling larger maps down to the smallest."""
    if len(sources) == 1:
        return sources[0]
    if any(len(source.shape) == 1 for source in sources):
        first, *others = (source.flattened() for source in sources)
        return first.then(op.Concatenate(), *others)
    height, width = (min(source.shape[axis] for source in sources) for axis in (0, 1))

    def shrunk(source: Node) -> Node:
        rows, columns = op.plane(source.shape)
        stride = min(rows // height, columns // width)
        size = (rows - (height - 1) * stride, columns - (width - 1) * stride)
        return source if size == (1, 1) else source.then(op.Pool("max", Window(size, stride)))

    first, *others = map(shrunk, sources)
    return first.then(op.Concatenate(), *others)


def _needed(built: dict[int, LayerText]) -> list[int]:
    """The positions of the last layer and of all that it depends on, in order."""
    needed = {max(built)}
    for position in reversed(built):
        if position in needed:
            needed.update(built[position].inputs)
    return sorted(needed - {IMAGE})


def _reachable(built: dict[int, LayerText]) -> tuple[LayerText, ...]:
    """The layers that the output depends on, numbered afresh."""
    needed = _needed(built)
    number = {position: index for index, position in enumerate([IMAGE, *needed], IMAGE)}
    return tuple(
        replace(built[at], inputs=tuple(number[source] for source in built[at].inputs))
        for at in needed
    )


def in_running_order(output: Node) -> tuple[Node, ...]:
    """Return the nodes that `output` depends on, each after its inputs, and then `output`."""
    ordered: dict[Node, None] = {}
    stack = [output]
    while stack:
        if waiting := [source for source in stack[-1].inputs if source not in ordered]:
            stack.append(waiting[0])
        else:
            ordered[stack.pop()] = None
    return tuple(ordered)
