"""Everything that a worker does to a network: train it, score it, export it and measure it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from textwrap import shorten
from typing import Literal, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from wattnas.architecture.layers import LAYERS, Layer
from wattnas.architecture.network import Architecture
from wattnas.data.augmentation import Augmentation
from wattnas.data.images import ImageData
from wattnas.data.resize import Pixels
from wattnas.energy.power import PowerModel
from wattnas.energy.reading import EnergyReading
from wattnas.energy.timing import Workload
from wattnas.inference.card import ModelCard
from wattnas.inference.model import OnnxModel
from wattnas.training import metrics
from wattnas.training.batches import TrainingSet
from wattnas.training.device import fastest_dtype, meter_for
from wattnas.training.modules import Network
from wattnas.training.onnx_out import to_onnx
from wattnas.training.trainer import Allowance, DivergedError, Exercise, train
from wattnas.training.weights import load_network, save_weights

_Result = TypeVar("_Result")

_PIXELS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Setup:
    """What is the same for every job of a run.

    `batch_size` is that of measurements. `memory_bytes` is one worker's share of the device.
    `layers` brings a user's own kinds of layer to the worker.
    """

    data_folder: Path
    device: str
    metric: metrics.Metric
    power: PowerModel
    batch_size: int
    memory_bytes: int
    layers: tuple[type[Layer], ...] = ()


@dataclass(frozen=True)
class Job:
    """Train from `weights`, or afresh, on all training images or `subset` of them.

    `then` is what follows: a score on validation data and a quick timing; or the examination of a
    finalist, which is the only use of the test data; or a pause, unless its recipe says it is done.
    """

    architecture: str
    allowance: Allowance
    seed: int
    augmentation: Augmentation
    weights: bytes | None = None
    images_before: int = 0
    subset: int | None = None
    threads: int = 1
    then: Literal["pause", "validate", "examine"] = "validate"


@dataclass(frozen=True)
class Examination:
    model: bytes
    test_accuracy: float
    confusion: tuple[tuple[int, int, int], ...]


@dataclass(frozen=True)
class Outcome:
    weights: bytes
    exercise: Exercise
    valid_accuracy: float | None = None
    energy: EnergyReading | None = None
    examination: Examination | None = None


@dataclass(frozen=True)
class Failure:
    """A bad candidate, which is a result and not an error."""

    reason: str


class Workbench:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._data = ImageData.open(setup.data_folder)
        self._card = ModelCard(self._data.classes, self._data.resize)
        self._device = torch.device(setup.device)
        self._dtype = fastest_dtype(setup.device)
        self._meter = meter_for(setup.device, setup.power)
        self._training_set = TrainingSet.on(
            self._device, self._data.train, metrics.BALANCING[setup.metric]
        )
        self._statistics = self._training_set.statistics()
        torch.set_flush_denormal(True)  # dying weights would otherwise slow a CPU many times over
        LAYERS.update({layer.kind: layer for layer in setup.layers})

    def warm_up(self) -> None:
        """Do torch's late imports now, so that they count against no candidate."""
        allowance = Allowance(images=1)
        self.run(Job("layer:fc", allowance, seed=0, augmentation=Augmentation(), then="pause"))

    def attempt(self, task: Callable[["Workbench"], _Result]) -> _Result | Failure:
        """A network that diverges or runs out of memory is a failure; anything else is our bug."""
        try:
            return task(self)
        except DivergedError as error:
            return Failure(f"diverged: {error}")
        except (MemoryError, RuntimeError) as error:
            if not _is_out_of_memory(error):
                raise
            return Failure(f"out of memory: {shorten(str(error), 200)}")

    def quote(self, architecture: str) -> EnergyReading:
        """A quick timing, for which no trained weights are needed."""
        return self._meter.estimate(self._workload(architecture, None))

    def measure(
        self, networks: Sequence[tuple[str, bytes | None]], seconds: float | None
    ) -> list[EnergyReading]:
        """The full protocol on (architecture, weights) pairs. Keep the other workers idle."""
        return self._meter.measure([self._workload(*network) for network in networks], seconds)

    def run(self, job: Job) -> Outcome:
        torch.set_num_threads(job.threads)
        torch.manual_seed(job.seed)
        architecture = self._parse(job.architecture)
        network = self._network(architecture, job.weights)
        exercise = train(
            network,
            architecture.recipe,
            self._training_set.subset(job.subset) if job.subset else self._training_set,
            job.allowance,
            augmentation=job.augmentation,
            dtype=self._dtype,
            images_before=job.images_before,
            validation_loss=partial(self._validation_loss, network),
        )
        outcome = Outcome(save_weights(network), exercise)
        if job.then == "pause" and not exercise.stopped_early:
            return outcome

        # Scores come from the exported file, so that they are the scores that a user gets.
        exported = to_onnx(architecture, outcome.weights, self._card)
        on_card = self._device.type == "cuda"
        file = OnnxModel(exported)
        running = _EagerModel(network) if on_card else file
        scored = running if job.then == "validate" else file
        valid, test = self._data.valid, self._data.test
        outcome = replace(
            outcome,
            valid_accuracy=self._score(valid.labels, _predict(scored, valid.images)),
            energy=self._meter.estimate(running.workload(valid.images, self._setup.batch_size)),
        )
        if job.then == "validate":
            return outcome
        predicted = _predict(file, test.images)
        confusion = metrics.confusion(test.labels, predicted)
        examination = Examination(exported, self._score(test.labels, predicted), confusion)
        return replace(outcome, examination=examination)

    def _parse(self, architecture: str) -> Architecture:
        return Architecture.parse(architecture, self._data.resize.shape, len(self._data.classes))

    def _network(self, architecture: Architecture, weights: bytes | None) -> Network:
        # Weights with their gradients and two moments; activations with their gradients.
        batch_size = min(architecture.recipe.batch_size, len(self._training_set))
        needed = 4 * (4 * architecture.parameters + 2 * batch_size * architecture.activations)
        if needed > self._setup.memory_bytes:
            raise MemoryError(f"it would need about {needed / 1e9:,.1f} GB")
        if weights:
            return load_network(architecture, weights).to(self._device)
        network = Network(architecture).to(self._device)
        network.mean, network.deviation = self._statistics
        network.prime()
        return network

    def _workload(self, text: str, weights: bytes | None) -> Workload:
        architecture = self._parse(text)
        network = self._network(architecture, weights).eval()
        model = (
            _EagerModel(network)
            if self._device.type == "cuda"
            else OnnxModel(to_onnx(architecture, save_weights(network), self._card))
        )
        return model.workload(self._data.valid.images, self._setup.batch_size)

    def _score(self, truth: metrics.Labels, predicted: metrics.Labels) -> float:
        return metrics.score(self._setup.metric, truth, predicted)

    def _validation_loss(self, network: Network) -> float:
        logits = _EagerModel(network).logits(self._data.valid.images)
        return functional.cross_entropy(logits, torch.from_numpy(self._data.valid.labels)).item()


