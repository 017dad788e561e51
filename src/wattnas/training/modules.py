"""An architecture as a torch module.

Every module computes in the number type of its input and keeps its weights in float32, so the
precision of a training run is chosen in one place: `Network.outputs`.
"""

from collections.abc import Callable, Collection
from functools import partial
from itertools import islice
from math import prod, sqrt
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from wattnas.architecture import operations as op
from wattnas.architecture.network import Architecture
from wattnas.architecture.operations import ActivationName, Node, Window
from wattnas.architecture.recipe import FineTune

_COLOURS = 3


class Network(nn.Module):
    """A network takes images [N, H, W, C] of 0 to 255, like an exported file, and gives logits."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.image_shape, channels = architecture.image_shape, architecture.image_shape[-1]
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("deviation", torch.full((channels,), 255.0))
        nodes, self._sources = zip(*architecture.wiring(), strict=True)
        self._last_reader = {node: at for at, own in enumerate(self._sources, 1) for node in own}
        self.steps = nn.ModuleList(map(_module, nodes))
        self._frozen_steps = architecture.frozen_steps
        self._fine_tunes = isinstance(architecture.recipe, FineTune)
        self.early = None
        if early := architecture.early:
            shared = [node for node in early.nodes if node in architecture.nodes]
            self._cut = architecture.nodes.index(shared[-1])
            self.early = _module(early.nodes[-1])

    @property
    def heads(self) -> list[nn.Module]:
        """The output layers: the last step, then the early output's layer if there is one."""
        return [self.steps[-1]] if self.early is None else [self.steps[-1], self.early]

    @property
    def head_inputs(self) -> list[int]:
        """The position of the node that each of the `heads` reads."""
        return [self._sources[-1][0]] if self.early is None else [self._sources[-1][0], self._cut]

    def train(self, mode: bool = True) -> Self:
        """Frozen steps get no gradients, and their norms keep their statistics.

        Fine-tuning also leaves the depthwise kernels alone. On a CPU their gradients take up to a
        third of a step, and training them gave no better accuracy.
        """
        super().train(mode)
        self.steps[: self._frozen_steps].eval().requires_grad_(not mode)
        for step in self.steps if self._fine_tunes else ():
            if isinstance(step, Convolution) and step.operation.groups > 1:
                step.weight.requires_grad_(not mode)
        return self

    @torch.no_grad()
    def prime(self) -> None:
        """Initialise blocks to the identity, and the output layers to give equal logits.

        With purely random weights, deep networks rank below shallow ones for the first 50 steps.
        """
        for step in self.steps:
            if isinstance(step, Convolution) and step.norm and step.weight.shape[1] > _COLOURS:
                nn.init.dirac_(step.weight[: step.weight.shape[1]])
        for head in self.heads:
            head.get_parameter("weight").zero_()

    def forward(self, images: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        return self.outputs(images, dtype)[0]

    def outputs(self, images: Tensor, dtype: torch.dtype = torch.float32) -> list[Tensor]:
        """Return the logits of each of the `heads`."""
        last = len(self.steps)
        values = self.values(images, [last, self._cut] if self.early else [last], dtype)
        if self.early is None:
            return [values[last].float()]
        return [values[last].float(), self.early(flatten(values[self._cut])).float()]

    def values(
        self,
        images: Tensor,
        nodes: Collection[int],
        dtype: torch.dtype = torch.float32,
        kept: Callable[[Tensor], Tensor] = torch.positive,
    ) -> dict[int, Tensor]:
        """Return what is `kept` of the value of each of `nodes`, which are given by position."""
        pixels = ((images - self.mean) / self.deviation).to(dtype)
        live = {0: pixels.permute(0, 3, 1, 2)}  # This view stays channels-last in memory.
        found = {0: kept(live[0])} if 0 in nodes else {}
        frozen, learns = self._frozen_steps * self.training, torch.is_grad_enabled()
        for at, step in enumerate(islice(self.steps, max(nodes)), 1):
            with torch.set_grad_enabled(learns and at > frozen):
                live[at] = step(*(live[source] for source in self._sources[at - 1]))
            if at in nodes:
                found[at] = kept(live[at])
            live = {
                node: value for node, value in live.items() if self._last_reader.get(node, 0) > at
            }
        return found


class Convolution(nn.Module):
    def __init__(self, operation: op.Convolution, inputs: int) -> None:
        super().__init__()
        self.operation = operation
        channels, size = operation.channels, operation.window.size
        kernel = _he_normal(channels, inputs // operation.groups, *size)
        self.weight = nn.Parameter(kernel.contiguous(memory_format=torch.channels_last))
        self.bias = nn.Parameter(torch.zeros(channels)) if operation.bias else None
        self.norm = Norm(channels, operation.scale, operation.epsilon) if operation.norm else None

    def forward(self, x: Tensor) -> Tensor:
        operation, dtype = self.operation, x.dtype
        window = operation.window
        weight: Tensor = self.weight
        bias: Tensor | None = self.bias
        norm = self.norm
        if norm and not (norm.training or operation.pool or torch.is_grad_enabled()):
            weight, bias, norm = *norm.folded_into(weight, bias), None
        if x.shape[1] == 1 == operation.groups:
            # One channel has no channels-last layout: adding a blank one doubles the speed.
            x, weight = _with_blank_channel(x), _with_blank_channel(weight)
        # oneDNN's bf16 gradient is 20x slower if strided depthwise, and wrong if stride > map side.
        strided_depthwise = operation.groups > 1 and window.stride > 1
        if x.is_cpu and (strided_depthwise or min(x.shape[2:]) < window.stride):
            x = x.float()
        x, padding = _pad_unevenly(x, window, 0.0)
        bias = None if bias is None else bias.to(x.dtype)
        x = functional.conv2d(
            x, weight.to(x.dtype), bias, window.stride, padding, groups=operation.groups
        ).to(dtype)
        if operation.pool:
            x = functional.max_pool2d(x, 2)
        if norm is not None:
            x = norm(x)
        if operation.activation == "hard_swish":  # A frozen layer then needs no second map.
            return functional.hardswish(x, inplace=not x.requires_grad)
        return x.relu_() if operation.activation == "relu" else ACTIVATIONS[operation.activation](x)

    def extra_repr(self) -> str:
        return str(self.operation)


class Dense(nn.Module):
    def __init__(self, operation: op.Dense, inputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(_he_normal(operation.units, inputs))
        self.bias = nn.Parameter(torch.zeros(operation.units)) if operation.bias else None

    def forward(self, x: Tensor) -> Tensor:
        bias = None if self.bias is None else self.bias.to(x.dtype)
        return functional.linear(x, self.weight.to(x.dtype), bias)


class Norm(nn.Module):
    scale: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, channels: int, scaled: bool, epsilon: float) -> None:
        super().__init__()
        self.epsilon = epsilon
        if scaled:
            self.scale = nn.Parameter(torch.ones(channels))
        else:  # CUDA's kernels give the shift no gradient unless there is a scale.
            self.register_buffer("scale", torch.ones(channels), persistent=False)
        self.shift = nn.Parameter(torch.zeros(channels))
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("variance", torch.ones(channels))

    def forward(self, x: Tensor) -> Tensor:
        learns = self.training and x.numel() > x.shape[1]  # A single value has no variance.
        return functional.batch_norm(
            x, self.mean, self.variance, self.scale, self.shift, learns, eps=self.epsilon
        )

    def folded_into(self, kernel: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the kernel and the bias of a convolution that does this norm's work as well."""
        factor = self.scale * (self.variance + self.epsilon).rsqrt()
        centred = -self.mean if bias is None else bias - self.mean
        return kernel * factor[:, None, None, None], self.shift + factor * centred


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.rate and x.is_cpu):
            return functional.dropout(x, self.rate, self.training)
        # torch's own dropout draws a random number for each value, and is slower than convolution.
        draws = torch.empty(x.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        noise = draws.view(torch.int16).as_strided(x.shape, torch.empty_like(x).stride())
        kept = noise >= int(self.rate * 2**16) - 2**15
        return x * kept.to(x.dtype).div_(1 - self.rate)


class Function(nn.Module):
    """An operation without weights."""

    def __init__(self, function: Callable[..., Tensor], operation: op.Operation) -> None:
        super().__init__()
        self.function, self.operation = function, operation

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)

    def extra_repr(self) -> str:
        return str(self.operation)


def _module(node: Node) -> nn.Module:
    inputs = node.inputs[0].channels
    match operation := node.operation:
        case op.Convolution():
            return Convolution(operation, inputs)
        case op.Dense():
            return Dense(operation, inputs)
        case op.Norm():
            return Norm(inputs, scaled=True, epsilon=op.NORM_EPSILON)
        case op.Dropout(rate):
            return Dropout(rate)
        case op.Activation(name):
            return Function(ACTIVATIONS[name], operation)
        case op.Pool("mean", window) if window == Window(op.plane(node.inputs[0].shape)):
            return Function(partial(functional.adaptive_avg_pool2d, output_size=1), operation)
        case op.Pool(reduce, window):
            pool = _max_pool if reduce == "max" else _mean_pool
            return Function(partial(pool, window), operation)
        case op.Flatten():
            return Function(flatten, operation)
        case op.Concatenate():
            return Function(_concatenate, operation)
        case op.Combine(how):
            return Function(torch.add if how == "add" else torch.mul, operation)
    raise NotImplementedError(operation)


def _hard_sigmoid(x: Tensor) -> Tensor:
    return (0.2 * x + 0.5).clamp(0, 1)  # Keras 2's slope, which is also ONNX's default


ACTIVATIONS: dict[ActivationName, Callable[[Tensor], Tensor]] = {
    "linear": torch.positive,  # It returns its input.
    "relu": torch.relu,
    "relu6": functional.relu6,
    "leaky_relu": partial(functional.leaky_relu, negative_slope=0.2),
    "elu": functional.elu,
    "selu": functional.selu,
    "gelu": functional.gelu,
    "swish": functional.silu,
    "silu": functional.silu,
    "mish": functional.mish,
    "sigmoid": torch.sigmoid,
    "hard_sigmoid": _hard_sigmoid,
    "hard_gate": functional.hardsigmoid,
    "hard_swish": functional.hardswish,
    "tanh": torch.tanh,
    "softplus": functional.softplus,
    "softsign": functional.softsign,
    "exponential": torch.exp,
    "softmax": partial(torch.softmax, dim=1),
}


def _he_normal(*shape: int) -> Tensor:
    return torch.randn(shape) * sqrt(2 / prod(shape[1:]))


def _with_blank_channel(x: Tensor) -> Tensor:
    plane = x.squeeze(1)
    return torch.stack([plane, torch.zeros_like(plane)], dim=-1).permute(0, 3, 1, 2)


def _pad_unevenly(x: Tensor, window: Window, value: float) -> tuple[Tensor, tuple[int, int]]:
    """Pad `x` if opposite sides differ, which torch cannot do. Return it and the padding left."""
    top, left, bottom, right = window.padding
    if (top, left) == (bottom, right):
        return x, (top, left)
    return functional.pad(x, (left, right, top, bottom), value=value), (0, 0)


def _max_pool(window: Window, x: Tensor) -> Tensor:
    x, padding = _pad_unevenly(x, window, -torch.inf)
    return functional.max_pool2d(x, window.size, window.stride, padding)


def _mean_pool(window: Window, x: Tensor) -> Tensor:
    def mean_with_padding(values: Tensor) -> Tensor:
        # With the pool's own padding, CUDA's gradient is wrong for channels-last maps.
        top, left, bottom, right = window.padding
        padded = (
            functional.pad(values, (left, right, top, bottom)) if any(window.padding) else values
        )
        return functional.avg_pool2d(padded, window.size, window.stride)

    if not any(window.padding):
        return mean_with_padding(x)
    real_share = mean_with_padding(x.new_ones(1, 1, *x.shape[2:]))
    return mean_with_padding(x) / real_share


def flatten(x: Tensor) -> Tensor:
    return x.movedim(1, -1).flatten(1)


def _concatenate(*inputs: Tensor) -> Tensor:
    return torch.cat(inputs, dim=1)
