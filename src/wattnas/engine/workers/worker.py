"""What the pool needs of a worker, be it a process of ours or one on a cluster."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from wattnas.engine.workers.sites import Site
from wattnas.training.bench import Failure, Setup

_Result = TypeVar("_Result")


class WorkerLostError(Exception):
    """The worker is gone, most likely through no fault of its task."""


class Worker(Protocol):
    site: Site

    def call(
        self, setup: Setup, task: Callable[[Any], _Result], timeout: float
    ) -> _Result | Failure:
        """Hand `task` the worker's `Workbench`, or its `Gauge` if it only measures, and wait.

        A task that crashes, or takes over `timeout` seconds, fails. Raises `WorkerLostError`.
        """

    def rest(self) -> None:
        """Give back all memory until the next call."""
