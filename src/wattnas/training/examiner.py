"""Scoring and timing a trained network, as the files that a user would deploy."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from wattnas.architecture.network import Architecture
from wattnas.data.images import ImageData
from wattnas.data.resize import Pixels
from wattnas.energy.meter import Meter
from wattnas.energy.timing import Workload
from wattnas.inference.card import ModelCard
from wattnas.inference.model import OnnxModel
from wattnas.inference.part import Part, PartName
from wattnas.training import metrics
from wattnas.training.modules import Network
from wattnas.training.onnx_out import to_onnx
from wattnas.training.partition import cascade_answers, lowest_threshold, partition
from wattnas.training.trainer import DivergedError
from wattnas.training.weights import load_network

_PIXELS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Examination:
    """`parts` always has the full network. Only a finalist gets `files` and a `confusion`."""

    parts: dict[PartName, Part]
    files: dict[PartName, bytes]
    confusion: tuple[tuple[int, int, int], ...] = ()


@dataclass(frozen=True)
class Examiner:
    """`batch_size` is that of measurements. `tolerance` is what a cascade may lose."""

    data: ImageData
    meter: Meter
    metric: metrics.Metric
    batch_size: int
    tolerance: float

    def validate(self, architecture: Architecture, weights: bytes) -> Examination:
        """On validation data, with a quick timing of the full and the early network."""
        return self._validate(architecture, weights, from_files=False)

    def test(self, architecture: Architecture, weights: bytes) -> Examination:
        """The same from the exported files, and then the only use of the test data."""
        parts = self._validate(architecture, weights, from_files=True).parts
        files, predicted, test = {}, {}, self.data.test
        for name, part in parts.items():
            files[name] = to_onnx(architecture, weights, self._card, name, part.threshold)
            predicted[name] = _probabilities(model := OnnxModel(files[name]), test.images).argmax(1)
            part = replace(part, test_accuracy=self._score(test.labels, predicted[name]))
            if name == "cascade" and not self._on_card:
                part = replace(part, energy=self.meter.estimate(self._workload(model)))
            parts[name] = part
        return Examination(parts, files, metrics.confusion(test.labels, predicted["full"]))

    def workload(
        self, architecture: Architecture, weights: bytes, name: PartName, threshold: float | None
    ) -> Workload:
        return self._workload(self._running(architecture, weights, name, threshold))

    def _validate(
        self, architecture: Architecture, weights: bytes, from_files: bool
    ) -> Examination:
        valid = self.data.valid
        networks: dict[PartName, Architecture | None] = {
            "full": architecture,
            "early": architecture.early,
        }
        parts, probabilities = {}, {}
        for name, network in networks.items():
            if network is None:
                continue
            running = scored = self._running(architecture, weights, name)
            if from_files and self._on_card:
                scored = OnnxModel(to_onnx(architecture, weights, self._card, name))
            probabilities[name] = _probabilities(scored, valid.images)
            accuracy = self._score(valid.labels, probabilities[name].argmax(1))
            energy = self.meter.estimate(self._workload(running))
            parts[name] = Part(accuracy, network.macs, network.parameters, energy)
        if architecture.early:
            parts["cascade"] = self._cascade(architecture, *probabilities.values())
        return Examination(parts, files={})

    def _cascade(
        self, architecture: Architecture, full: NDArray[np.float32], early: NDArray[np.float32]
    ) -> Part:
        assert architecture.early
        truth, head = self.data.valid.labels, architecture.early.nodes[-1]
        threshold = lowest_threshold(early, full, truth, self.metric, self.tolerance)
        share = float((early.max(1) >= threshold).mean())
        both = architecture.macs + head.macs
        return Part(
            valid_accuracy=self._score(truth, cascade_answers(early, full, threshold)),
            macs=round(share * architecture.early.macs + (1 - share) * both),
            parameters=architecture.parameters + head.parameters,
            threshold=threshold,
            early_share=share,
        )

    def _running(
        self,
        architecture: Architecture,
        weights: bytes,
        name: PartName,
        threshold: float | None = None,
    ) -> "OnnxModel | EagerModel":
        """The model as it is measured: its file on a CPU, and in torch on a card."""
        if not self._on_card:
            return OnnxModel(to_onnx(architecture, weights, self._card, name, threshold))
        network = load_network(*partition(architecture, weights, early=name == "early"))
        return EagerModel(network.to(self.meter.device))

    def _workload(self, model: "OnnxModel | EagerModel") -> Workload:
        return model.workload(self.data.valid.images, self.batch_size)

    def _score(self, truth: metrics.Labels, predicted: metrics.Labels) -> float:
        return metrics.score(self.metric, truth, predicted)

    @property
    def _card(self) -> ModelCard:
        return ModelCard(self.data.classes, self.data.resize)

    @property
    def _on_card(self) -> bool:
        return self.meter.device != "cpu"


class EagerModel:
    """A network where torch has it, with the methods of an `OnnxModel`."""

    def __init__(self, network: Network) -> None:
        self._forward = torch.inference_mode()(network.outputs)
        self._device = network.mean.device

    def logits(self, images: Pixels) -> torch.Tensor:
        """[output, image, class]."""
        at_once = max(_PIXELS_AT_ONCE // (images.shape[1] * images.shape[2]), 1)
        batches = (batch.to(self._device) for batch in torch.from_numpy(images).split(at_once))
        return torch.cat([torch.stack(self._forward(batch)) for batch in batches], dim=1).cpu()

    def probabilities(self, images: Pixels) -> NDArray[np.float32]:
        return self.logits(images)[0].softmax(1).numpy()

    def workload(self, images: Pixels, batch_size: int) -> Workload:
        batch = torch.from_numpy(images.take(range(batch_size), axis=0, mode="wrap"))
        return Workload(
            partial(self._forward, batch.to(self._device)),
            batch_size,
            runtime=f"torch {torch.__version__}",
            synchronise=partial(torch.cuda.synchronize, self._device),
        )


def _probabilities(model: OnnxModel | EagerModel, images: Pixels) -> NDArray[np.float32]:
    probabilities = model.probabilities(images)
    if not np.isfinite(probabilities).all():
        raise DivergedError("the outputs are not finite")
    return probabilities
