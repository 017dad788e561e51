"""Images that are already in memory: arrays, tensors, lists and data sets in torch's style."""

from collections.abc import Mapping, Sequence, Sized
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattnas.data.images import Label
from wattnas.data.limits import check_memory
from wattnas.data.readers.array_pixels import as_array, choose_rule_for, to_pixels
from wattnas.data.readers.collection import Collection, Size, SourceSplit, pixel_notes
from wattnas.errors import UserError

_BYTES_TO_SPLIT = 150  # for each image: its label, its digest and their indices


def read_arrays(
    splits: Mapping[str, tuple[Any, Any]], size: Size | None, *, owned: bool = False
) -> Collection:
    """Convert the (images, labels) of each split. Arrays that are `owned` need not be copied."""
    parts: dict[str, SourceSplit] = {}
    rule, has_band = None, False
    for name in sorted(splits, key=lambda name: name != "train"):
        images, labels = splits[name]
        is_scalar = isinstance(images, str | bytes) or getattr(images, "ndim", 1) == 0
        if is_scalar or not isinstance(images, Sized) or not len(images):
            which = f" {name}" * (len(splits) > 1)
            raise UserError(
                f"There are no{which} images. Give an array, a tensor or a list of them."
            )
        labels = _labels(labels, len(images))
        images = as_array(images) if hasattr(images, "shape") else images
        rule, ranges, found_band = choose_rule_for(images, rule or size)
        has_band |= found_band
        pixels, digests = to_pixels(images, rule, owned=owned)
        parts[name] = SourceSplit(pixels, labels, digests, ranges=ranges)
    assert rule is not None
    return Collection(parts, rule, notes=pixel_notes(parts, rule, size, has_band))


def read_dataset(dataset: Any, size: Size | None) -> Collection:
    """Read the (image, label) items of a data set. Its `classes`, if any, name the labels."""
    if hasattr(dataset, "batch_size") and hasattr(dataset, "dataset"):
        raise UserError("This is a DataLoader, which gives batches. Pass its .dataset instead.")
    # torch's IterableDataset inherits a __getitem__ that only raises.
    streams = any(base.__name__ == "IterableDataset" for base in type(dataset).__mro__)
    indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__") and not streams
    if isinstance(dataset, Mapping) or not (indexed or hasattr(dataset, "__iter__")):
        raise UserError(
            f"Cannot load images from a {type(dataset).__name__}. "
            "Give a name, a path, (images, labels) or a Dataset."
        )
    images = _Unzipped(dataset if indexed else list(dataset))
    if not len(images):
        raise UserError("There are no images. Give a data set that is not empty.")
    rule, ranges, has_band = choose_rule_for(images, size)
    pixels, digests = to_pixels(images, rule)
    labels = _labels(images.labels, len(images))
    names = [str(name) for name in getattr(dataset, "classes", ())]
    named = len(set(names)) == len(names) and set(labels) <= set(range(len(names)))
    parts = {"train": SourceSplit(pixels, labels, digests, ranges=ranges)}
    notes = pixel_notes(parts, rule, size, has_band)
    return Collection(parts, rule, names if named else (), notes=notes)


class _Unzipped:
    """A data set's images. It notes labels in passing, since fetching an item may decode a file."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.labels: list[Any] = [None] * len(dataset)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> Any:
        match self._dataset[row]:
            case (image, label, *_) | {"image": image, "label": label}:
                self.labels[row] = label
                return image
        raise UserError(f"Item {row} of the data set is not a pair (image, label).")


def _labels(values: Any, count: int) -> Sequence[Label]:
    """Check the user's labels, and return one for each of `count` images."""
    check_memory(count * _BYTES_TO_SPLIT, f"Splitting {count:,} images")
    if isinstance(values, list | tuple):  # numpy would turn a NaN among strings into "nan".
        plain = [value.tolist() if hasattr(value, "tolist") else value for value in values]
        values = plain if np.ndim(plain[:1]) > 1 else np.array(plain, object)
    array = as_array(values)
    if array.ndim and len(array) != count:
        raise UserError(
            f"There are {count:,} images but {len(array):,} labels. Give one label each."
        )
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and _is_one_hot(array):
        array = array.argmax(axis=1)
    if array.ndim != 1:
        raise UserError(
            f"The labels have the shape {list(array.shape)}. Give one class for each image: "
            "an integer, a name or a one-hot row."
        )
    labels: list[Label] = array.tolist()
    if array.dtype.kind in "iu":
        return labels
    return [_label(value, row) for row, value in enumerate(labels)]


def _is_one_hot(rows: NDArray[Any]) -> bool:
    if rows.dtype == object and all(isinstance(each, Real | np.bool) for each in rows.flat):
        rows = rows.astype(float)  # as from pandas' nullable columns
    if rows.dtype.kind not in "biuf":
        return False
    return bool((np.count_nonzero(rows, axis=1) == 1).all() and (rows.max(axis=1) == 1).all())


def _label(value: object, row: int) -> Label:
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str) and value:
        return value
    raise UserError(f"Label {row} is {value!r}, which is no class. Use integers or names.")
