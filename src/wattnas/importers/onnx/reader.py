"""Reading a classifier: how it takes images, its layers, and a check of the copy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, prod
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from onnx import ModelProto, TensorProto
from scipy.special import log_softmax

from wattnas.architecture.network import Architecture
from wattnas.architecture.operations import Shape
from wattnas.data.pixels.resize import ResizeRule
from wattnas.deploy.onnx_writer import to_onnx
from wattnas.errors import UserError
from wattnas.importers.onnx.activations import with_activations
from wattnas.importers.onnx.operators import RESHAPES, dense, translate
from wattnas.importers.onnx.sketch import Sketch, affine_weights, assemble
from wattnas.importers.onnx.tensor import Tensor
from wattnas.importers.onnx.trace import Array, Step, load_model, run, trace
from wattnas.inference.card import ModelCard

_NOISE_IMAGES = 4
_TOLERANCE = 1e-3  # of the range of the log-probabilities
_LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True)
class Imported:
    """An imported model. Its `weights` are named as in a `Network`.

    If `scaled`, the file says how pixels are scaled, and `mean` and `deviation` do that to values
    of 0 to 255. If not, they are 0 and 1: the file expects a scaling that only its author knows.
    """

    architecture: Architecture
    weights: dict[str, Array]
    scaled: bool


def read_onnx(path: Path, image_shape: Shape, classes: int) -> Imported:
    """Read the classifier in `path`, for images of (height, width, channels).

    Raise `UserError` unless our network gives the file's probabilities on a few noise images.
    """
    model = load_model(path)
    entry = _ImageInput.of(model, path, image_shape)
    steps = trace(model, path, entry.arranged(np.zeros((entry.batch, *image_shape))))
    logits, ending = _without_softmax(steps, model.graph.output[0].name)

    channels = image_shape[-1]
    image = Sketch(
        "image", [], image_shape, {}, affine_weights(np.ones(channels), np.zeros(channels))
    )
    tensors = {entry.name: Tensor(image, entry.places)}
    for step in with_activations(steps, logits):
        tensors[step.output] = translate(step, tensors)
    architecture, weights = assemble(_output_layer(tensors.get(logits), path, classes))

    # A file that standardises as by (x - 0.45) / 0.22 expects 0 to 1. One that does not scale at
    # all is checked on that range too, since on bytes its softmax would saturate.
    mean, deviation = weights["mean"], weights["deviation"]
    takes_bytes = entry.dtype == np.uint8 or np.abs([mean, deviation]).max() > 1
    unit = np.float32(1 if takes_bytes else 255)
    for_bytes = weights | {"mean": mean * unit, "deviation": deviation * unit}
    imported = Imported(architecture, for_bytes, scaled=True)
    _check(imported, model, path, entry, float(unit), ending)
    if takes_bytes or mean.any() or (deviation != 1).any():
        return imported
    return replace(imported, weights=weights, scaled=False)


@dataclass(frozen=True)
class _ImageInput:
    """The file's input. `places` gives the layout of one image, as it does in a `Tensor`."""

    name: str
    dtype: type[np.generic]
    batch: int
    places: Array

    @classmethod
    def of(cls, model: ModelProto, path: Path, image_shape: Shape) -> Self:
        [value] = model.graph.input
        about = value.type.tensor_type
        if about.elem_type not in (TensorProto.UINT8, TensorProto.FLOAT):
            kind = TensorProto.DataType.Name(about.elem_type)
            raise UserError(f"{path} takes {kind} images. Export it for FLOAT or UINT8.")
        dtype = np.uint8 if about.elem_type == TensorProto.UINT8 else np.float32
        batch, *extents = [max(axis.dim_value, 0) for axis in about.shape.dim] or [0]

        channels_last = np.arange(prod(image_shape)).reshape(image_shape)
        layouts = [np.moveaxis(channels_last, -1, 0), channels_last]
        if dtype == np.uint8:  # If both layouts fit, uint8 images are usually channels-last.
            layouts.reverse()
        if image_shape[-1] == 1:
            layouts += [channels_last[..., 0], channels_last.ravel()]
        for places in layouts:
            pairs = zip(extents, places.shape, strict=False)
            if len(extents) == places.ndim and all(theirs in (0, ours) for theirs, ours in pairs):
                return cls(value.name, dtype, batch or 1, places)
        raise UserError(f"{path} {_shape_problem(extents, image_shape)}")

    def arranged(self, images: Array) -> Array:
        return images.reshape(len(images), -1)[:, self.places].astype(self.dtype)


