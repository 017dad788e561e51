"""Something to feed any ONNX image model, whatever its layout and number type."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wattnas.errors import UserError

MAX_VALUES = 2**28  # in one input: 1,783 colour images of 224x224

_CHANNEL_COUNTS = (1, 3, 4)
_NUMBER_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"} | {
    f"tensor({name})": name
    for name in ("float16", "bool", "uint8", "int8", "uint16", "int16", "int32", "int64")
}


@dataclass(frozen=True)
class Input:
    """One input of a model. None stands for a free dimension."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    model: str  # what a message calls the model

    @classmethod
    def declared(cls, name: str, onnx_type: str, shape: Sequence[object], model: str) -> Self:
        if onnx_type not in _NUMBER_TYPES:
            raise UserError(f"{model} takes {onnx_type} as {name}. Give a model that takes pixels.")
        sizes = tuple(size if isinstance(size, int) and size > 0 else None for size in shape)
        return cls(name, np.dtype(_NUMBER_TYPES[onnx_type]), sizes, model)

    @property
    def batchless(self) -> bool:
        """Whether this is a single colour image, CHW or HWC, with no dimension for a batch."""
        return len(self.shape) == 3 and 3 in (self.shape[0], self.shape[2])

    def as_batch(self) -> Self:
        """This input with a batch dimension first. An undeclared shape is taken for NCHW."""
        shape = (1, *self.shape) if self.batchless else self.shape or (None,) * 4
        return replace(self, shape=shape)

    @property
    def channels_last(self) -> bool:
        """Whether the layout looks like NHWC. In doubt it is NCHW, as is usual in ONNX."""
        return (
            len(self.shape) == 4
            and self.shape[3] in _CHANNEL_COUNTS
            and (self.shape[1] not in _CHANNEL_COUNTS or self.dtype == np.uint8)
        )

    def batch_shape(self, batch_size: int, size: tuple[int, int] | None) -> tuple[int, ...]:
        """The shape of a batch: the free dimensions come from `batch_size` and (height, width)."""
        height, width = size or (None, None)
        offered: tuple[int | None, ...] = (batch_size, *[None] * (len(self.shape) - 1))
        if len(self.shape) == 4:
            image = (height, width, 3) if self.channels_last else (3, height, width)
            offered = (batch_size, *image)
        elif len(self.shape) == 3:
            offered = (batch_size, height, width)
        shape = [fixed or free for fixed, free in zip(self.shape, offered, strict=True)]
        if None in shape:
            raise UserError(
                f"{self.model} leaves the image size open in its input {self.name}. "
                "Give the size to measure at, such as 224."
            )
        return self._within_limit(tuple(filter(None, shape)))

    def noise(self, shape: tuple[int, ...]) -> NDArray[Any]:
        """A batch of random pixels, the same every time."""
        return self._as_numbers(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))

    def arrange(self, images: NDArray[np.uint8], shape: tuple[int, ...]) -> NDArray[Any]:
        """`images` [N, H, W, C] as a batch of `shape`."""
        candidates = [images, images.transpose(0, 3, 1, 2)]
        if len(shape) < 4:
            candidates = [images[..., 0], images.reshape(len(images), -1)]
        for batch in candidates if self.channels_last else reversed(candidates):
            if batch.shape == shape:
                return self._as_numbers(batch)
        raise UserError(
            f"{self.model} takes batches of shape {list(shape)}, and the images are "
            f"{list(images.shape[1:])}. Resize them first."
        )

    def filler(self, batch_size: int) -> NDArray[Any]:
        """Return an array of ones, for an input that is not the image."""
        shape = tuple(size or batch_size for size in self.shape)
        return np.ones(self._within_limit(shape), self.dtype)

    def _within_limit(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if math.prod(shape) > MAX_VALUES:
            raise UserError(
                f"{self.model} would take {list(shape)} as {self.name}; the limit is "
                f"{MAX_VALUES:,} values. Measure a smaller batch or image size."
            )
        return shape

    def _as_numbers(self, pixels: NDArray[np.uint8]) -> NDArray[Any]:
        numbers = np.ascontiguousarray(pixels, self.dtype)
        if self.dtype.kind == "f":
            numbers /= 255
        return numbers