class _EagerModel:
    """A network where torch has it, with the methods of an `OnnxModel`."""

    def __init__(self, network: Network) -> None:
        self._forward = torch.inference_mode()(network)
        self._device = network.mean.device

    def logits(self, images: Pixels) -> torch.Tensor:
        at_once = max(_PIXELS_AT_ONCE // (images.shape[1] * images.shape[2]), 1)
        batches = torch.from_numpy(images).split(at_once)
        return torch.cat([self._forward(batch.to(self._device)) for batch in batches]).cpu()

    def probabilities(self, images: Pixels) -> NDArray[np.float32]:
        return self.logits(images).softmax(1).numpy()

    def workload(self, images: Pixels, batch_size: int) -> Workload:
        batch = torch.from_numpy(images.take(range(batch_size), axis=0, mode="wrap"))
        return Workload(
            partial(self._forward, batch.to(self._device)),
            batch_size,
            runtime=f"torch {torch.__version__}",
            synchronise=partial(torch.cuda.synchronize, self._device),
        )


def _predict(model: OnnxModel | _EagerModel, images: Pixels) -> metrics.Labels:
    probabilities = model.probabilities(images)
    if not np.isfinite(probabilities).all():
        raise DivergedError("the outputs are not finite")
    labels: metrics.Labels = probabilities.argmax(1)
    return labels


def _is_out_of_memory(error: Exception) -> bool:
    # On a CPU, torch raises a plain RuntimeError.
    by_name = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return by_name or "DefaultCPUAllocator" in str(error)
