"""Running a training step on a GPU as one recorded graph of kernels."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

Step = Callable[[Tensor, Tensor], Tensor]
"""A step learns from images and their labels, and returns its loss."""

_EAGER_STEPS = 2  # The optimisers and cuDNN allocate their state in these, which no graph can do.


class GraphedStep:
    """Records `step` once, and then replays it on new inputs of the same shape.

    A small network's kernels take less time to run than Python takes to launch them one by one.
    """

    def __init__(self, step: Step, device: torch.device) -> None:
        self._step, self._stream, self._calls = step, _side_stream(device), 0
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self, images: Tensor, labels: Tensor) -> Tensor:
        self._calls += 1
        if self._calls <= _EAGER_STEPS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                loss = self._step(images, labels)
            torch.cuda.current_stream().wait_stream(self._stream)
            return loss
        if self._calls == _EAGER_STEPS + 1:
            self._images, self._labels = images.clone(), labels.clone()
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._loss = self._step(self._images, self._labels)
        self._images.copy_(images)
        self._labels.copy_(labels)
        self._graph.replay()
        return self._loss.clone()


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Return the one stream on which graphs are recorded. cuBLAS keeps memory for each stream."""
    return torch.cuda.Stream(device)
