"""The translation of each ONNX operator. A new one is a function listed in `_OPERATORS`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import accumulate
from math import prod

import numpy as np
from onnx import TensorProto

from wattnas.importers.onnx.activations import ACTIVATION, mismatch
from wattnas.importers.onnx.sketch import Sketch, affine_weights, norm_weights, squeeze_excite
from wattnas.importers.onnx.tensor import PADDING, Tensor
from wattnas.importers.onnx.trace import Array, Step
from wattnas.importers.onnx.windows import convolution, global_mean, pad, pool

RESHAPES = ("Identity", "Dropout", "Flatten", "Reshape", "Squeeze", "Unsqueeze")
"""Operators that, at inference, keep all values and their order."""

_READ_PADDING = ("Conv", "MaxPool", "Pad", "Transpose", *RESHAPES)
_READ_SEVERAL = ("Add", "Sum", "Mul", "Concat")


def translate(step: Step, tensors: Mapping[str, Tensor]) -> Tensor:
    """Return the result of `step`, given the `tensors` before it."""
    if step.operator not in _OPERATORS:
        raise step.refusal(mismatch(step) or "is not supported")
    if not tensors.keys() >= set(step.sources):
        raise step.refusal("reads the second output of a node")
    sources = [tensors[name] for name in step.sources]
    if len(sources) > 1 and step.operator not in _READ_SEVERAL:
        raise step.refusal("combines two computed tensors, which only Add, Mul and Concat may do")
    if step.operator not in _READ_PADDING and any(PADDING in x.places for x in sources):
        raise step.refusal("follows a Pad, which only Conv and MaxPool may do")
    return _OPERATORS[step.operator](step, *sources)


def dense(x: Tensor, matrix: Array, bias: Array | None = None) -> Tensor:
    """Return the vector `x` times `matrix`, which has a row for each unit."""
    weights = {"weight": matrix[:, np.argsort(x.places)]} | ({} if bias is None else {"bias": bias})
    return Tensor.of(Sketch("fc", [x.layer], (len(matrix),), {"num-units": len(matrix)}, weights))


def _product(step: Step, x: Tensor) -> Tensor:
    matrix, given = step.constants.get(1), step.attributes
    if matrix is None or matrix.ndim != 2 or x.places.ndim != 1 or given.get("transA"):
        raise step.refusal("is not a flat vector times a constant matrix")
    matrix = given.get("alpha", 1) * (matrix if given.get("transB") else matrix.T)
    if 2 not in step.constants:
        return dense(x, matrix)
    return dense(x, matrix, given["beta"] * np.resize(step.constants[2], len(matrix)))


def _reshape(step: Step, x: Tensor) -> Tensor:
    return replace(x, places=x.places.reshape(step.shape))


def _transpose(step: Step, x: Tensor) -> Tensor:
    batch, *axes = step.attributes.get("perm", [None])
    if batch != 0:
        raise step.refusal("has a perm that moves the batch")
    return replace(x, places=x.places.transpose([axis - 1 for axis in axes]))


def _cast(step: Step, x: Tensor) -> Tensor:
    if (to := step.attributes["to"]) != TensorProto.FLOAT:
        raise step.refusal(f"has to={TensorProto.DataType.Name(to)}, not FLOAT")
    return x


def _activation(step: Step, x: Tensor) -> Tensor:
    return x.then("activation", dict(step.attributes), {})


def _softmax(step: Step, x: Tensor) -> Tensor:
    axis = step.attributes["axis"] % (x.places.ndim + 1) - 1
    pixels = x.places // x.width
    if axis < 0 or pixels.shape[axis] != x.width or np.ptp(pixels, axis).any():
        raise step.refusal("has an axis other than the channels")
    return x.then("activation", {"act": "softmax"}, {})


def _batch_norm(step: Step, x: Tensor) -> Tensor:
    if step.attributes.get("training_mode") or len(step.constants) != 4:
        raise step.refusal("has training_mode=1, or statistics that are not constant")
    along_channels = (-1, *[1] * (x.places.ndim - 1))
    scale, shift, mean, variance = (
        x.per_channel(step, values.reshape(along_channels)) for values in step.constants.values()
    )
    weights = norm_weights(scale, shift, mean, variance, step.attributes["epsilon"])
    return x.then("batch-norm", {}, weights)


def _arithmetic(step: Step, x: Tensor, *others: Tensor) -> Tensor:
    if others:
        return (_gated if step.operator == "Mul" else _sum)(step, x, *others)
    if len(step.constants) != 1:
        raise step.refusal("is not between a tensor and one constant")
    [(position, constant)] = step.constants.items()
    values = x.per_channel(step, constant)
    one, zero = np.ones_like(values), np.zeros_like(values)
    match step.operator:
        case "Sub":
            factor, offset = (one, -values) if position else (-one, values)
        case "Mul":
            factor, offset = values, zero
        case "Div" if position and values.all():
            factor, offset = 1 / values, zero
        case "Div":
            raise step.refusal("divides by zero or by a computed tensor")
        case _:
            factor, offset = one, values
    return x.then("affine", {}, affine_weights(factor, offset))


def _sum(step: Step, *terms: Tensor) -> Tensor:
    first = terms[0]
    alike = (
        term.layer.shape == first.layer.shape and np.array_equal(term.places, first.places)
        for term in terms
    )
    if step.constants or not all(alike):
        raise step.refusal("adds tensors that differ in shape or layout")
    inputs = [term.layer for term in _latest_first(terms)]
    return replace(first, layer=Sketch("add", inputs, first.layer.shape))


def _gated(step: Step, *factors: Tensor) -> Tensor:
    gate, x = _latest_first(factors)
    if x.places.shape == step.shape and gate.places.ndim == x.places.ndim:
        channels = np.zeros(x.width, int)
        channels[x.places % x.width] = gate.places
        is_per_channel = (channels[x.places % x.width] == gate.places).all()
        if is_per_channel and (layer := squeeze_excite(x.layer, gate.layer, channels)):
            return replace(x, layer=layer)
    raise step.refusal("multiplies two computed tensors, and is no squeeze-and-excite gate")


def _concatenate(step: Step, *parts: Tensor) -> Tensor:
    axis = step.attributes["axis"] % (len(step.shape) + 1) - 1
    planes = {part.layer.shape[:-1] for part in parts}
    if axis < 0 or step.constants or (len(planes) > 1 and () not in planes):
        raise step.refusal("joins constants, batches or maps of different sizes")
    if len(parts) == 1:
        return parts[0]
    # As in an architecture, maps are joined on their channels, unless one part is already flat.
    plane, ours = min(planes), _latest_first(parts)
    widths = [part.places.size // prod(plane) for part in ours]
    moved = {}
    for part, width, start in zip(ours, widths, accumulate(widths, initial=0), strict=False):
        pixel, channel = np.divmod(part.places, width)
        moved[id(part)] = pixel * sum(widths) + start + channel
    if len(moved) < len(parts):
        raise step.refusal("joins a tensor to itself")
    layer = Sketch.passing_on([part.layer for part in ours], (*plane, sum(widths)))
    return Tensor(layer, np.concatenate([moved[id(part)] for part in parts], axis))


def _latest_first(tensors: tuple[Tensor, ...]) -> list[Tensor]:
    """Sort the deepest layer first. A genotype can list a layer's inputs only in that order."""
    return sorted(tensors, key=lambda tensor: -tensor.layer.depth)


_OPERATORS: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(RESHAPES, _reshape),
    **dict.fromkeys(("Add", "Sum", "Sub", "Mul", "Div"), _arithmetic),
    **dict.fromkeys(("Gemm", "MatMul"), _product),
    **dict.fromkeys(("MaxPool", "AveragePool", "GlobalMaxPool"), pool),
    **dict.fromkeys(("GlobalAveragePool", "ReduceMean"), global_mean),
    ACTIVATION: _activation,
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "Concat": _concatenate,
    "Conv": convolution,
    "Pad": pad,
    "Softmax": _softmax,
    "Transpose": _transpose,
}