def _shape_problem(extents: list[int], image_shape: Shape) -> str:
    """Return why an input with these `extents` cannot take the images. An extent of 0 is free."""
    height, width, channels = image_shape
    if len(extents) == 3:
        first, middle, last = extents
        channels_last = last and (last < first or not first)
        rows, columns, colours = extents if channels_last else (middle, last, first)
        if colours not in (0, channels):
            return f"takes images of {colours} channel(s), but the data has {channels}."
        return (
            f"takes {rows}x{columns} images, but the data is {height}x{width}. "
            f"Add --size {rows or height}x{columns or width}."
        )
    return (
        f"takes inputs of shape {extents}, but the images are {height}x{width}x{channels}. "
        "Choose its size with --size N; colour images need an axis for the channels."
    )


def _without_softmax(steps: Sequence[Step], output: str) -> tuple[str, str]:
    """Return the name of the logits, and the operator that follows them, if one does."""
    producers, name = {step.output: step for step in steps}, output
    while (step := producers.get(name)) and step.operator in RESHAPES:
        name = step.inputs[0]
    if step and step.operator in ("Softmax", "LogSoftmax"):
        return step.inputs[0], step.operator
    if step and step.operator == "Sigmoid":
        raise step.refusal("scores each class on its own, where a softmax should choose one")
    return output, ""


def _output_layer(logits: Tensor | None, path: Path, classes: int) -> Sketch:
    if logits is None:
        raise UserError(f"The output of {path} is not computed from its images. Export it again.")
    if logits.places.size != classes:
        raise UserError(
            f"{path} has {logits.places.size} output(s), but the data has {classes} classes. "
            "Give a model that was trained on the same classes."
        )
    layer, places = logits.layer, logits.places.ravel()
    # A bias or a norm after the last product merges into it later.
    last = layer
    while last.kind in ("affine", "batch-norm"):
        [last] = last.inputs
    if last.kind == "fc" and np.array_equal(places, np.arange(classes)):
        return layer
    return dense(Tensor(layer, places), np.eye(classes)).layer


def _check(
    imported: Imported, model: ModelProto, path: Path, entry: _ImageInput, unit: float, ending: str
) -> None:
    """Check the copy against the file. Use logarithms, as noise gives probabilities of 0 and 1."""
    architecture = imported.architecture
    shape, [classes] = architecture.image_shape, architecture.nodes[-1].shape
    count = entry.batch * ceil(_NOISE_IMAGES / entry.batch)
    noise = np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)

    original, batches = model.SerializeToString(), np.split(noise / unit, count // entry.batch)
    scores = np.reshape(
        [run(original, path, {entry.name: entry.arranged(batch)}) for batch in batches], (count, -1)
    )
    card = ModelCard(tuple(range(classes)), ResizeRule(shape[0], shape[1], shape[2]))
    copy = to_onnx(architecture, safetensors.numpy.save(imported.weights), card)
    [probabilities] = run(copy, path, {"images": noise})

    expected = scores if ending == "Softmax" else np.exp(log_softmax(scores, axis=1))
    theirs, ours = np.log(np.maximum([expected, probabilities], _LEAST_PROBABILITY))
    if not (gap := np.abs(theirs - ours).max()) <= _TOLERANCE * max(np.ptp(theirs), 0.01):
        raise UserError(
            f"{path} was read, but the copy gives other answers (log-probabilities differ by "
            f"{gap:.2g}).\nExport it in evaluation mode, or give its layers as a phenotype."
        )
