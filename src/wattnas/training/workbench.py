"""Everything that a worker does to a network: train it, examine it and measure it."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from textwrap import shorten
from typing import Literal, TypeVar

import torch
from torch.nn import functional

from wattnas.architecture.layers import LAYERS
from wattnas.architecture.network import Architecture
from wattnas.data.augmentation import Augmentation
from wattnas.data.images import ImageData
from wattnas.energy.reading import EnergyReading
from wattnas.energy.timing import Workload
from wattnas.errors import UserError
from wattnas.inference.part import PartName
from wattnas.training import metrics
from wattnas.training.batches import TrainingSet
from wattnas.training.bench import Failure, Setup
from wattnas.training.device import fastest_dtype, meter_for, occupy
from wattnas.training.examiner import EagerModel, Examination, Examiner
from wattnas.training.inheritance import inherit
from wattnas.training.modules import Network
from wattnas.training.trainer import Allowance, DivergedError, Exercise, train
from wattnas.training.weights import load_network, save_weights

__all__ = ["Failure", "Job", "Outcome", "Subject", "Workbench"]

_Result = TypeVar("_Result")

# Only torch's allocator on a card raises `OutOfMemoryError`. The others raise a `RuntimeError`.
_OUT_OF_MEMORY = ("DefaultCPUAllocator", "CUDA error: out of memory", "_STATUS_ALLOC_FAILED")


@dataclass(frozen=True)
class Subject:
    """One model of a network: untrained where it has no `weights`. A cascade has a `threshold`."""

    architecture: str
    weights: bytes | None = None
    part: PartName = "full"
    threshold: float | None = None


@dataclass(frozen=True)
class Job:
    """Train from `weights`, or from what fits of a `donor`, or afresh; on all training images or
    `subset` of them.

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
    donor: Subject | None = None


@dataclass(frozen=True)
class Outcome:
    weights: bytes
    exercise: Exercise
    examination: Examination | None = None


class Workbench:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._data = ImageData.open(setup.data_folder)
        if setup.device != "cpu" and self._data.train.images.nbytes > setup.memory_bytes / 2:
            raise UserError(
                f"The images would take over half of {setup.device}. "
                "Give a smaller --size, or fewer --workers."
            )
        occupy(setup.device, setup.memory_bytes)
        self._device = torch.device(setup.device)
        self._dtype = fastest_dtype(setup.device)
        self._meter = meter_for(setup.device, setup.power)
        self._examiner = Examiner(
            self._data, self._meter, setup.metric, setup.batch_size, setup.cascade_tolerance
        )
        self._training_set = TrainingSet.on(
            self._device, self._data.train, metrics.BALANCING[setup.metric]
        )
        self._statistics = self._training_set.statistics()
        torch.set_flush_denormal(True)  # dying weights would otherwise slow a CPU many times over
        LAYERS.update(pickle.loads(setup.layers) if setup.layers else {})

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

    def quote(self, subjects: Sequence[Subject]) -> list[EnergyReading]:
        """Quick timings, for which the other workers may stay busy."""
        return [self._meter.estimate(self._workload(subject)) for subject in subjects]

    def measure(self, subjects: Sequence[Subject], seconds: float | None) -> list[EnergyReading]:
        """The full protocol. Keep the other workers idle."""
        return self._meter.measure([*map(self._workload, subjects)], seconds)

    def weights_of(self, subjects: Sequence[Subject]) -> list[bytes]:
        """Their own, or else untrained ones."""
        return [
            each.weights or save_weights(self._network(self._parse(each.architecture), None))
            for each in subjects
        ]

    def run(self, job: Job) -> Outcome:
        torch.set_num_threads(min(job.threads, self._setup.most_threads))
        torch.manual_seed(job.seed)
        architecture = self._parse(job.architecture)
        network = self._network(architecture, job.weights, job.donor).to(self._device)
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
        weights = save_weights(network)
        if job.then == "pause" and not exercise.stopped_early:
            return Outcome(weights, exercise)
        examine = self._examiner.validate if job.then == "validate" else self._examiner.test
        return Outcome(weights, exercise, examine(architecture, weights))

    def _parse(self, architecture: str) -> Architecture:
        return Architecture.parse(architecture, self._data.resize.shape, len(self._data.classes))

    def _network(
        self, architecture: Architecture, weights: bytes | None, donor: Subject | None = None
    ) -> Network:
        # Weights with their gradients and two moments; activations with their gradients.
        batch_size = min(architecture.recipe.batch_size, len(self._training_set))
        needed = 4 * (4 * architecture.parameters + 2 * batch_size * architecture.activations)
        if needed > self._setup.memory_bytes:
            raise MemoryError(f"it would need about {needed / 1e9:,.1f} GB")
        if weights:
            return load_network(architecture, weights)
        network = Network(architecture)
        network.mean, network.deviation = self._statistics
        network.prime()
        if donor and donor.weights:
            donors = self._parse(donor.architecture)
            inherit(network, architecture, load_network(donors, donor.weights), donors)
        return network

    def _workload(self, subject: Subject) -> Workload:
        architecture = self._parse(subject.architecture)
        [weights] = self.weights_of([subject])
        return self._examiner.workload(architecture, weights, subject.part, subject.threshold)

    def _validation_loss(self, network: Network) -> float:
        labels = torch.from_numpy(self._data.valid.labels)
        outputs = EagerModel(network).logits(self._data.valid.images)
        return sum(functional.cross_entropy(logits, labels).item() for logits in outputs)


def _is_out_of_memory(error: Exception) -> bool:
    by_name = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return by_name or any(sign in str(error) for sign in _OUT_OF_MEMORY)
