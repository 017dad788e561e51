"""Training images as tensors on the device, drawn and augmented a whole batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from wattnas.data.augmentation import Augmentation
from wattnas.data.images import Split

_IMAGES_FOR_STATISTICS = 512


@dataclass(frozen=True)
class TrainingSet:
    """`shares` says how often each image is shown in an epoch; its mean is 1."""

    images: Tensor
    labels: Tensor
    shares: Tensor

    @classmethod
    def on(cls, device: torch.device, split: Split, balancing: float) -> Self:
        """Put `split` on `device`. On a CPU nothing is copied, so workers share one mapped file."""
        labels = torch.from_numpy(split.labels).to(device)
        shares = torch.bincount(labels)[labels].double().pow(-balancing)
        return cls(torch.from_numpy(split.images).to(device), labels, shares / shares.mean())

    def __len__(self) -> int:
        return len(self.labels)

    def statistics(self) -> tuple[Tensor, Tensor]:
        """Return the mean and deviation of each channel."""
        pixels = self.images[:: max(len(self) // _IMAGES_FOR_STATISTICS, 1)].flatten(0, 2).float()
        return pixels.mean(0), pixels.std(0).clamp(min=1)

    def subset(self, count: int) -> Self:
        """Return `count` random images, with the classes in the proportions of an epoch."""
        chosen = self._epoch()[:count]
        return type(self)(self.images[chosen], self.labels[chosen], torch.ones_like(chosen))

    def batches(self, size: int, augmentation: Augmentation) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield full batches of (images, their indices) without end."""
        order = self.labels[:0]
        while True:
            while len(order) < size:
                order = torch.cat([order, self._epoch()])
            indices, order = order[:size], order[size:]
            images = _shifted(self.images.index_select(0, indices), augmentation)
            yield _relit(_cropped(images, augmentation.crop), augmentation), indices

    def _epoch(self) -> Tensor:
        device = self.labels.device
        repeats = (self.shares + torch.rand(len(self), device=device)).long()
        indices = torch.repeat_interleave(repeats)
        return indices[torch.randperm(len(indices), device=device)]


def _shifted(images: Tensor, augmentation: Augmentation) -> Tensor:
    """Shift each image by its own amount, repeating its edge, and mirror half of the images."""
    if not (augmentation.shift or augmentation.mirror):
        return images
    count, height, width, channels = images.shape
    device, shift = images.device, augmentation.shift
    down, right = torch.randint(-shift, shift + 1, (2, count, 1), device=device)
    rows = (torch.arange(height, device=device) + down).clamp_(0, height - 1)
    columns = (torch.arange(width, device=device) + right).clamp_(0, width - 1)
    if augmentation.mirror:
        columns[::2] = columns[::2].flip(1)
    sources = (rows[:, :, None] * width + columns[:, None, :]).view(count, -1, 1)
    pixels = images.view(count, -1, channels).gather(1, sources.expand(-1, -1, channels))
    return pixels.view(images.shape)


def _cropped(images: Tensor, share: float) -> Tensor:
    """Cut up to `share` off each image's height and width, and stretch what is left to fit."""
    if not share:
        return images
    cut, place = torch.rand(2, len(images), 2, device=images.device)
    cut = share * cut.lerp(cut[:, :1], 0.7)  # Both sides lose about as much, so shapes are kept.
    warps = torch.cat([torch.diag_embed(1 - cut), (cut * (2 * place - 1))[..., None]], dim=2)
    planes = images.float().permute(0, 3, 1, 2)
    grid = functional.affine_grid(warps, list(planes.shape), align_corners=False)
    planes = functional.grid_sample(planes, grid, padding_mode="border", align_corners=False)
    return planes.permute(0, 2, 3, 1).contiguous()


def _relit(images: Tensor, augmentation: Augmentation) -> Tensor:
    """Change each image's brightness, contrast and saturation by its own amounts."""
    shares = augmentation.brightness, augmentation.contrast, augmentation.colour
    if not any(shares):
        return images
    count, channels, images = len(images), images.shape[3], images.float()
    draws = 2 * torch.rand(3, count, 1, 1, device=images.device) - 1
    brightness, contrast, colour = (
        1 + share * own for share, own in zip(shares, draws, strict=True)
    )
    # All three are linear in the pixels, so together they are one product and one sum.
    mixing = colour * torch.eye(channels, device=images.device) + (1 - colour) / channels
    offset = (1 - contrast) * images.mean((1, 2, 3)).view(count, 1, 1)
    pixels = images.view(count, -1, channels)
    relit = torch.baddbmm(brightness * offset, pixels, brightness * contrast * mixing)
    return relit.clamp_(0, 255).view(images.shape)
