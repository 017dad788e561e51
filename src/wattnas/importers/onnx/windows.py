"""The ONNX operators that work across pixels: convolutions, pools, and the padding before them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod

import numpy as np

from wattnas.architecture.operations import MisfitError, Shape, Window, plane
from wattnas.importers.onnx.sketch import Sketch
from wattnas.importers.onnx.tensor import PADDING, Tensor
from wattnas.importers.onnx.trace import Array, Step


def convolution(step: Step, x: Tensor) -> Tensor:
    if 0 in step.constants:
        raise step.refusal("has weights that are not constant")
    channels, zeros = x.as_map(step)
    kernel, groups, ours = step.constants[1], step.attributes["group"], np.argsort(channels)
    weights = {"weight": kernel} | ({"bias": step.constants[2]} if 2 in step.constants else {})
    paddings = ("same", "centred", "valid")
    window, padding = _window(step, x.layer.shape, kernel.shape[2:], zeros, paddings)
    options = {"filter-shape": window.size[0], "stride": window.stride, "padding": padding}
    shape = (*step.shape[1:], len(kernel))
    if groups == 1:
        weights["weight"], options["num-filters"] = kernel[:, ours], len(kernel)
        return Tensor.of(Sketch("conv", [x.layer], shape, options, weights))
    if not groups == x.width == len(kernel):
        raise step.refusal(f"has group={groups}, which is neither 1 nor one filter a channel")
    weights = {name: values[ours] for name, values in weights.items()}
    return Tensor.of(Sketch("depthwise", [x.layer], shape, options, weights), channels)


def pool(step: Step, x: Tensor) -> Tensor:
    channels, zeros = x.as_map(step)
    source, is_mean = x.layer, step.operator == "AveragePool"
    size = tuple(step.attributes.get("kernel_shape", plane(source.shape)))
    if is_mean and size == plane(source.shape) and not any(_pads(step, source.shape, size)):
        return global_mean(step, x)
    # Our pools ignore padded cells. That equals padding with zeros only if no value is negative.
    if zeros.any() and source.act not in ("relu", "relu6"):
        raise step.refusal("follows a Pad of values that may be negative")
    if step.attributes.get("count_include_pad") and any(_pads(step, source.shape, size)):
        raise step.refusal("has count_include_pad=1 with padding")
    window, padding = _window(step, source.shape, size, zeros, ("valid", "same", "centred"))
    options = {"kernel-size": size[0], "stride": window.stride, "padding": padding}
    kind, shape = "pool-avg" if is_mean else "pool-max", (*step.shape[1:], x.width)
    return Tensor.of(Sketch(kind, [source], shape, options), channels)


def global_mean(step: Step, x: Tensor) -> Tensor:
    given = (
        step.setting("axes", 1) if step.operator == "ReduceMean" else range(2, x.places.ndim + 1)
    )
    axes = tuple(int(axis) % (x.places.ndim + 1) - 1 for axis in (() if given is None else given))
    channels = x.places % x.width
    per_channel = axes and min(axes) >= 0 and not np.ptp(channels, axes).any()
    if not per_channel or prod(step.shape) != x.width or len(x.layer.shape) != 3:
        raise step.refusal("has axes other than the rows and columns")
    layer = Sketch("pool-global", [x.layer], (1, 1, x.width))
    return Tensor(layer, channels.min(axes).reshape(step.shape))


def pad(step: Step, x: Tensor) -> Tensor:
    amounts = np.zeros((x.places.ndim + 1, 2), int)
    amounts[step.constants.get(3, slice(None))] = np.reshape(step.setting("pads", 1), (2, -1)).T
    if not amounts.any():
        return x
    if (mode := step.attributes["mode"]) != "constant":
        raise step.refusal(f"has mode={mode}, not constant")
    if step.setting("value", 2) or amounts.min() < 0:
        raise step.refusal("has a value other than 0, or negative pads")
    return replace(x, places=np.pad(x.places, amounts[1:], constant_values=PADDING))


def _window(
    step: Step, over: Shape, size: Shape, zeros: Array, paddings: Sequence[str]
) -> tuple[Window, str]:
    """Return our window for `step`, and the first of `paddings` to give it. A Pad adds `zeros`."""
    strides, dilations = (step.attributes.get(name, [1, 1]) for name in ("strides", "dilations"))
    if set(dilations) != {1}:
        raise step.refusal(f"has dilations={dilations}")
    for name, pair in (("kernel_shape", size), ("strides", strides)):
        if pair[0] != pair[1]:
            raise step.refusal(f"has {name}={list(pair)}, which is not square")
    side, stride = size[0], strides[0]
    pads = (zeros + _pads(step, tuple(over[:2] + zeros[:2] + zeros[2:]), size)).tolist()
    windows = {
        "valid": Window((side, side), stride),
        "same": Window.same(side, stride, over),
        "centred": Window.centred(side, stride),
    }
    if side > 2 and stride > 1 and not step.attributes.get("auto_pad", "").startswith("SAME"):
        # On an odd map `same` is centred too, but it would not be at another input size.
        paddings = ("centred", *paddings)
    for padding in paddings:
        # With the same start and count, the windows are the same, whatever pads or ceil_mode say.
        window = windows[padding]
        with suppress(MisfitError):
            if list(window.padding[:2]) == pads[:2] and window.positions(over) == step.shape[1:]:
                return window, padding
    ceiling = " and ceil_mode=1" if step.attributes.get("ceil_mode") else ""
    raise step.refusal(f"has pads={pads}{ceiling}, which is not same, valid or centred padding")


def _pads(step: Step, over: Shape, size: Shape) -> list[int]:
    """Return the padding at the top, left, bottom and right."""
    rule = step.attributes.get("auto_pad", "")
    if not rule.startswith("SAME"):
        return list(step.attributes.get("pads", [0] * 4))
    stride = step.attributes.get("strides", [1])[0]
    pads = list(Window.same(size[0], stride, (*map(int, over[:2]), 1)).padding)
    return pads if rule == "SAME_UPPER" else pads[2:] + pads[:2]
