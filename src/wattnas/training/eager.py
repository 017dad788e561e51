"""A network that runs in PyTorch on its own device, with the methods of an `OnnxModel`."""

import math
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from wattnas.data.pixels.resize import Pixels
from wattnas.energy.timing import Workload
from wattnas.training.batches import resized
from wattnas.training.modules import Network

_PIXELS_AT_ONCE = 2**18


class EagerModel:
    def __init__(self, network: Network) -> None:
        self._forward = torch.inference_mode()(network.outputs)
        self._device, self._shape = network.mean.device, network.image_shape

    def logits(self, images: Pixels) -> torch.Tensor:
        """Return the logits as [output, image, class]."""
        at_once = max(_PIXELS_AT_ONCE // math.prod(self._shape[:2]), 1)
        batches = map(self._on_the_device, torch.from_numpy(images).split(at_once))
        return torch.cat([torch.stack(self._forward(batch)) for batch in batches], dim=1).cpu()

    def probabilities(self, images: Pixels) -> NDArray[np.float32]:
        return self.logits(images)[0].softmax(1).numpy()

    def workload(self, images: Pixels | None, batch_size: int, size: int | None) -> Workload:
        assert images is not None
        batch = torch.from_numpy(images.take(range(batch_size), axis=0, mode="wrap"))
        return Workload(
            partial(self._forward, self._on_the_device(batch)),
            batch_size,
            runtime=f"torch {torch.__version__}",
            synchronise=partial(torch.get_device_module(self._device).synchronize, self._device),
        )

    def _on_the_device(self, batch: torch.Tensor) -> torch.Tensor:
        return resized(batch.to(self._device), self._shape)
