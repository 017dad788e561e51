"""What a worker does to a network: it trains it, and scores it."""

import pickle
import time
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Literal

import torch
from torch.nn import functional

from wattnas.architecture.layers import LAYERS
from wattnas.architecture.network import Architecture
from wattnas.data.augmentation import Augmentation
from wattnas.data.images import ImageData
from wattnas.deploy.validator import Validation, Validator
from wattnas.errors import UserError
from wattnas.training import metrics
from wattnas.training.batches import TrainingSet
from wattnas.training.device import fastest_dtype, occupy
from wattnas.training.eager import EagerModel
from wattnas.training.inheritance import inherit
from wattnas.training.linear_probe import Sample, fit_heads, probe
from wattnas.training.modules import Network
from wattnas.training.trainer import DivergedError, TrainBudget, TrainResult, train
from wattnas.training.weights import load_network, save_weights
from wattnas.workers.config import Failure, WorkerConfig

_LEAST_SECONDS = 0.01


@dataclass(frozen=True)
class JobResult:
    weights: bytes
    training: TrainResult
    validation: Validation | None = None
    leave_one_out: float | None = None


@dataclass(frozen=True)
class TrainJob:
    """The task of training one network, on all training images or on `subset` of them.

    It starts from `weights`, or from what fits of a `donor`'s architecture and weights, or afresh.
    With `head_images`, its output layers are first fitted to so many images in closed form.
    `then` says whether the network is validated afterwards, or tested as a finalist. One that only
    pauses is still tested if its recipe has ended its training.
    """

    architecture: str
    budget: TrainBudget
    seed: int = 0
    augmentation: Augmentation = Augmentation()  # noqa: RUF009 (it is frozen)
    weights: bytes | None = None
    images_before: int = 0
    subset: int | None = None
    threads: int = 1
    then: Literal["pause", "validate", "test"] = "validate"
    donor: tuple[str, bytes] | None = None
    head_images: int = 0

    def __call__(self, config: WorkerConfig) -> JobResult | Failure:
        try:
            return _worker(config).run(self)
        except DivergedError as error:
            return Failure(f"diverged: {error}")


@dataclass(frozen=True)
class ProbeJob:
    """The task of scoring a closed-form head on each of the `nodes` of a `donor`'s network.

    Heads are fitted to so many training `images`, and scored on them unless the job `validates`.
    """

    architecture: str
    donor: tuple[str, bytes] | None
    nodes: tuple[int, ...]
    images: int
    validates: bool = False

    def __call__(self, config: WorkerConfig) -> list[float] | Failure:
        return _worker(config).probe(self)


class TrainWorker:
    """Holds a run's images on one device, for as long as its config stays the same."""

    def __init__(self, config: WorkerConfig) -> None:
        self._data, device = ImageData.open(config.data_folder), config.slot.device
        self._memory_bytes = config.slot.memory_bytes // config.sharing
        if device != "cpu" and self._data.train.images.nbytes > self._memory_bytes / 2:
            raise UserError(
                f"The images would take over half of {device}. "
                "Give a smaller --size, or fewer --workers."
            )
        occupy(device, self._memory_bytes)
        self._device, self._dtype = torch.device(device), fastest_dtype(device)
        self._most_threads = config.sharing
        self._validator = Validator(self._data, config.metric, config.cascade_tolerance, device)
        self._balancing = metrics.BALANCING[config.metric]
        self._training_set = TrainingSet.on(self._device, self._data.train, self._balancing)
        self._statistics = self._training_set.statistics()
        LAYERS.update(pickle.loads(config.layers) if config.layers else {})

    def run(self, job: TrainJob) -> JobResult:
        torch.set_num_threads(min(job.threads, self._most_threads))
        # Dying weights would slow a CPU many times over. ONNX Runtime switches this off again.
        torch.set_flush_denormal(True)
        torch.manual_seed(job.seed)
        architecture = self._parse(job.architecture)
        network = self._network(architecture, job).to(self._device)
        started, leave_one_out = time.perf_counter(), None
        if job.head_images:
            sample = Sample.of(self._training_set, job.head_images)
            leave_one_out = fit_heads(network, sample, self._dtype)
        head_seconds = time.perf_counter() - started
        is_slow_in_bf16 = self._device.type == "cpu" and not architecture.recipe.suits_bf16_on_a_cpu
        training = train(
            network,
            architecture.recipe,
            self._training_set.subset(job.subset) if job.subset else self._training_set,
            replace(job.budget, seconds=max(job.budget.seconds - head_seconds, _LEAST_SECONDS)),
            augmentation=job.augmentation,
            dtype=torch.float32 if is_slow_in_bf16 else self._dtype,
            images_before=job.images_before,
            validation_loss=partial(self._validation_loss, network),
        )
        if job.head_images:
            images, seconds = training.images + len(sample.rows), training.seconds + head_seconds
            training = replace(training, images=images, seconds=seconds)
        weights = save_weights(network)
        if job.then == "pause" and not training.stopped_early:
            return JobResult(weights, training)
        score = self._validator.validate if job.then == "validate" else self._validator.test
        return JobResult(weights, training, score(architecture, weights), leave_one_out)

    def probe(self, job: ProbeJob) -> list[float]:
        torch.set_num_threads(1)
        network = self._new_network(self._parse(job.architecture), job.donor).to(self._device)
        sample, held_out = Sample.of(self._training_set, job.images), None
        if job.validates:
            valid = TrainingSet.on(self._device, self._data.valid, self._balancing)
            held_out = Sample.of(valid, job.images)
        return probe(network, job.nodes, sample, held_out, self._dtype)

    def _parse(self, architecture: str) -> Architecture:
        return Architecture.parse(architecture, self._data.resize.shape, len(self._data.classes))

    def _network(self, architecture: Architecture, job: TrainJob) -> Network:
        # Training holds the weights, their gradients and two moments, and each activation twice.
        batch_size = min(architecture.recipe.batch_size, len(self._training_set))
        needed = 4 * (4 * architecture.parameters + 2 * batch_size * architecture.activations)
        if needed > self._memory_bytes:
            raise MemoryError(f"it would need about {needed / 1e9:,.1f} GB")
        if job.weights:
            return load_network(architecture, job.weights)
        return self._new_network(architecture, job.donor)

    def _new_network(self, architecture: Architecture, donor: tuple[str, bytes] | None) -> Network:
        network = Network(architecture)
        network.mean, network.deviation = self._statistics
        network.prime()
        if donor:
            original = self._parse(donor[0])
            inherit(network, architecture, load_network(original, donor[1]), original)
        return network

    def _validation_loss(self, network: Network) -> float:
        labels = torch.from_numpy(self._data.valid.labels)
        outputs = EagerModel(network).logits(self._data.valid.images)
        return sum(functional.cross_entropy(logits, labels).item() for logits in outputs)


@lru_cache(maxsize=1)
def _worker(config: WorkerConfig) -> TrainWorker:
    _worker.cache_clear()  # The old worker goes first, or a GPU would hold the images twice.
    return TrainWorker(config)
