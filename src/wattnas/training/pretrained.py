"""A backbone's published weights, as those of one of our networks. This needs no torch."""

import hashlib
import logging
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from wattnas.architecture import operations as op
from wattnas.architecture.backbones import backbone_named
from wattnas.architecture.network import Architecture
from wattnas.data.cache import cache_folder
from wattnas.errors import UserError

logger = logging.getLogger(__name__)

_Tensors = dict[str, NDArray[Any]]

_FILE = "model.safetensors"
IMAGENET_MEAN, IMAGENET_DEVIATION = np.array(
    [[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]], np.float32
)
_NORM_NAMES = {
    "scale": "weight",
    "shift": "bias",
    "mean": "running_mean",
    "variance": "running_var",
}
_GATE = [("se.conv_reduce", ""), ("se.conv_expand", "")]
_UNIVERSAL = [
    (f"{part}.conv", f"{part}.bn") for part in ("dw_start", "pw_exp", "dw_mid", "pw_proj")
]
# timm's names for the convolutions of a block and their norms, in running order. The key is a
# convolution that shows the kind of block; the first one that a block has decides.
_BLOCKS = {
    "conv_pwl": [("conv_pw", "bn1"), ("conv_dw", "bn2"), *_GATE, ("conv_pwl", "bn3")],
    "conv_dw": [("conv_dw", "bn1"), *_GATE, ("conv_pw", "bn2")],
    "pw_exp.conv": _UNIVERSAL,
    "conv": [("conv", "bn1")],
}


class DownloadError(UserError):
    """A backbone's weights are not on this machine, and cannot be fetched."""


def fetch_backbone(name: str) -> Path:
    """Return the file of a backbone's weights, which is downloaded once and then checked."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import HfHubHTTPError

    backbone, by_hand = backbone_named(name), cache_folder() / "backbones" / f"{name}.safetensors"
    found = by_hand if by_hand.is_file() else try_to_load_from_cache(backbone.repository, _FILE)
    advice = f"Save {_FILE} from huggingface.co/{backbone.repository} as {by_hand}."
    if not isinstance(found, str | Path):
        logger.info(f"Downloading {backbone.repository}")
        failures: Any = HfHubHTTPError.__bases__  # `OSError`, and the hub's HTTP client's errors
        try:
            found = hf_hub_download(backbone.repository, _FILE)
        except failures as error:
            raise DownloadError(
                f"The weights of {name} could not be downloaded.\n{advice}"
            ) from error
    if _sha256(Path(found), Path(found).stat().st_mtime_ns) != backbone.sha256:
        raise UserError(f"{found} is not the published weights of {name}.\n{advice}")
    return Path(found)


@cache
def _sha256(path: Path, _changed_at: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@cache
def pretrained(name: str, image_shape: op.Shape, classes: int) -> tuple[str, bytes]:
    """Return a backbone's phenotype and weights. Only ImageNet's classes get an output layer."""
    architecture = Architecture.parse(backbone_named(name).phenotype, image_shape, classes)
    published = _layers(safetensors.numpy.load_file(fetch_backbone(name)))
    weights: _Tensors = {"mean": IMAGENET_MEAN, "deviation": IMAGENET_DEVIATION}
    for index, node in enumerate(architecture.nodes[1:]):
        if node.parameters:
            own = next(published)
            if isinstance(node.operation, op.Dense):
                own["weight"] = own["weight"].reshape(len(own["weight"]), -1)
            if len(own["weight"]) != node.channels:
                own = {
                    key: np.zeros_like(each, shape=(classes, *each.shape[1:]))
                    for key, each in own.items()
                }
            weights |= {f"steps.{index}.{key}": each for key, each in own.items()}
    if image_shape[-1] == 1:
        weights = for_grey_images(weights)
    return str(architecture), safetensors.numpy.save(weights)


def for_grey_images(weights: _Tensors) -> _Tensors:
    """Return the weights of a colour network for grey images, which stand for three equal colours.

    The network's first step must be a plain convolution, and no other step may read the image.
    """
    mean, deviation = weights["mean"], weights["deviation"]
    kernel = weights["steps.0.weight"] * (deviation.mean() / deviation)[:, None, None]
    return weights | {
        "steps.0.weight": kernel.sum(1, keepdims=True),
        "mean": mean.mean(keepdims=True),
        "deviation": deviation.mean(keepdims=True),
    }


def _layers(tensors: _Tensors) -> Iterator[_Tensors]:
    """Yield the weights of each convolution and dense layer in running order, with its norm's."""
    names = [("conv_stem", "bn1")]
    for block in sorted(set(re.findall(r"blocks\.\d\.\d\.", " ".join(tensors)))):
        parts = next(own for key, own in _BLOCKS.items() if f"{block}{key}.weight" in tensors)
        names += [(block + kernel, block + norm) for kernel, norm in parts]
    for kernel, norm in [*names, ("conv_head", "norm_head"), ("classifier", "")]:
        keys = {"weight": f"{kernel}.weight", "bias": f"{kernel}.bias"}
        keys |= {f"norm.{ours}": f"{norm}.{theirs}" for ours, theirs in _NORM_NAMES.items()}
        if keys["weight"] in tensors:
            yield {ours: tensors[theirs] for ours, theirs in keys.items() if theirs in tensors}
