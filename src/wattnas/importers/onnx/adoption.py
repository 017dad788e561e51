"""Using a model that was trained elsewhere as the start model."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike
from scipy.special import softmax

from wattnas.architecture import operations as op
from wattnas.architecture.network import Architecture
from wattnas.data.images import ImageData
from wattnas.data.pixels.resize import resized
from wattnas.errors import UserError
from wattnas.importers.onnx.reader import Imported, features_and_logits, read_onnx
from wattnas.importers.onnx.trace import Array
from wattnas.training.partition import EARLY_HEAD
from wattnas.training.pretrained import IMAGENET_DEVIATION, IMAGENET_MEAN, for_grey_images
from wattnas.training.weights import load_network

logger = logging.getLogger(__name__)

_Weights = dict[str, Array]

_IMAGES, _FEWEST_IMAGES = 500, 60
_MACS_OF_A_TRIAL = 3 * 10**10  # This takes about a second, so a large network sees fewer images.
_PROBE_CLASSES, _PROBE_IMAGES_A_CLASS = 6, 10
_IMAGENET = IMAGENET_MEAN, IMAGENET_DEVIATION
_AS_FOR_IMAGENET, _IMAGENET_CLASSES = "scaled as for ImageNet", 1000
_IMAGENET_DISCOUNT = 0.95  # On so few images, similar scalings differ by a few percent by chance.


def adopt_onnx(path: Path, data: ImageData) -> tuple[Architecture, bytes, bool]:
    """Return the file's network and weights for `data`, and whether its head has to be fitted.

    If the file states no pixel scaling, the one that suits the images best is chosen.
    """
    model = read_onnx(path, data.resize.shape)
    architecture, ways = _for_images(model, path, data)
    outputs = architecture.nodes[-1].channels
    theirs = model.classes or (data.classes if outputs == len(data.classes) else ())
    needs_head = are_other_classes(theirs, data.classes)
    if needs_head:
        way = _best_for_a_new_head(architecture, ways, data)
        logger.info(f"{path} knows other classes, so it gets a new head. Its pixels are {way}.")
    adapted = {
        name: for_classes(architecture, weights, theirs, data.classes)
        for name, weights in ways.items()
    }
    if not needs_head:
        way = _most_accurate(adapted, path, data)
    architecture, weights = adapted[way]
    return architecture, safetensors.numpy.save(weights), needs_head


def are_other_classes(theirs: Sequence[object], ours: Sequence[object]) -> bool:
    """Return whether the classes differ in more than their order."""
    return set(map(str, theirs)) != set(map(str, ours))


def for_classes(
    architecture: Architecture, weights: _Weights, theirs: Sequence[object], ours: Sequence[object]
) -> tuple[Architecture, _Weights]:
    """Return the network for the classes `ours`, from one whose outputs are named by `theirs`.

    In each output layer, a class that both have keeps its weights, and any other gets zeros.
    """
    row_of = {str(name): row for row, name in enumerate(theirs)}
    rows = [row_of.get(str(name), -1) for name in ours]
    heads = f"steps.{len(architecture.nodes) - 2}.", EARLY_HEAD
    new = {
        name: np.concatenate([values, np.zeros_like(values[:1])])[rows]
        for name, values in weights.items()
        if name.startswith(heads)
    }
    # The first parse notes that the number of units changed, which is no news to the user.
    text = str(Architecture.parse(str(architecture), architecture.image_shape, len(ours)))
    return Architecture.parse(text, architecture.image_shape, len(ours)), weights | new


def _for_images(
    model: Imported, path: Path, data: ImageData
) -> tuple[Architecture, dict[str, _Weights]]:
    """Return the network for the data's colours, and its weights for each way to scale pixels."""
    architecture, (image, first, *others) = model.architecture, model.architecture.nodes
    ways = {"as the file says": model.weights}
    if not model.scaled:
        ways = {
            way: model.weights
            | {
                "mean": np.full(image.channels, mean, np.float32),
                "deviation": np.full(image.channels, deviation, np.float32),
            }
            for way, (mean, deviation) in _scalings(data, image.channels).items()
        }
    if image.channels == data.resize.channels:
        return architecture, ways
    is_plain = isinstance(first.operation, op.Convolution) and first.operation.groups == 1
    if image.channels == 1 or not is_plain or any(image in node.inputs for node in others):
        raise UserError(
            f"{path} takes images of {image.channels} channel(s), but the data has "
            f"{data.resize.channels}. Only an RGB model that starts with one convolution adapts."
        )
    grey = Architecture.parse(str(architecture), data.resize.shape, architecture.nodes[-1].channels)
    return grey, {way: for_grey_images(weights) for way, weights in ways.items()}


