"""Reading a classifier: how it takes images, its layers, and a check of the copy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, isqrt, prod
from pathlib import Path
from typing import Self

import numpy as np
import onnx
import safetensors.numpy
from onnx import ModelProto, TensorProto
from scipy.special import log_softmax

from wattnas.architecture.network import MAX_INPUT, Architecture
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
from wattnas.inference.session import open_session

_NOISE_IMAGES = 4
_TOLERANCE = 1e-3  # of the range of the logits
_LEAST_PROBABILITY = 1e-30
_MOST_BARE_OUTPUTS = 4096  # Without a dense layer of the file's own, they pass through an identity.


@dataclass(frozen=True)
class Imported:
    """An imported model. Its `weights` are named as in a `Network`.

    If `scaled`, the file says how pixels are scaled, and `mean` and `deviation` do that to values
    of 0 to 255. If not, they are 0 and 1: the file expects a scaling that only its author knows.
    `classes` names the outputs, if wattnas wrote the file.
    """

    architecture: Architecture
    weights: dict[str, Array]
    scaled: bool
    classes: tuple[str | int, ...] | None


def read_onnx(path: Path, image_shape: Shape) -> Imported:
    """Read the classifier in `path`, with its own outputs, colours and size.

    What its input leaves free comes from `image_shape`, which is (height, width, channels). Raise
    `UserError` unless our network gives the file's answers on a few noise images.
    """
    model = load_model(path)
    entry = _ImageInput.of(model, path, image_shape)
    steps = trace(model, path, entry.arranged(np.zeros((entry.batch, *entry.shape))))
    logits, ending = _without_softmax(steps, model.graph.output[0].name)

    height, width, channels = entry.shape
    unchanged = affine_weights(np.ones(channels), np.zeros(channels))
    image = Sketch("image", [], entry.shape, {}, unchanged)
    tensors = {entry.name: Tensor(image, entry.places)}
    for step in with_activations(steps, logits):
        tensors[step.output] = translate(step, tensors)
    size = {} if (height, width) == image_shape[:2] else {"input_size": f"{height}x{width}"}
    architecture, weights = assemble(_output_layer(tensors.get(logits), path), size)
    metadata = {each.key: each.value for each in model.metadata_props}
    is_ours = "wattnas_format" in metadata
    classes = ModelCard.from_metadata(metadata, str(path)).classes if is_ours else None
    if classes and len(classes) != architecture.nodes[-1].channels:
        raise UserError(f"{path} has outputs that its labels do not fit. Export it again.")

    # A file that standardises as by (x - 0.45) / 0.22 expects 0 to 1. One that does not scale at
    # all is checked on that range too, since on bytes its softmax would saturate.
    mean, deviation = weights["mean"], weights["deviation"]
    takes_bytes = entry.dtype == np.uint8 or np.abs([mean, deviation]).max() > 1
    unit = np.float32(1 if takes_bytes else 255)
    for_bytes = weights | {"mean": mean * unit, "deviation": deviation * unit}
    imported = Imported(architecture, for_bytes, scaled=True, classes=classes)
    _check(imported, model, path, entry, float(unit), ending)
    if takes_bytes or mean.any() or (deviation != 1).any():
        return imported
    return replace(imported, weights=weights, scaled=False)


def features_and_logits(
    architecture: Architecture, weights: dict[str, Array], images: Array
) -> tuple[Array, Array]:
    """Return what the last layer reads and what it gives, for uint8 images of the right size."""
    height, width, channels = architecture.image_shape
    card = ModelCard((), ResizeRule(height, width, channels))
    model = onnx.load_from_string(to_onnx(architecture, safetensors.numpy.save(weights), card))
    *_, product, softmax = model.graph.node
    names = [product.input[0], softmax.input[0]]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = open_session(model.SerializeToString(), "The start model", threads=1)
    rows = (session.run(names, {"images": image[None]}) for image in images)
    features, logits = map(np.concatenate, zip(*rows, strict=True))
    return features, logits


@dataclass(frozen=True)
class _ImageInput:
    """The file's input. `places` gives the layout of one image, as it does in a `Tensor`."""

    name: str
    dtype: type[np.generic]
    batch: int
    shape: Shape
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

        for shape in (image_shape, _own_shape(extents, image_shape)):
            if max(shape) > MAX_INPUT:
                break
            channels_last = np.arange(prod(shape)).reshape(shape)
            layouts = [np.moveaxis(channels_last, -1, 0), channels_last]
            if dtype == np.uint8:  # If both layouts fit, uint8 images are usually channels-last.
                layouts.reverse()
            if shape[-1] == 1:
                layouts += [channels_last[..., 0], channels_last.ravel()]
            for places in layouts:
                pairs = zip(extents, places.shape, strict=False)
                if len(extents) == places.ndim and all(own in (0, ours) for own, ours in pairs):
                    return cls(value.name, dtype, batch or 1, shape, places)
        raise UserError(
            f"{path} takes inputs of shape {extents}. Give a model of grey or RGB images, of up to "
            f"{MAX_INPUT} pixels a side. For flat images that are not square, add --size HxW."
        )

    def arranged(self, images: Array) -> Array:
        return images.reshape(len(images), -1)[:, self.places].astype(self.dtype)


