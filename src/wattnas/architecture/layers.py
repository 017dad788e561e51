"""The layers that a phenotype can name. A new layer is one subclass of `Layer`."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, NonNegativeInt, PositiveInt

from wattnas.architecture import operations as op
from wattnas.architecture.operations import ActivationName, Node, Shape, Window
from wattnas.architecture.options import Options
from wattnas.architecture.registry import register
from wattnas.errors import UserError, suggest

LAYERS: dict[str, type["Layer"]] = {}
"""Every kind of layer, by the name that follows `layer:`."""


class Layer(Options):
    """Fields are the layer's keys, with `-` for `_`. Setting `kind` registers the class."""

    model_config = ConfigDict(alias_generator=lambda name: name.lower().replace("_", "-"))

    kind: ClassVar[str]
    joins: ClassVar[Literal["concatenate", "add"]] = "concatenate"
    """What becomes of several inputs."""

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        if "kind" in vars(cls):
            register(LAYERS, cls.kind, cls)

    def fitted(self, source: Shape) -> Self:
        """This layer as it is really built on an input of shape `source`."""
        return self

    @abstractmethod
    def build(self, source: Node) -> Node:
        """Apply the layer's operations to `source`."""


def layer_named(kind: str) -> type[Layer]:
    if kind not in LAYERS:
        raise UserError(
            f"layer:{kind} is not a known layer. {suggest(kind, LAYERS)}\n"
            f'One of your own needs kind = "{kind}" in its class, and --plugin on every command.'
        )
    return LAYERS[kind]


MAX_SIDE = 4096
Side = Annotated[int, Field(gt=0, le=MAX_SIDE)]
"""Of a window or a stride, in pixels."""

# Fast-DENSER's layers, with the meaning that they have there.

Padding = Literal["same", "valid", "centred"]
"""`centred` is PyTorch's habit: half the window on every side, whatever the stride."""


def _window(side: int, stride: int, padding: Padding, over: Shape) -> Window:
    if padding == "centred":
        return Window.centred(side, stride)
    return Window.same(side, stride, over) if padding == "same" else Window((side, side), stride)


class _Filter(Layer):
    filter_shape: Side
    stride: Side = 1
    padding: Padding = "same"
    act: ActivationName = "linear"
    bias: bool = True

    def _convolve(self, source: Node, width: int, groups: int) -> Node:
        window = _window(self.filter_shape, self.stride, self.padding, source.shape)
        return source.then(op.Convolution(width, window, groups, self.bias, activation=self.act))


class _Width(Layer):
    """A base of its own, since keys are spelled from the last base to the first."""

    num_filters: PositiveInt


class Conv(_Filter, _Width):
    kind = "conv"

    def build(self, source: Node) -> Node:
        return self._convolve(source, self.num_filters, groups=1)


class _Pooling(Layer):
    reduce: ClassVar[Literal["max", "mean"]]
    kernel_size: Side
    stride: Side
    padding: Padding = "valid"

    def build(self, source: Node) -> Node:
        window = _window(self.kernel_size, self.stride, self.padding, source.shape)
        return source.then(op.Pool(self.reduce, window))


class MaxPooling(_Pooling):
    kind = "pool-max"
    reduce = "max"


class AveragePooling(_Pooling):
    kind = "pool-avg"
    reduce = "mean"


class BatchNorm(Layer):
    kind = "batch-norm"

    def build(self, source: Node) -> Node:
        return source.then(op.Norm())


class Dropout(Layer):
    kind = "dropout"
    rate: float = Field(ge=0, le=1)

    def fitted(self, source: Shape) -> Self:
        return self.but(rate=min(self.rate, 0.5))  # Fast-DENSER's cap

    def build(self, source: Node) -> Node:
        return source.then(op.Dropout(self.rate))


class FullyConnected(Layer):
    kind = "fc"
    act: ActivationName = "linear"
    num_units: PositiveInt
    bias: bool = True

    def build(self, source: Node) -> Node:
        if len(source.shape) == 1:
            return source.then(op.Dense(self.num_units, self.bias)).activated(self.act)
        per_pixel = Window((1, 1))
        return source.then(
            op.Convolution(self.num_units, per_pixel, bias=self.bias, activation=self.act)
        )


# What other people's networks are made of, besides.


class Depthwise(_Filter):
    """A convolution of each channel on its own."""

    kind = "depthwise"

    def build(self, source: Node) -> Node:
        return self._convolve(source, source.channels, groups=source.channels)


class Activation(Layer):
    kind = "activation"
    act: ActivationName

    def build(self, source: Node) -> Node:
        return source.activated(self.act)


class Add(Activation):
    """The sum of its inputs."""

    kind = "add"
    joins = "add"
    act: ActivationName = "linear"


# Blocks for frugal networks.

WIDTH_STEP = 16  # ONNX Runtime pads channels to the vector width, so a width between is no cheaper
_SMALLEST_MAP_TO_HALVE = 4


def _odd(side: int) -> int:
    if side % 2 == 0:
        raise ValueError("it should be odd")
    return side


OddSide = Annotated[Side, AfterValidator(_odd)]