def _scalings(data: ImageData, channels: int) -> dict[str, tuple[ArrayLike, ArrayLike]]:
    """Return the (mean, deviation) of each usual way to scale pixels, by its description."""
    sample = data.train.images[:: max(len(data.train) // _IMAGES, 1)]
    axes = (0, 1, 2) if channels == 3 else None
    ways: dict[str, tuple[ArrayLike, ArrayLike]] = {
        "from 0 to 1": (0, 255),
        "from -1 to 1": (127.5, 127.5),
        "from 0 to 255": (0, 1),
        "standardised": (sample.mean(axes), np.maximum(sample.std(axes), 1)),
    }
    return ways | ({_AS_FOR_IMAGENET: _IMAGENET} if channels == 3 else {})


def _most_accurate(
    ways: dict[str, tuple[Architecture, _Weights]], path: Path, data: ImageData
) -> str:
    """Return the way to scale pixels under which the validation labels are likeliest."""
    macs = max(architecture.macs for architecture, _ in ways.values())
    count = min(max(_MACS_OF_A_TRIAL // macs, _FEWEST_IMAGES), _IMAGES)
    step = max(len(data.valid) // count, 1)
    images, truth, trials = data.valid.images[::step], data.valid.labels[::step], []
    for way, (architecture, weights) in ways.items():
        images = resized(images, architecture.image_shape)
        _, logits = features_and_logits(architecture, weights, images)
        likelihoods = np.nan_to_num(softmax(logits, axis=1)[np.arange(len(truth)), truth])
        trials.append((np.log(likelihoods + 1e-6).mean(), (logits.argmax(1) == truth).mean(), way))
    _, accuracy, way = max(trials)
    logger.info(f"{path} is right on {accuracy:.1%} of {len(truth)} images, with pixels {way}.")
    if accuracy < (1 + 1 / len(data.classes)) / 2:
        logger.warning(
            f"{path} is right on only {accuracy:.1%} of these images. Check that its outputs "
            f"are in the order of the classes, which starts with {data.classes[0]}."
        )
    return way


def _best_for_a_new_head(
    architecture: Architecture, ways: dict[str, _Weights], data: ImageData
) -> str:
    """Return the way to scale pixels whose features best separate a few training images."""
    if len(ways) == 1:
        return next(iter(ways))
    rng, labels = np.random.default_rng(0), data.train.labels
    commonest = np.argsort(-np.bincount(labels), kind="stable")[:_PROBE_CLASSES]
    members = (rng.permutation(np.flatnonzero(labels == label)) for label in commonest)
    rows = np.concatenate([each[:_PROBE_IMAGES_A_CLASS] for each in members])
    images = resized(data.train.images[rows], architecture.image_shape)
    targets = labels[rows, None] == commonest
    errors = {
        way: _leave_one_out_error(features_and_logits(architecture, weights, images)[0], targets)
        for way, weights in ways.items()
    }
    if architecture.nodes[-1].channels == _IMAGENET_CLASSES and _AS_FOR_IMAGENET in errors:
        errors[_AS_FOR_IMAGENET] *= _IMAGENET_DISCOUNT
    return min(errors, key=errors.__getitem__)


def _leave_one_out_error(features: Array, targets: Array) -> float:
    """Return the mean squared error of a ridge head on each image that it was not fitted to."""
    if not np.isfinite(features).all():
        return np.inf
    values = features - features.mean(0, np.float64)
    values /= values.std(0) + values.std(0).mean() / 10 + 1e-12
    # The 1 gives the head a bias.
    inverse = np.linalg.inv(values @ values.T / values.shape[1] + 1 + np.eye(len(values)) / 2)
    return float(np.mean((inverse @ targets / inverse.diagonal()[:, None]) ** 2))


def check_weights(architecture: Architecture, weights: bytes) -> None:
    try:
        load_network(architecture, weights)
    except RuntimeError as error:
        detail = str(error).strip().splitlines()[-1].strip()[:200]
        raise UserError(f"The weights are not those of this phenotype.\n{detail}") from None
