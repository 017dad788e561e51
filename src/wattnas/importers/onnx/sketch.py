"""The layers that an ONNX file's steps became, and how they are merged into an architecture."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from wattnas.architecture import operations as op
from wattnas.architecture.network import Architecture
from wattnas.architecture.operations import Shape
from wattnas.architecture.phenotype import IMAGE, LayerText, Phenotype
from wattnas.importers.onnx.trace import Array

_LINEAR = ("conv", "depthwise", "fc")
_SWAPS_WITH_MAX_POOL = ("relu", "relu6", "leaky_relu", "elu", "selu", "sigmoid", "tanh")


@dataclass(eq=False)
class Sketch:
    """A layer with its weights. `kind` is a layer type, `image`, or `affine` for a x + b.

    A layer of several weighted steps has its weights in `parts`, in running order.
    """

    kind: str
    inputs: list["Sketch"]
    shape: Shape
    options: dict[str, object] = field(default_factory=dict)
    weights: dict[str, Array] = field(default_factory=dict)
    parts: list["Sketch"] = field(default_factory=list)
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        self.depth = max((source.depth + 1 for source in self.inputs), default=0)

    @classmethod
    def passing_on(cls, inputs: list["Sketch"], shape: Shape) -> Self:
        """Return a layer that only joins its inputs and passes them on."""
        return cls("dropout", inputs, shape, {"rate": 0})

    @property
    def act(self) -> object:
        return self.options.get("act", "linear")

    @property
    def is_dense(self) -> bool:
        """Whether this is a dense layer, or a 1x1 convolution of a single pixel."""
        is_pointwise = self.kind == "conv" and self.options["filter-shape"] == 1
        return self.kind == "fc" or (is_pointwise and self.inputs[0].shape[:2] == (1, 1))


def squeeze_excite(source: Sketch, gate: Sketch, channels: Array) -> Sketch | None:
    """Return the product of both as one layer, or None if `gate` is no squeeze-and-excite gate.

    `channels` gives the gate's channel for each channel of `source`.
    """
    chain: list[Sketch] = []
    while gate.kind != "pool-global" and len(gate.inputs) == 1:
        chain.insert(0, replace(gate, options=dict(gate.options), weights=dict(gate.weights)))
        [gate] = gate.inputs
    parts = chain[:1]
    for layer in chain[1:]:
        if not _absorb(parts[-1], layer):
            parts.append(layer)
    if gate.inputs != [source] or [part.is_dense for part in parts] != [True, True]:
        return None
    for part, rows in zip(parts, (np.arange(parts[0].shape[-1]), channels), strict=True):
        matrix = part.weights["weight"].reshape(part.shape[-1], -1, 1, 1)
        bias = part.weights.get("bias", np.zeros(len(matrix)))
        part.weights = {"weight": matrix[rows], "bias": bias[rows]}
    options = {"squeeze": parts[0].shape[-1], "act": parts[0].act, "gate": parts[1].act}
    return Sketch("channel-gate", [source], source.shape, options, parts=parts)


def assemble(output: Sketch, settings: dict[str, str]) -> tuple[Architecture, dict[str, Array]]:
    """Return the network that ends in the dense layer `output`, and its weights by name."""
    image, *layers = _in_running_order(_merged(output))
    for layer in layers[:-1]:
        if layer.kind == "fc" and layer.inputs == [image]:  # It must not act on each pixel alone.
            layer.inputs = [Sketch.passing_on([image], image.shape)]
    image, *layers = _in_running_order(layers[-1])
    position = {layer: at for at, layer in enumerate([image, *layers], IMAGE)}
    texts = tuple(_text(layer, [position[source] for source in layer.inputs]) for layer in layers)
    phenotype = str(Phenotype(texts, settings))
    architecture = Architecture.parse(phenotype, image.shape, output.shape[-1])

    factor, offset = _as_affine(image)
    weights = {"mean": -offset / factor, "deviation": 1 / factor}
    weighted = (
        index
        for index, node in enumerate(architecture.nodes[1:])
        if isinstance(node.operation, op.Convolution | op.Dense | op.Norm)
    )
    parts = (part for layer in layers for part in layer.parts or [layer] if part.weights)
    for index, layer in zip(weighted, parts, strict=True):
        weights |= {f"steps.{index}.{name}": values for name, values in layer.weights.items()}
    return architecture, {
        name: np.array(values, np.float32, order="C") for name, values in weights.items()
    }


def norm_weights(
    scale: Array, shift: Array, mean: Array, variance: Array, epsilon: float
) -> dict[str, Array]:
    """Return the weights with which our batch norm, of fixed epsilon, equals one with `epsilon`."""
    scale = scale * np.sqrt((variance + op.NORM_EPSILON) / (variance + epsilon))
    return {"scale": scale, "shift": shift, "mean": mean, "variance": variance}


def affine_weights(factor: Array, offset: Array) -> dict[str, Array]:
    """Return the weights with which a batch norm computes `factor` x + `offset`."""
    return norm_weights(factor, offset, np.zeros_like(factor), np.ones_like(factor), 0)


def _as_affine(layer: Sketch) -> tuple[Array, Array]:
    weights = layer.weights
    factor = weights["scale"] / np.sqrt(weights["variance"] + op.NORM_EPSILON)
    return factor, weights["shift"] - weights["mean"] * factor


def _text(layer: Sketch, inputs: list[int]) -> LayerText:
    options = {key: str(value) for key, value in layer.options.items()}
    if layer.kind in _LINEAR:
        options["bias"] = str("bias" in layer.weights)
    return LayerText("batch-norm" if layer.kind == "affine" else layer.kind, options, tuple(inputs))


def _merged(output: Sketch) -> Sketch:
    """Merge each layer into the one before it, where that is possible and nothing else reads it."""
    layers = _in_running_order(output)
    readers = Counter(source for layer in layers for source in layer.inputs)
    became: dict[Sketch, Sketch] = {}
    for layer in layers[1:]:
        layer.inputs = [became.get(source, source) for source in layer.inputs]
        host = source = layer.inputs[0]
        if source.kind == "pool-max" and layer.act in _SWAPS_WITH_MAX_POOL:
            host = source.inputs[0]
        if readers[source] == 1 == readers[host] and _absorb(host, layer):
            became[layer], readers[source] = source, readers[layer]
    return became.get(output, output)


def _absorb(host: Sketch, layer: Sketch) -> bool:
    if host.act != "linear":
        return False
    if layer.kind == "activation" and host.kind in (*_LINEAR, "add"):
        host.options["act"] = layer.act
        return True
    if layer.kind not in ("affine", "batch-norm"):
        return False
    factor, offset = _as_affine(layer)
    if host.kind in _LINEAR:
        kernel, bias = host.weights["weight"], host.weights.get("bias", 0)
        host.weights = {"weight": (kernel.T * factor).T, "bias": bias * factor + offset}
        return True
    # A batch norm on the image has learnt its statistics, so it does not say how pixels are scaled.
    scales_pixels = host.kind == "image" and layer.kind == "affine" and factor.all()
    if scales_pixels or host.kind in ("affine", "batch-norm"):
        host.weights["scale"] = host.weights["scale"] * factor
        host.weights["shift"] = host.weights["shift"] * factor + offset
        return True
    return False


def _in_running_order(output: Sketch) -> list[Sketch]:
    """Order the layers depth first, as an architecture does, so that weights match its nodes."""
    ordered: dict[Sketch, None] = {}
    stack = [(output, False)]
    while stack:
        layer, is_ready = stack.pop()
        if is_ready:
            ordered[layer] = None
        elif layer not in ordered:
            stack += [(layer, True), *((source, False) for source in reversed(layer.inputs))]
    return list(ordered)