def _own_shape(extents: list[int], image_shape: Shape) -> Shape:
    """Return the image that an input takes. Where an extent is 0, `image_shape` fills it in."""
    height, width, channels = image_shape
    match extents:
        case [1 | 3 as colours, rows, columns] | [rows, columns, 1 | 3 as colours]:
            return rows or height, columns or width, colours
        case [0, rows, columns] | [rows, columns, 0]:
            return rows or height, columns or width, channels
        case [rows, columns]:
            return rows or height, columns or width, 1
        case [pixels] if pixels:
            return (height, width, 1) if pixels == height * width else (*[isqrt(pixels)] * 2, 1)
    return image_shape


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


def _output_layer(logits: Tensor | None, path: Path) -> Sketch:
    if logits is None:
        raise UserError(f"The output of {path} is not computed from its images. Export it again.")
    layer, places = logits.layer, logits.places.ravel()
    # A bias or a norm after the last product merges into it later.
    last = layer
    while last.kind in ("affine", "batch-norm"):
        [last] = last.inputs
    if last.is_dense and np.array_equal(places, np.arange(len(places))):
        last.kind, last.options = "fc", {"num-units": len(places)}
        last.weights["weight"] = last.weights["weight"].reshape(len(places), -1)
        return layer
    if len(places) > _MOST_BARE_OUTPUTS:
        raise UserError(f"{path} gives {len(places):,} values an image. Give a classifier.")
    return dense(Tensor(layer, places), np.eye(len(places))).layer


def _check(
    imported: Imported, model: ModelProto, path: Path, entry: _ImageInput, unit: float, ending: str
) -> None:
    """Check the copy against the file. Use logarithms, as noise gives probabilities of 0 and 1."""
    count = entry.batch * ceil(_NOISE_IMAGES / entry.batch)
    noise = np.random.default_rng(0).integers(0, 256, (count, *entry.shape), np.uint8)

    original, batches = model.SerializeToString(), np.split(noise / unit, count // entry.batch)
    theirs = np.reshape(
        [run(original, path, {entry.name: entry.arranged(batch)}) for batch in batches], (count, -1)
    )
    _, ours = features_and_logits(imported.architecture, imported.weights, noise)
    if ending:
        ours = log_softmax(ours, axis=1)
    if ending == "Softmax":
        theirs, ours = np.log(np.maximum([theirs, np.exp(ours)], _LEAST_PROBABILITY))
    if not (gap := np.abs(theirs - ours).max()) <= _TOLERANCE * max(np.ptp(theirs), 0.01):
        raise UserError(
            f"{path} was read, but the copy gives other answers (its logits differ by "
            f"{gap:.2g}).\nExport it in evaluation mode, or give its layers as a phenotype."
        )
