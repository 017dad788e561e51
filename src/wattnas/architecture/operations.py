"""The few primitive operations that every layer is made of, with their shapes and costs.

Training and export each translate only these, so a layer that is composed of them trains, exports
and is counted with no further code. They check their own arguments, so that a mistake in a user's
layer shows on its line and not later, in a worker.
"""

from dataclasses import dataclass
from math import prod
from typing import Literal, get_args

Shape = tuple[int, ...]
"""(height, width, channels) for a feature map, (units,) for a vector."""

ActivationName = Literal[
    "linear",
    "relu",
    "relu6",
    "leaky_relu",
    "elu",
    "selu",
    "gelu",
    "swish",
    "silu",
    "mish",
    "sigmoid",
    "hard_sigmoid",
    "hard_gate",
    "hard_swish",
    "tanh",
    "softplus",
    "softsign",
    "exponential",
    "softmax",
]
_ACTIVATIONS = get_args(ActivationName)

NORM_EPSILON = 1e-3
_SCALED_NORM_EPSILON = 1e-5


class MisfitError(Exception):
    """A layer cannot be applied to its input; the message says why."""


def _check_counts(what: str, *counts: int, least: int = 1) -> None:
    for count in counts:
        if not isinstance(count, int) or count < least:
            raise ValueError(f"{what} should be a whole number of {least} or more, not {count!r}")


def _check_choice(word: str, choices: tuple[str, ...]) -> None:
    if word not in choices:
        raise ValueError(f"{word!r} is not one of {', '.join(choices)}")


@dataclass(frozen=True)
class Window:
    """A sliding window. `padding` is (top, left, bottom, right)."""

    size: tuple[int, int]
    stride: int = 1
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)

    def __post_init__(self) -> None:
        if not isinstance(self.size, tuple) or (len(self.size), len(self.padding)) != (2, 4):
            raise ValueError("a window has a size such as (3, 3), and four paddings")
        _check_counts("a window's side or stride", *self.size, self.stride)
        _check_counts("padding", *self.padding, least=0)

    @classmethod
    def centred(cls, side: int, stride: int = 1) -> "Window":
        """Padded alike on all sides, so that an odd window keeps the size."""
        half = (side - 1) // 2
        return cls((side, side), stride, (half, half, half, half))

    @classmethod
    def same(cls, side: int, stride: int, over: Shape) -> "Window":
        """Keras's `same` padding, where an odd pixel goes to the bottom and right."""
        rows, columns = (max(side - (extent % stride or stride), 0) for extent in plane(over))
        top, left = rows // 2, columns // 2
        return cls((side, side), stride, (top, left, rows - top, columns - left))

    def positions(self, over: Shape) -> tuple[int, int]:
        """The height and width of the result."""
        height, width = plane(over)
        top, left, bottom, right = self.padding
        rows = (height + top + bottom - self.size[0]) // self.stride + 1
        columns = (width + left + right - self.size[1]) // self.stride + 1
        if min(rows, columns) < 1:
            size = "x".join(map(str, self.size))
            raise MisfitError(f"its {size} window is larger than the {height}x{width} map")
        return rows, columns


def plane(shape: Shape) -> tuple[int, int]:
    """The height and width of a feature map."""
    if len(shape) != 3:
        raise MisfitError("its input is already flat")
    return shape[0], shape[1]


