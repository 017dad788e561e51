"""Scoring a trained network, as the files that a user would deploy."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from wattnas.architecture.network import Architecture
from wattnas.data.images import ImageData, Split
from wattnas.deploy.runtimes import RUNTIMES, ModelSpec
from wattnas.deploy.target import ONNX_RUNTIME, TORCH
from wattnas.inference.card import ModelCard
from wattnas.inference.part import PartName, PartResult
from wattnas.training import metrics
from wattnas.training.partition import cascade_answers, lowest_threshold
from wattnas.training.trainer import DivergedError

_Probabilities = NDArray[np.float32]


@dataclass(frozen=True)
class Validation:
    """`parts` always has the full network. Only a finalist gets `files` and a `confusion`."""

    parts: dict[PartName, PartResult]
    files: dict[PartName, bytes] = field(default_factory=dict)
    confusion: tuple[tuple[int, int, int], ...] = ()


@dataclass(frozen=True)
class Validator:
    """Scores networks on a worker's `device`. A cascade may lose `tolerance` of the accuracy."""

    data: ImageData
    metric: metrics.Metric
    tolerance: float
    device: str

    def validate(self, architecture: Architecture, weights: bytes) -> Validation:
        """Score a network on the validation images, in whichever runtime the device has."""
        runtime = ONNX_RUNTIME if self.device == "cpu" else TORCH
        return Validation(self._parts(ModelSpec(architecture, weights), runtime))

    def test(self, architecture: Architecture, weights: bytes) -> Validation:
        """Score a finalist's exported files. This is the only use of the test images."""
        parts, test = self._parts(ModelSpec(architecture, weights), ONNX_RUNTIME), self.data.test
        files, predicted = {}, {}
        for name, part in parts.items():
            spec = ModelSpec(architecture, weights, name, part.threshold)
            files[name], probabilities = self._run(spec, ONNX_RUNTIME, test)
            predicted[name] = probabilities.argmax(1)
            parts[name] = replace(part, test_accuracy=self._score(test, predicted[name]))
        return Validation(parts, files, metrics.confusion(test.labels, predicted["full"]))

    def _parts(self, spec: ModelSpec, runtime: str) -> dict[PartName, PartResult]:
        network, valid = spec.architecture, self.data.valid
        _, full = self._run(spec, runtime, valid)
        result = PartResult(self._score(valid, full.argmax(1)), network.macs, network.parameters)
        if not (cut := network.early):
            return {"full": result}
        _, early = self._run(replace(spec, part="early"), runtime, valid)
        threshold = lowest_threshold(early, full, valid.labels, self.metric, self.tolerance)
        share, head = float((early.max(1) >= threshold).mean()), cut.nodes[-1]
        return {
            "full": result,
            "early": PartResult(self._score(valid, early.argmax(1)), cut.macs, cut.parameters),
            "cascade": PartResult(
                valid_accuracy=self._score(valid, cascade_answers(early, full, threshold)),
                macs=round(share * cut.macs + (1 - share) * (network.macs + head.macs)),
                parameters=network.parameters + head.parameters,
                threshold=threshold,
                early_share=share,
            ),
        }

    def _run(self, spec: ModelSpec, runtime: str, split: Split) -> tuple[bytes, _Probabilities]:
        file = RUNTIMES[runtime].write(spec, ModelCard(self.data.classes, self.data.resize))
        probabilities = RUNTIMES[runtime].load(file, self.device).probabilities(split.images)
        if not np.isfinite(probabilities).all():
            raise DivergedError("the outputs are not finite")
        return file, probabilities

    def _score(self, split: Split, predicted: metrics.Labels) -> float:
        return metrics.score(self.metric, split.labels, predicted)
