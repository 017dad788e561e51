"""How a worker is set up, and how its work can fail. A worker without torch needs these too."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import TypeVar

from wattnas.energy.power import PowerModel
from wattnas.training.metrics import Metric
from wattnas.workers.slots import WorkerSlot

Result = TypeVar("Result")

# torch reports a lack of memory as a `RuntimeError` with one of these in its message.
_OUT_OF_MEMORY = ("DefaultCPUAllocator", "out of memory", "_STATUS_ALLOC_FAILED")


@dataclass(frozen=True)
class WorkerConfig:
    """What is the same for every task of a run on one worker.

    `layers` is a pickle that brings a user's own kinds of layer to the worker. The pool fills in
    the worker's `slot`, and the number of workers that are `sharing` its device.
    """

    data_folder: Path
    metric: Metric
    power: PowerModel
    slot: WorkerSlot
    layers: bytes | None = None
    cascade_tolerance: float = 0.0
    sharing: int = 1


Task = Callable[[WorkerConfig], Result]
"""A function that is sent to a worker process, and called there with its config."""


@dataclass(frozen=True)
class Failure:
    """A bad candidate, which is a result and not an error."""

    reason: str


class WorkerLostError(Exception):
    """The worker is gone, most likely through no fault of its task."""


def attempt(task: Task[Result], config: WorkerConfig) -> Result | Failure:
    """Do `task`. Running out of memory fails the candidate; any other error is our own bug."""
    try:
        return task(config)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or any(sign in str(error) for sign in _OUT_OF_MEMORY):
            return Failure(f"out of memory: {shorten(str(error), 200)}")
        raise
