"""Using a model that was trained elsewhere as the start model."""

import logging
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike

from wattnas.architecture.network import Architecture
from wattnas.data.images import ImageData
from wattnas.deploy.onnx_writer import to_onnx
from wattnas.errors import UserError
from wattnas.importers.onnx.reader import read_onnx
from wattnas.inference.card import ModelCard
from wattnas.inference.model import OnnxModel
from wattnas.training.weights import load_network

logger = logging.getLogger(__name__)

_IMAGES = 500
_IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def adopt_onnx(path: Path, data: ImageData) -> tuple[Architecture, bytes]:
    """Return the file's architecture and weights. If it states no pixel scaling, find the best."""
    model = read_onnx(path, data.resize.shape, len(data.classes))
    step = max(len(data.valid) // _IMAGES, 1)
    images, truth = data.valid.images[::step].copy(), data.valid.labels[::step]
    ways = {"as the file says": (model.weights["mean"], model.weights["deviation"])}
    trials, channels = [], np.empty(images.shape[-1], np.float32)
    for way, (mean, deviation) in (ways if model.scaled else _scalings(data)).items():
        scaling = {
            "mean": np.full_like(channels, mean),
            "deviation": np.full_like(channels, deviation),
        }
        weights = safetensors.numpy.save(model.weights | scaling)
        file = to_onnx(model.architecture, weights, ModelCard(data.classes, data.resize))
        probabilities = OnnxModel(file).probabilities(images)
        fit = np.log(np.nan_to_num(probabilities[np.arange(len(truth)), truth]) + 1e-6).mean()
        trials.append((fit, (probabilities.argmax(1) == truth).mean(), way, weights))
    _, accuracy, way, weights = max(trials)
    logger.info(f"{path} is right on {accuracy:.1%} of {len(truth)} images, with pixels {way}.")
    if accuracy < (1 + 1 / len(data.classes)) / 2:
        logger.warning(
            f"{path} is right on only {accuracy:.1%} of these images. Check that its outputs "
            f"are in the order of the classes, which starts with {data.classes[0]}."
        )
    return model.architecture, weights


def _scalings(data: ImageData) -> dict[str, tuple[ArrayLike, ArrayLike]]:
    """Return the (mean, deviation) of each usual way to scale pixels, by its description."""
    sample = data.train.images[:: max(len(data.train) // _IMAGES, 1)]
    ways: dict[str, tuple[ArrayLike, ArrayLike]] = {
        "from 0 to 1": (0, 255),
        "from -1 to 1": (127.5, 127.5),
        "from 0 to 255": (0, 1),
        "standardised": (sample.mean((0, 1, 2)), sample.std((0, 1, 2)).clip(min=1)),
    }
    return ways | ({"scaled as for ImageNet": _IMAGENET} if sample.shape[-1] == 3 else {})


def check_weights(architecture: Architecture, weights: bytes) -> None:
    try:
        load_network(architecture, weights)
    except RuntimeError as error:
        detail = str(error).strip().splitlines()[-1].strip()[:200]
        raise UserError(f"The weights are not those of this phenotype.\n{detail}") from None
