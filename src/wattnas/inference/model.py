"""An ONNX file, ready to predict or to be measured."""

import itertools
import logging
import math
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattnas.data.pixels.resize import resized
from wattnas.energy.timing import Workload
from wattnas.errors import UserError
from wattnas.inference.card import CASCADE_KEY, ModelCard
from wattnas.inference.inputs import Input
from wattnas.inference.session import RUNTIME, blame_model, open_session

logger = logging.getLogger(__name__)

# Activations are tens to hundreds of times larger than the images that they come from.
BATCH_PIXELS = 2**16
# Enough batches to vary the input, which matters to a model that may answer early.
WORKLOAD_BATCHES = 512
WORKLOAD_VALUES = 2**22
_BATCHES_OF_A_PLAIN_MODEL = 32


class OnnxModel:
    """A model on ONNX Runtime's CPU provider. A file that cannot be used is a `UserError`."""

    def __init__(self, source: Path | bytes, threads: int = 1) -> None:
        self.name = "The model" if isinstance(source, bytes) else str(source)
        self.threads = threads
        self._session = open_session(source, self.name, threads)
        with blame_model(f"{self.name} is damaged. Copy or export it again."):
            self._metadata = self._session.get_modelmeta().custom_metadata_map
            self._inputs = [(n.name, n.type, n.shape) for n in self._session.get_inputs()]
            self._outputs = [node.name for node in self._session.get_outputs()]
        if not self._inputs:
            raise UserError(f"{self.name} has no input. Give a model that takes images.")

    @cached_property
    def card(self) -> ModelCard:
        """The labels and resize rule; a `UserError` unless wattnas exported the file."""
        return ModelCard.from_metadata(self._metadata, self.name)

    def probabilities(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Return [N, classes] for uint8 `images` [N, H, W, C] of any size, a few at a time."""
        name, shape = self._inputs[0][0], self._size_for(images)
        step = max(1, BATCH_PIXELS // math.prod(shape))
        if not len(images):
            return np.empty((0, len(self.card.classes)), np.float32)
        with blame_model(f"{self.name} cannot take {images.dtype} images {list(images.shape)}."):
            batches = (resized(images[at : at + step], shape) for at in range(0, len(images), step))
            return np.concatenate([self._session.run(None, {name: batch})[0] for batch in batches])

    def workload(
        self,
        images: NDArray[np.uint8] | None = None,
        batch_size: int = 1,
        size: int | tuple[int, int] | None = None,
    ) -> Workload:
        """Inference to measure, for any image model: on `images` [N, H, W, C], or else on noise.

        `batch_size` and `size` (height, width) fill in what the model leaves free; what it fixes
        stays, so read the batch size from the result.
        """
        if batch_size < 1:
            raise UserError(f"A batch cannot have {batch_size} images. Give 1 or more.")
        inputs = [Input.declared(*node, self.name) for node in self._inputs]
        declared = max(inputs, key=lambda candidate: len(candidate.shape))
        pixels = declared.as_batch()
        if isinstance(size, int):
            size = (size, size)
        if size and min(size) < 1:
            raise UserError(f"An image cannot be {size[0]}x{size[1]}. Give 1 or more.")
        if size and None not in pixels.shape[1:]:
            logger.warning("%s has a fixed image size, so the size given is not used.", self.name)

        is_cascade = CASCADE_KEY in self._metadata
        if is_cascade and images is None:
            raise UserError(
                f"{self.name} is a cascade, whose cost depends on what it sees. "
                "Give a folder of real inputs with --images."
            )
        real = images if images is not None and len(images) else None
        size = size if real is None else self._size_for(real)
        shape = pixels.batch_shape(batch_size, size)
        with blame_model(f"{self.name} does not run on a batch of shape {list(shape)}."):
            if real is None:
                batches = [pixels.noise(shape)]
            else:
                batches = [pixels.arrange(each, shape) for each in self._batches(real, shape)]
            others = {each.name: each.filler(shape[0]) for each in inputs if each is not declared}
            feeds = [
                {pixels.name: batch[0] if declared.batchless else batch, **others}
                for batch in batches
            ]
            self._session.run(None, feeds[0])
        # Binding saves 1.5 µs a call over `run`: a quarter of the smallest networks' time.
        bindings = [self._bind(feed) for feed in feeds]
        calls = map(self._session.run_with_iobinding, itertools.cycle(bindings))
        cycle = len(bindings) if is_cascade else 1
        return Workload(partial(next, calls), shape[0], RUNTIME, self.threads, cycle=cycle)

    def _bind(self, feed: dict[str, NDArray[Any]]) -> object:
        binding = self._session.io_binding()
        for name, value in feed.items():
            binding.bind_cpu_input(name, value)
        for name in self._outputs:
            binding.bind_output(name)
        return binding

    def _size_for(self, images: NDArray[np.uint8]) -> tuple[int, int]:
        """Return the size at which `images` go in. Only a file of ours says how to resize them."""
        height, width = (
            self.card.resize.shape[:2] if "resize" in self._metadata else images.shape[1:3]
        )
        return height, width

    def _batches(self, images: NDArray[np.uint8], shape: tuple[int, ...]) -> NDArray[np.uint8]:
        """Return a bounded number of full batches, drawn evenly from `images`."""
        most = WORKLOAD_BATCHES if CASCADE_KEY in self._metadata else _BATCHES_OF_A_PLAIN_MODEL
        count = min(len(images) // shape[0], most, WORKLOAD_VALUES // math.prod(shape))
        picks = np.linspace(0, len(images) - 1, max(count, 1) * shape[0]).round().astype(int)
        drawn = resized(images.take(picks, axis=0), self._size_for(images))
        return drawn.reshape(-1, shape[0], *drawn.shape[1:])
