"""Which split each image of a run is in, by its content, so that no image ever changes sides."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wattnas.data.images import SPLITS, Indices
from wattnas.data.pixels.digests import Digests
from wattnas.data.splitting.descriptors import LENGTH, Descriptors, similarities

LEFT_OUT = len(SPLITS)
"""This takes the place of an index into `SPLITS` for an image that is in no split."""
UNKNOWN = -1

ENTRY = np.dtype(
    [("digest", "<u8"), ("split", "u1"), ("twins", "<u4"), ("sketch", "u1", (LENGTH + 7) // 8)]
)
_SAME_SKETCH = 0.7  # 85% of the bits agree. Saving a photo anew keeps about 97%.
_LIKE_SKETCH, _LEAD = 0.45, 0.1  # A looser match counts if it is this far ahead of the next.


@dataclass(frozen=True, eq=False)
class SplitRecord:
    """One entry for each image, and after those one for each that an earlier run had.

    An entry has the `digest` of the image's content and its `split`. Near-copies share a number in
    `twins`. The `sketch` holds the signs of the image's descriptor, by which it is still known
    after it has been resized or saved in another format.
    """

    entries: NDArray[Any]

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Raise `ValueError` if `content` is not what `to_bytes` gives."""
        entries = np.frombuffer(content, ENTRY)
        if entries["split"].max() > LEFT_OUT:
            raise ValueError("there is no such split")
        return cls(entries)

    def to_bytes(self) -> bytes:
        return self.entries.tobytes()

    def find(self, digests: Digests) -> Indices:
        """Return each digest's entry, or `UNKNOWN`. Of equal images, prefer one in a split."""
        known = self.entries["digest"]
        order = np.lexsort((self.entries["split"], known))
        places = order[np.searchsorted(known[order], digests).clip(max=len(known) - 1)]
        return np.where(known[places] == digests, places, UNKNOWN)

    def splits_by_content(self, digests: Digests) -> Indices:
        """Return the split that each image had, or `UNKNOWN`."""
        places = self.find(digests)
        return np.where(places == UNKNOWN, UNKNOWN, self.entries["split"].astype(np.int64)[places])

    def splits_by_look(self, digests: Digests, sketches: NDArray[np.uint8]) -> tuple[Indices, int]:
        """Match new images with those that have gone, and return their splits or `UNKNOWN`.

        The count is of the loose matches, which are of images that were cropped or tilted since.
        """
        gone, new = self._without(digests), np.flatnonzero(self.find(digests) == UNKNOWN)
        splits, best = np.full(len(digests), UNKNOWN), np.full(len(digests), _LIKE_SKETCH)
        signs = _signs(sketches[new]), _signs(gone["sketch"])
        for _, rows, columns, alike in similarities(*signs) if len(gone) and len(new) else ():
            second, first = np.sort(np.c_[np.zeros(len(rows)), alike])[:, -2:].T
            found = (first > best[new[rows]]) & ((first > _SAME_SKETCH) | (first - second > _LEAD))
            best[new[rows[found]]] = first[found]
            splits[new[rows[found]]] = gone["split"][columns[alike.argmax(1)[found]]]
        return splits, int(((splits != UNKNOWN) & (best <= _SAME_SKETCH)).sum())

    def with_the_rest_of(self, earlier: "SplitRecord") -> Self:
        """Add the images that only `earlier` has, so that they keep their split if they return."""
        gone = earlier._without(self.entries["digest"])
        numbers = np.unique(gone["twins"], return_inverse=True)[1]
        gone["twins"] = numbers + self.entries["twins"].max() + 1
        return type(self)(np.concatenate([self.entries, gone]))

    def _without(self, digests: Digests) -> NDArray[Any]:
        return self.entries[~np.isin(self.entries["digest"], digests)]


def sketches_of(descriptors: Descriptors) -> NDArray[np.uint8]:
    return np.packbits(descriptors > 0, axis=1)


def _signs(sketches: NDArray[np.uint8]) -> Descriptors:
    size = np.float16(LENGTH**-0.5)
    return np.where(np.unpackbits(sketches, axis=1, count=LENGTH), size, -size)
