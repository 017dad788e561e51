"""The training loop."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import torch
from torch.nn.functional import cross_entropy

from wattnas.architecture.recipe import DenserRecipe, Recipe
from wattnas.data.augmentation import Augmentation
from wattnas.training.batches import TrainingSet
from wattnas.training.modules import Network
from wattnas.training.optimisers import Optimiser

_WARM_UP = 0.05
_WARM_UP_STEPS = 8  # These follow every pause, because the optimiser starts afresh.
_LABEL_SMOOTHING = 0.05
_STEPS_BETWEEN_CHECKS = 16  # Reading the loss makes a GPU wait.


class DivergedError(Exception):
    """Training produced values that are not finite."""


@dataclass(frozen=True)
class TrainBudget:
    """Training ends after `images` or `seconds`, whichever comes first; at least one is finite.

    The learning-rate schedule runs from 0 to 1, and this training covers `span` of it, so a long
    training can be done in pieces. The highest rate is `peak` times the recipe's rate.
    """

    images: float = math.inf
    seconds: float = math.inf
    span: tuple[float, float] = (0.0, 1.0)
    peak: float = 1.0


@dataclass(frozen=True)
class TrainResult:
    """The result of one training. `losses` are the means over at most ten equal parts of it."""

    images: int
    seconds: float
    losses: tuple[float, ...]
    stopped_early: bool


def train(
    network: Network,
    recipe: Recipe,
    data: TrainingSet,
    budget: TrainBudget,
    *,
    augmentation: Augmentation,
    dtype: torch.dtype,
    images_before: int,
    validation_loss: Callable[[], float],
) -> TrainResult:
    """Train `network` in place, on the sum of its outputs' losses, or raise `DivergedError`.

    At least one step is made, unless the budget allows no images.
    """
    if not budget.images:
        return TrainResult(0, 0.0, (), stopped_early=False)
    start = time.perf_counter()
    batch_size = min(recipe.batch_size, len(data))
    optimiser = Optimiser(network, recipe, dtype, epoch_steps=len(data) / batch_size)
    stopping = _EarlyStopping(network, recipe, len(data), validation_loss)
    smoothing = 0.0 if isinstance(recipe, DenserRecipe) else _LABEL_SMOOTHING
    losses: list[float] = []
    recent: list[torch.Tensor] = []

    network.train()
    done, (first, last) = 0.0, budget.span
    batches = data.batches(batch_size, augmentation, network.image_shape)
    for step, (images, indices) in enumerate(batches, 1):
        loss_of = partial(cross_entropy, target=data.labels[indices], label_smoothing=smoothing)
        loss = reduce(torch.add, map(loss_of, network.outputs(images, dtype)))
        loss.backward()
        seen = step * batch_size
        before = done
        done = max(seen / budget.images, (time.perf_counter() - start) / budget.seconds)
        progress = max(
            first + (before + min(done, 1)) / 2 * (last - first),
            stopping.progress(images_before + seen - batch_size / 2),
        )
        factor = budget.peak * _rate_factor(progress) * min(step / _WARM_UP_STEPS, 1)
        optimiser.step(factor, images_before // batch_size + step - 1)

        recent.append(loss.detach())
        stopped_early = stopping.is_due(images_before + seen, batch_size)
        finished = stopped_early or done >= 1
        if finished or step % _STEPS_BETWEEN_CHECKS == 0:
            losses.append(torch.stack(recent).mean().item())
            recent.clear()
            if not math.isfinite(losses[-1]):
                raise DivergedError(f"the loss was {losses[-1]} after {step} steps")
        if finished:
            break
    network.eval()
    if last == 1 or stopped_early:
        stopping.keep_the_best()
    curve = torch.tensor(losses).tensor_split(min(len(losses), 10))
    means = tuple(round(part.mean().item(), 4) for part in curve)
    return TrainResult(seen, time.perf_counter() - start, means, stopped_early)


def _rate_factor(progress: float) -> float:
    """Return the share of the full learning rate. It rises briefly, then falls linearly to zero."""
    return min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))


class _EarlyStopping:
    """Fast-DENSER stops after `epochs` in all, or `early_stop` epochs without a lower loss.

    Stopping at a high learning rate costs one to three points of accuracy. So the rate falls to
    zero first: within the `epochs`, or within another `early_stop` epochs.
    """

    def __init__(
        self, network: Network, recipe: Recipe, epoch: int, validation_loss: Callable[[], float]
    ) -> None:
        self._network, self._epoch, self._validation_loss = network, epoch, validation_loss
        own = recipe if isinstance(recipe, DenserRecipe) else None
        self._epochs = (own and own.epochs) or math.inf
        self._patience = own.early_stop if own else None
        self._lowest, self._idle_epochs, self._stalled_at = math.inf, 0, math.inf
        self._best_weights = network.state_dict()

    def progress(self, seen: float) -> float:
        """Return the progress toward the nearer limit after `seen` images, from 0 to 1."""
        epochs = seen / self._epoch
        closing = (epochs - self._stalled_at) / self._patience if self._patience else 0
        return min(max(epochs / self._epochs, closing), 1)

    def is_due(self, seen: int, batch_size: int) -> bool:
        if self._patience and seen % self._epoch < batch_size:
            self._network.eval()
            loss = self._validation_loss()
            self._network.train()
            self._idle_epochs += 1
            if loss < self._lowest:
                self._lowest, self._idle_epochs = loss, 0
                self._best_weights = copy.deepcopy(self._network.state_dict())
            if self._idle_epochs >= self._patience:
                self._stalled_at = min(self._stalled_at, seen // self._epoch)
        return self.progress(seen) == 1

    def keep_the_best(self) -> None:
        """Restore the weights of an earlier epoch if its validation loss was lower."""
        if self._lowest < math.inf and not self._validation_loss() <= self._lowest:
            self._network.load_state_dict(self._best_weights)