@dataclass(frozen=True)
class Operation:
    """By default an operation keeps the shape of its first input and costs nothing."""

    def shape(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def parameters(self, source: Shape) -> int:
        """Trainable weights."""
        return 0

    def macs(self, source: Shape) -> int:
        """Multiply-accumulates for one image."""
        return 0


@dataclass(frozen=True)
class Convolution(Operation):
    """A convolution, then optionally a 2x2 max pool, a batch norm, and an activation.

    The norm learns a shift but no scale. Its factor is thus positive and folds into the kernel on
    export even across the pool, which lets training normalise a quarter of the values. With
    `scale` and no pool, the norm is PyTorch's own, which pretrained networks have.
    """

    channels: int
    window: Window
    groups: int = 1
    bias: bool = False
    pool: bool = False
    norm: bool = False
    activation: ActivationName = "linear"
    scale: bool = False

    @property
    def epsilon(self) -> float:
        return _SCALED_NORM_EPSILON if self.scale else NORM_EPSILON

    def __post_init__(self) -> None:
        _check_counts("the number of channels or groups", self.channels, self.groups)
        if self.scale and (self.pool or not self.norm):
            raise ValueError("a scale needs a norm, and no pool")
        _check_choice(self.activation, _ACTIVATIONS)

    def shape(self, *inputs: Shape) -> Shape:
        if inputs[0][-1] % self.groups or self.channels % self.groups:
            raise MisfitError(f"its channels do not divide into {self.groups} groups")
        shape = (*self.window.positions(inputs[0]), self.channels)
        return HALVING_POOL.shape(shape) if self.pool else shape

    def parameters(self, source: Shape) -> int:
        return self._kernel(source) + self.channels * (self.bias + self.norm + self.scale)

    def macs(self, source: Shape) -> int:
        return self._kernel(source) * prod(self.window.positions(source))

    def _kernel(self, source: Shape) -> int:
        return prod(self.window.size) * source[-1] // self.groups * self.channels


@dataclass(frozen=True)
class Pool(Operation):
    """Pooling that leaves padded cells out."""

    reduce: Literal["max", "mean"]
    window: Window

    def __post_init__(self) -> None:
        _check_choice(self.reduce, ("max", "mean"))

    def shape(self, *inputs: Shape) -> Shape:
        return (*self.window.positions(inputs[0]), inputs[0][-1])


HALVING_POOL = Pool("max", Window((2, 2), stride=2))


@dataclass(frozen=True)
class Dense(Operation):
    """A fully connected layer on a vector."""

    units: int
    bias: bool = True

    def __post_init__(self) -> None:
        _check_counts("the number of units", self.units)

    def shape(self, *inputs: Shape) -> Shape:
        if len(inputs[0]) != 1:
            raise MisfitError("its input is not flat")
        return (self.units,)

    def parameters(self, source: Shape) -> int:
        return (source[0] + self.bias) * self.units

    def macs(self, source: Shape) -> int:
        return source[0] * self.units


@dataclass(frozen=True)
class Norm(Operation):
    """Batch normalisation, with a learnt scale and shift for each channel."""

    def parameters(self, source: Shape) -> int:
        return 2 * source[-1]


@dataclass(frozen=True)
class Activation(Operation):
    name: ActivationName

    def __post_init__(self) -> None:
        _check_choice(self.name, _ACTIVATIONS)


@dataclass(frozen=True)
class Dropout(Operation):
    rate: float


@dataclass(frozen=True)
class Flatten(Operation):
    """A feature map as a vector, in the order height, width, channel."""

    def shape(self, *inputs: Shape) -> Shape:
        return (prod(inputs[0]),)


@dataclass(frozen=True)
class Concatenate(Operation):
    """Joins its inputs on their channels."""

    def shape(self, *inputs: Shape) -> Shape:
        if len({shape[:-1] for shape in inputs}) > 1:
            raise MisfitError("its inputs differ in size")
        return (*inputs[0][:-1], sum(shape[-1] for shape in inputs))


@dataclass(frozen=True)
class Combine(Operation):
    """The sum or product of two inputs; the second may be a 1x1 map, as a gate is."""

    how: Literal["add", "multiply"]

    def __post_init__(self) -> None:
        _check_choice(self.how, ("add", "multiply"))

    def shape(self, *inputs: Shape) -> Shape:
        first, second = inputs
        if second != first and (len(first), second) != (3, (1, 1, first[-1])):
            raise MisfitError("its inputs differ in shape")
        return first


@dataclass(frozen=True, eq=False)
class Node:
    """An operation applied to earlier nodes; the image is the node with no inputs."""

    operation: Operation
    inputs: tuple["Node", ...]
    shape: Shape

    def then(self, operation: Operation, *others: "Node") -> "Node":
        """Apply `operation` to this node and `others`. Raises `MisfitError` if it does not fit."""
        if type(operation).__module__ != __name__:
            raise TypeError(f"only the operations of {__name__} can be trained and exported")
        inputs = (self, *others)
        return Node(operation, inputs, operation.shape(*(node.shape for node in inputs)))

    @property
    def channels(self) -> int:
        return self.shape[-1]

    @property
    def parameters(self) -> int:
        return self.operation.parameters(self.inputs[0].shape)

    @property
    def macs(self) -> int:
        return self.operation.macs(self.inputs[0].shape)

    def flattened(self) -> "Node":
        return self if len(self.shape) == 1 else self.then(Flatten())

    def activated(self, name: ActivationName) -> "Node":
        return self if name == "linear" else self.then(Activation(name))
