"""Writing an architecture directly as an ONNX file. It takes a millisecond and needs no torch."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from wattnas.architecture import operations as op
from wattnas.architecture.backbones import BACKBONES, LICENCE
from wattnas.architecture.network import Architecture
from wattnas.architecture.operations import ActivationName, Node, Window
from wattnas.architecture.recipe import FineTune
from wattnas.inference.card import CASCADE_KEY, ModelCard
from wattnas.inference.part import PartName
from wattnas.training.partition import partition

Weights = Mapping[str, NDArray[Any]]
"""The state of a `Network`, by name."""

_OPERATORS = {"hard_sigmoid": "HardSigmoid", "hard_swish": "HardSwish", "exponential": "Exp"}
_OPSET = 17
_IR_VERSION = 8  # This is the oldest version with that opset, so old runtimes open the file.


def to_onnx(
    architecture: Architecture,
    saved_weights: bytes,
    card: ModelCard,
    part: PartName = "full",
    threshold: float | None = None,
) -> bytes:
    """Return a model that maps uint8 `images` [N, H, W, C] to `probabilities` [N, classes].

    A cascade answers early where the highest early probability is at least `threshold`.
    """
    first, first_weights = partition(architecture, saved_weights, early=part != "full")
    weights, graph, image = safetensors.numpy.load(first_weights), _Graph(), first.nodes[0]
    values = {image: graph.normalised("images", weights)}
    graph.probabilities(first, weights, values)
    card = replace(card, resize=card.resize.at(image.shape))
    metadata = {**card.to_metadata(), "architecture": str(first)}
    if isinstance(recipe := architecture.recipe, FineTune) and recipe.backbone:
        metadata |= {"backbone": BACKBONES[recipe.backbone].repository, "backbone_licence": LICENCE}
    if part == "cascade":
        assert threshold is not None
        _add_late_branch(
            graph, architecture, safetensors.numpy.load(saved_weights), values, threshold
        )
        metadata |= {"architecture": str(architecture), CASCADE_KEY: repr(threshold)}
    graph.nodes[-1].output[0] = "probabilities"

    source = helper.make_tensor_value_info("images", TensorProto.UINT8, ["N", *image.shape])
    model = helper.make_model(
        graph.finished("wattnas", [source], classes=first.nodes[-1].channels),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="wattnas",
    )
    helper.set_model_props(model, metadata)
    return bytes(model.SerializeToString())


def _add_late_branch(
    graph: "_Graph",
    architecture: Architecture,
    weights: Weights,
    values: dict[Node, str],
    threshold: float,
) -> None:
    """Add the rest of the network, which runs only on images whose early answer is unsure."""
    early, limit = graph.nodes[-1].output[0], graph.constant(threshold)
    confidence = graph.add("ReduceMax", early, axes=[1], keepdims=0)
    any_unsure = graph.add("Less", graph.add("ReduceMin", confidence, keepdims=0), limit)

    late, sure = _Graph("late_"), _Graph("sure_")
    rows = late.add("NonZero", late.add("Less", confidence, limit))
    places, rows = late.add("Transpose", rows), late.add("ReduceMax", rows, axes=[0], keepdims=0)
    read = [each for node in architecture.nodes if node not in values for each in node.inputs]
    unsure = {node: late.add("Gather", values[node], rows) for node in values if node in read}
    late.add("ScatterND", early, places, late.probabilities(architecture, weights, values | unsure))
    sure.add("Identity", early)
    classes = architecture.nodes[-1].channels
    branches = late.finished("late", [], classes), sure.finished("sure", [], classes)
    graph.add("If", any_unsure, then_branch=branches[0], else_branch=branches[1])


class _Graph:
    """A graph collects ONNX nodes. Each method returns the name of its result; maps are NCHW.

    `prefix` keeps the names in a branch different from those in the graph around it.
    """

    def __init__(self, prefix: str = "") -> None:
        self.nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._prefix = prefix

    def finished(self, name: str, inputs: list[ValueInfoProto], classes: int) -> GraphProto:
        """Return the ONNX graph, with the last node's result as its output."""
        output = self.nodes[-1].output[0]
        result = helper.make_tensor_value_info(output, TensorProto.FLOAT, ["N", classes])
        return helper.make_graph(self.nodes, name, inputs, [result], self._constants)

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self._prefix}{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, values: ArrayLike) -> str:
        name = f"{self._prefix}weights_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def probabilities(
        self, architecture: Architecture, weights: Weights, values: dict[Node, str]
    ) -> str:
        """Add the nodes that `values` lacks, record their names in it, and end with a softmax."""
        for index, node in enumerate(architecture.nodes[1:]):
            if node not in values:
                prefix = f"steps.{index}."
                own = {k.removeprefix(prefix): weights[k] for k in weights if k.startswith(prefix)}
                values[node] = self.step(node, [values[source] for source in node.inputs], own)
        return self.add("Softmax", values[architecture.nodes[-1]])

    def normalised(self, images: str, weights: Weights) -> str:
        x = self.add("Transpose", images, perm=[0, 3, 1, 2])
        x = self.add("Cast", x, to=TensorProto.FLOAT)
        x = self.add("Sub", x, self.constant(weights["mean"][:, None, None]))
        return self.add("Mul", x, self.constant(1 / weights["deviation"][:, None, None]))

    def step(self, node: Node, inputs: list[str], weights: Weights) -> str:
        x = inputs[0]
        match operation := node.operation:
            case op.Convolution():
                return self.convolution(x, operation, weights)
            case op.Dense():
                terms = [self.constant(weights[k]) for k in ("weight", "bias") if k in weights]
                return self.add("Gemm", x, *terms, transB=1)
            case op.Norm():
                terms = [self.constant(weights[k]) for k in ("scale", "shift", "mean", "variance")]
                return self.add("BatchNormalization", x, *terms, epsilon=op.NORM_EPSILON)
            case op.Dropout():
                return x
            case op.Activation(name):
                return self.activation(x, name)
            case op.Pool("mean", window) if window == Window(op.plane(node.inputs[0].shape)):
                return self.add("GlobalAveragePool", x)
            case op.Pool():
                return self.pool(x, operation)
            case op.Flatten():
                return self.add("Flatten", self.add("Transpose", x, perm=[0, 2, 3, 1]))
            case op.Concatenate():
                return self.add("Concat", *inputs, axis=1)
            case op.Combine(how):
                return self.add("Add" if how == "add" else "Mul", *inputs)
        raise NotImplementedError(operation)

    def convolution(self, x: str, operation: op.Convolution, weights: Weights) -> str:
        kernel, bias = weights["weight"], weights.get("bias", np.zeros(operation.channels))
        if operation.norm:
            factor = weights.get("norm.scale", 1) / np.sqrt(
                weights["norm.variance"] + operation.epsilon
            )
            kernel = kernel * factor[:, None, None, None]
            bias = (bias - weights["norm.mean"]) * factor + weights["norm.shift"]
        terms = self.constant(kernel), self.constant(bias)
        x = self.add("Conv", x, *terms, group=operation.groups, **_attributes(operation.window))
        if not operation.pool:
            return self.activation(x, operation.activation)
        if operation.activation == "relu":
            # The order changes no value, and next to the convolution a ReLU is fused for free.
            return self.pool(self.activation(x, "relu"), op.HALVING_POOL)
        return self.activation(self.pool(x, op.HALVING_POOL), operation.activation)

    def pool(self, x: str, pool: op.Pool) -> str:
        operator = "MaxPool" if pool.reduce == "max" else "AveragePool"
        return self.add(operator, x, **_attributes(pool.window))

    def activation(self, x: str, name: ActivationName) -> str:
        match name:
            case "linear":
                return x
            case "relu6":
                return self.add("Clip", x, self.constant(0), self.constant(6))
            case "leaky_relu":
                return self.add("LeakyRelu", x, alpha=0.2)
            case "gelu":
                error = self.add("Erf", self.add("Div", x, self.constant(np.sqrt(2))))
                doubled = self.add("Mul", x, self.add("Add", error, self.constant(1)))
                return self.add("Mul", doubled, self.constant(0.5))
            case "swish" | "silu":
                return self.add("Mul", x, self.add("Sigmoid", x))
            case "mish":
                return self.add("Mul", x, self.add("Tanh", self.add("Softplus", x)))
            case "hard_gate":
                return self.add("HardSigmoid", x, alpha=1 / 6)
            case "softmax":
                return self.add("Softmax", x, axis=1)
        return self.add(_OPERATORS.get(name, name.capitalize()), x)


def _attributes(window: Window) -> dict[str, list[int]]:
    return {
        "kernel_shape": list(window.size),
        "strides": [window.stride] * 2,
        "pads": list(window.padding),
    }
