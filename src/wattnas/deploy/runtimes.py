"""The runtimes, which write a network as a file and load such a file.

Libraries are imported late, since a board that only measures has neither torch nor onnx.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from wattnas.architecture.network import Architecture
from wattnas.data.pixels.resize import Pixels
from wattnas.deploy.target import ONNX_RUNTIME, TORCH
from wattnas.energy.timing import Workload
from wattnas.inference.card import ModelCard
from wattnas.inference.model import OnnxModel
from wattnas.inference.part import PartName


@dataclass(frozen=True)
class ModelSpec:
    """One model of a trained network. A cascade has a `threshold`."""

    architecture: Architecture
    weights: bytes
    part: PartName = "full"
    threshold: float | None = None


class LoadedModel(Protocol):
    def probabilities(self, images: Pixels) -> NDArray[np.float32]:
        """Return [N, classes] for uint8 `images` [N, H, W, C]."""

    def workload(self, images: Pixels | None, batch_size: int, size: int | None) -> Workload:
        """Return inference to measure, on `images` or else on noise of the model's own `size`."""


class Runtime(Protocol):
    """The `runtime` of its workloads is its key in `RUNTIMES`, a space and its version."""

    runs_cascades: bool

    def write(self, spec: ModelSpec, card: ModelCard) -> bytes:
        """Return the file that `load` takes."""

    def load(self, file: bytes | Path, device: str = "cpu", threads: int = 1) -> LoadedModel:
        """Load `file` on `device`, which is `cpu` or `cuda:N`."""


class OnnxRuntime:
    """ONNX Runtime on a CPU. Its files are the ones that `wattnas export` writes."""

    runs_cascades = True

    def write(self, spec: ModelSpec, card: ModelCard) -> bytes:
        from wattnas.deploy.onnx_writer import to_onnx

        return to_onnx(spec.architecture, spec.weights, card, spec.part, spec.threshold)

    def load(self, file: bytes | Path, device: str = "cpu", threads: int = 1) -> LoadedModel:
        return OnnxModel(file, threads)


class TorchRuntime:
    """Eager PyTorch on a GPU, as the Cortês thesis measures.

    Its file only travels between workers: a line of JSON for the network, and then the weights.
    """

    runs_cascades = False

    def write(self, spec: ModelSpec, card: ModelCard) -> bytes:
        network = [str(spec.architecture), card.resize.shape, len(card.classes), spec.part]
        return b"\n".join([json.dumps(network).encode(), spec.weights])

    def load(self, file: bytes | Path, device: str = "cpu", threads: int = 1) -> LoadedModel:
        from wattnas.training.eager import EagerModel
        from wattnas.training.partition import partition
        from wattnas.training.weights import load_network

        assert isinstance(file, bytes)
        line, _, weights = file.partition(b"\n")
        text, shape, classes, part = json.loads(line)
        architecture = Architecture.parse(text, tuple(shape), classes)
        network = load_network(*partition(architecture, weights, early=part == "early"))
        return EagerModel(network.to(device))


RUNTIMES: dict[str, Runtime] = {ONNX_RUNTIME: OnnxRuntime(), TORCH: TorchRuntime()}