class _Block(Layer):
    """Its width is `num-filters`, or else `widen` times its input's. `down` halves the map."""

    num_filters: PositiveInt | None = None
    widen: float | None = Field(None, gt=0, le=1024)
    filter_shape: OddSide = 3
    down: Literal["none", "stride", "pool"] = "none"
    act: ActivationName = "relu"

    def fitted(self, source: Shape) -> Self:
        too_small = min(op.plane(source)) < _SMALLEST_MAP_TO_HALVE
        down = "none" if too_small else self.down
        return self.but(num_filters=self._width(source), widen=None, down=down)

    def _width(self, source: Shape) -> int:
        steps = round(source[-1] * (self.widen or 1) / WIDTH_STEP)
        return self.num_filters or max(steps, 1) * WIDTH_STEP

    def _spatial_window(self) -> Window:
        return Window.centred(self.filter_shape, stride=2 if self.down == "stride" else 1)

    def _convolve(self, source: Node, window: Window) -> Node:
        width, pool = self._width(source.shape), self.down == "pool"
        return source.then(op.Convolution(width, window, pool=pool, norm=True, activation=self.act))


class ConvBlock(_Block):
    """Convolution, batch norm, activation."""

    kind = "conv-block"

    def build(self, source: Node) -> Node:
        return self._convolve(source, self._spatial_window())


class SeparableBlock(_Block):
    """A depthwise convolution, then a 1x1 conv-block."""

    kind = "separable"

    def build(self, source: Node) -> Node:
        depthwise = op.Convolution(source.channels, self._spatial_window(), groups=source.channels)
        return self._convolve(source.then(depthwise), Window((1, 1)))


class ResidualBlock(Layer):
    """Two conv-blocks of the input's width, added to the input."""

    kind = "residual"
    filter_shape: OddSide = 3
    act: ActivationName = "relu"

    def build(self, source: Node) -> Node:
        window = Window.centred(self.filter_shape)
        block = op.Convolution(source.channels, window, norm=True, activation=self.act)
        return source.then(op.Combine("add"), source.then(block).then(block))


class GlobalPooling(Layer):
    """The mean of each channel."""

    kind = "pool-global"

    def build(self, source: Node) -> Node:
        return source.then(op.Pool("mean", Window(op.plane(source.shape))))


# The blocks of MobileNets.

_OddSideOrZero = Annotated[int, Field(ge=0, le=MAX_SIDE), AfterValidator(lambda n: n and _odd(n))]


def _normed(source: Node, width: int, window: Window, act: ActivationName, groups: int = 1) -> Node:
    return source.then(op.Convolution(width, window, groups, norm=True, activation=act, scale=True))


class ConvNorm(Layer):
    """A convolution, a batch norm with a learnt scale, and an activation."""

    kind = "conv-norm"
    num_filters: PositiveInt
    filter_shape: OddSide = 3
    stride: Side = 1
    act: ActivationName = "relu"

    def build(self, source: Node) -> Node:
        window = Window.centred(self.filter_shape, self.stride)
        return _normed(source, self.num_filters, window, self.act)


class SqueezeExcite(Layer):
    """Each channel is multiplied by a gate, which two layers compute from the channels' means.

    The first has `squeeze` units and the activation `act`; the second ends in `gate`.
    """

    kind = "channel-gate"
    squeeze: PositiveInt
    act: ActivationName = "relu"
    gate: ActivationName = "hard_gate"

    def build(self, source: Node) -> Node:
        x = GlobalPooling().build(source)
        for width, act in ((self.squeeze, self.act), (source.channels, self.gate)):
            x = x.then(op.Convolution(width, Window((1, 1)), bias=True, activation=act))
        return source.then(op.Combine("multiply"), x)


class InvertedResidual(Layer):
    """The block of MobileNets, which is added to its input where both have the same shape.

    It is a depthwise convolution of side `first-filter`, an expansion to `hidden` channels, a
    depthwise convolution of side `filter-shape`, a squeeze-and-excite gate of `squeeze` units, and
    a projection to `num-filters` channels. A zero leaves any part but the last out.
    """

    kind = "inverted"
    num_filters: PositiveInt
    hidden: NonNegativeInt = 0
    filter_shape: _OddSideOrZero = 3
    stride: Side = 1
    squeeze: NonNegativeInt = 0
    first_filter: _OddSideOrZero = 0
    act: ActivationName = "relu"

    def build(self, source: Node) -> Node:
        x, pixel = source, Window((1, 1))
        if self.first_filter:
            window = Window.centred(self.first_filter, 1 if self.filter_shape else self.stride)
            x = _normed(x, x.channels, window, "linear", groups=x.channels)
        if self.hidden:
            x = _normed(x, self.hidden, pixel, self.act)
        if self.filter_shape:
            window = Window.centred(self.filter_shape, self.stride)
            x = _normed(x, x.channels, window, self.act, groups=x.channels)
        if self.squeeze:
            x = SqueezeExcite(squeeze=self.squeeze).build(x)
        x = _normed(x, self.num_filters, pixel, "linear")
        return source.then(op.Combine("add"), x) if x.shape == source.shape else x
