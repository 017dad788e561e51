"""The mapping between a tensor of an ONNX file and the output of one of our layers."""

from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np

from wattnas.importers.onnx.sketch import Sketch
from wattnas.importers.onnx.trace import Array, Step

PADDING = -1


@dataclass(frozen=True)
class Tensor:
    """The values of `layer` for one image, as the file arranges them.

    `places` has the file's shape, and gives each cell's index in our flattened output, or
    `PADDING`. An operator that only moves values changes `places`, and builds no layer.
    """

    layer: Sketch
    places: Array

    @classmethod
    def of(cls, layer: Sketch, channels: Array | None = None) -> Self:
        """Return `layer`'s output, channels first. `channels` maps the file's channels to ours."""
        places = np.moveaxis(np.arange(prod(layer.shape)).reshape(layer.shape), -1, 0)
        return cls(layer, places if channels is None else places[channels])

    @property
    def width(self) -> int:
        return self.layer.shape[-1]

    def then(self, kind: str, options: dict[str, object], weights: dict[str, Array]) -> "Tensor":
        """Return this tensor after one more layer, which must leave every value in its place."""
        return Tensor(Sketch(kind, [self.layer], self.layer.shape, options, weights), self.places)

    def as_map(self, step: Step) -> tuple[Array, Array]:
        """Return our channel for each of the file's, and the padding (top, left, bottom, right)."""
        if self.places.ndim == 3 == len(self.layer.shape):
            real = np.argwhere(self.places[0] != PADDING)
            start, stop = real.min(0, initial=max(self.places.shape)), real.max(0, initial=0) + 1
            inner = self.places[:, start[0] : stop[0], start[1] : stop[1]]
            if inner.shape == Tensor.of(self.layer).places.shape:
                channels = inner[:, 0, 0] % self.width
                if np.array_equal(inner, Tensor.of(self.layer, channels).places):
                    return channels, np.concatenate([start, self.places.shape[1:] - stop])
        raise step.refusal("reads something other than a map of channels, rows and columns")

    def per_channel(self, step: Step, constant: Array) -> Array:
        """Return one value for each of our channels, from a constant that the file broadcasts."""
        if step.shape == self.places.shape and (
            constant.ndim <= self.places.ndim or len(constant) == 1
        ):
            spread = np.empty(self.places.size)
            spread[self.places] = constant
            rows = spread.reshape(-1, self.width)
            if (rows == rows[0]).all():
                return np.array(rows[0])
        raise step.refusal("has constants that differ within a channel")
