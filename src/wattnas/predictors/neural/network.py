"""What the neural predictors share: seeding, the training loop, and weights as arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from wattnas.predictors.batch import Array

_ROWS_AT_ONCE = 256


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeatable randomness that leaves the caller's as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        # Weight decay drives idle weights into subnormal numbers, on which CPUs are slow.
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(False)


@contextmanager
def _one_thread() -> Iterator[None]:
    """These networks are so small that more threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _tensor(values: Array | Tensor) -> Tensor:
    return torch.asarray(values, dtype=torch.float32, copy=True)


@_one_thread()
def train(
    network: nn.Module,
    inputs: Sequence[Array | Tensor],
    targets: Array,
    *,
    loss: Callable[[Tensor, Tensor], Tensor],
    optimiser: torch.optim.Optimizer,
    schedule: torch.optim.lr_scheduler.LRScheduler | None = None,
    epochs: int,
    batch_size: int,
) -> None:
    """Train on shuffled batches. The schedule advances once an epoch."""
    tensors, wanted = [_tensor(each) for each in inputs], _tensor(targets)
    network.train()
    for _ in range(epochs):
        for rows in torch.randperm(len(wanted)).split(batch_size):
            optimiser.zero_grad()
            loss(network(*(tensor[rows] for tensor in tensors)), wanted[rows]).backward()
            optimiser.step()
        if schedule:
            schedule.step()


@_one_thread()
@torch.no_grad()
def infer(network: nn.Module, inputs: Sequence[Array | Tensor]) -> Array:
    network.eval()
    batches = zip(*(_tensor(each).split(_ROWS_AT_ONCE) for each in inputs), strict=True)
    return np.concatenate([network(*batch).numpy() for batch in batches])


def weights_of(network: nn.Module) -> dict[str, Array]:
    return {name: tensor.numpy() for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, weights: Mapping[str, Array]) -> None:
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
