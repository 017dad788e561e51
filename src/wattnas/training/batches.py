"""Training images as tensors on the device, drawn and augmented a whole batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from wattnas.data.augmentation import Augmentation
from wattnas.data.images import Split

_IMAGES_FOR_STATISTICS, _SIDE_FOR_STATISTICS = 512, 48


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
        step = max(self.images.shape[1] // _SIDE_FOR_STATISTICS, 1)
        sample = self.images[:: max(len(self) // _IMAGES_FOR_STATISTICS, 1), ::step, ::step]
        pixels = sample.flatten(0, 2).float()
        return pixels.mean(0), pixels.std(0).clamp(min=1)

    def subset(self, count: int) -> Self:
        """Return `count` random images, with the classes in the proportions of an epoch."""
        chosen = self._epoch()[:count]
        return type(self)(self.images[chosen], self.labels[chosen], torch.ones_like(chosen))

    def batches(
        self, size: int, augmentation: Augmentation, shape: Sequence[int] | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield full batches of (images, their indices) without end, at the size of `shape`."""
        order, (height, width, *_) = self.labels[:0], shape or self.images.shape[1:]
        while True:
            while len(order) < size:
                order = torch.cat([order, self._epoch()])
            indices, order = order[:size], order[size:]
            images = self.images.index_select(0, indices)
            images = resized(images, _zoomed(height, width, augmentation.crop))
            yield _relit(_framed(images, height, width, augmentation), augmentation), indices

    def _epoch(self) -> Tensor:
        device = self.labels.device
        repeats = (self.shares + torch.rand(len(self), device=device)).long()
        indices = torch.repeat_interleave(repeats)
        return indices[torch.randperm(len(indices), device=device)]


def resized(images: Tensor, shape: Sequence[int]) -> Tensor:
    """Return uint8 `images` [N, H, W, C] at the height and width of `shape`, as Pillow would."""
    if images.shape[1:3] == (size := tuple(shape[:2])):
        return images
    planes = images.permute(0, 3, 1, 2)
    planes = planes if images.is_cpu else planes.float()  # Only a CPU resizes bytes.
    planes = functional.interpolate(planes, size, mode="bilinear", antialias=True)
    return (planes if images.is_cpu else planes.round().byte()).permute(0, 2, 3, 1).contiguous()


def _zoomed(height: int, width: int, crop: float) -> tuple[int, int]:
    """Return a size of which `height` and `width` leave out up to the share `crop`.

    A whole batch gets one zoom, since resizing it in one call is many times quicker than sampling.
    """
    if not crop:
        return height, width
    down, across = (crop * torch.rand(2)).tolist()
    across = 0.7 * down + 0.3 * across  # Both sides lose about as much, so shapes are kept.
    return round(height / (1 - down)), round(width / (1 - across))


def _framed(images: Tensor, height: int, width: int, augmentation: Augmentation) -> Tensor:
    """Cut each image at its own place, repeating its edge, and mirror half of the images."""
    if not (augmentation.shift or augmentation.mirror or augmentation.crop):
        return images
    count, *sides, channels = images.shape
    device, shift = images.device, augmentation.shift

    def places(side: int, wanted: int) -> Tensor:
        first = torch.randint(-shift, side - wanted + shift + 1, (count, 1), device=device)
        return (torch.arange(wanted, device=device) + first).clamp_(0, side - 1)

    rows, columns = map(places, sides, (height, width))
    if augmentation.mirror:
        columns[::2] = columns[::2].flip(1)
    sources = (rows[:, :, None] * sides[1] + columns[:, None, :]).view(count, -1, 1)
    pixels = images.view(count, -1, channels).gather(1, sources.expand(-1, -1, channels))
    return pixels.view(count, height, width, channels)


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
