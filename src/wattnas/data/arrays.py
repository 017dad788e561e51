"""Images that are already in memory: arrays, tensors, lists and data sets in torch's style."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from wattnas.data.collection import (
    Collection,
    Part,
    Size,
    check_images_fit,
    choose_rule,
    sample_rows,
)
from wattnas.data.digests import Digests, digest_of_image, digests_of_arrays
from wattnas.data.images import Label
from wattnas.data.limits import check_memory
from wattnas.data.resize import Pixels, ResizeRule, UnreadableImageError, is_grey
from wattnas.errors import UserError

_CHANNELS = (1, 3, 4)
_CHUNK_VALUES = 2**20
_BYTES_TO_SPLIT = 150  # for each image: its label, its digest and their indices
_ROUNDING = 1e-3  # Interpolation leaves floats a little outside 0..1.
_DIMMEST_WHITE = 8  # Floats that peak between 1 and this were standardised, not taken in the dark.


def read_arrays(
    splits: Mapping[str, tuple[Any, Any]], size: Size | None, *, owned: bool = False
) -> Collection:
    """Convert the (images, labels) of each split. Arrays that are `owned` need not be copied."""
    parts: dict[str, Part] = {}
    rule = None
    for name in sorted(splits, key=lambda name: name != "train"):
        images, labels = splits[name]
        is_scalar = isinstance(images, str | bytes) or getattr(images, "ndim", 1) == 0
        if is_scalar or not isinstance(images, Sized) or not len(images):
            which = f" {name}" * (len(splits) > 1)
            raise UserError(
                f"There are no{which} images. Give an array, a tensor or a list of them."
            )
        labels = _labels(labels, len(images))
        images = _as_array(images) if hasattr(images, "shape") else images
        if isinstance(images, np.ndarray) and images.dtype != object:
            pixels, digests, rule = _from_batch(images, rule, size, owned)
        else:
            pixels, digests, rule = _from_items(images, rule, size)
        parts[name] = Part(pixels, labels, digests)
    assert rule is not None
    return Collection(parts, rule)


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
    pixels, digests, rule = _from_items(images, None, size)
    labels = _labels(images.labels, len(images))
    names = [str(name) for name in getattr(dataset, "classes", ())]
    named = len(set(names)) == len(names) and set(labels) <= set(range(len(names)))
    collection = Collection({"train": Part(pixels, labels, digests)}, rule)
    return replace(collection, class_names=names) if named else collection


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


def _from_batch(
    images: NDArray[Any], rule: ResizeRule | None, size: Size | None, owned: bool
) -> tuple[Pixels, Digests, ResizeRule]:
    images = _channels_last(images)
    count, height, width, channels = images.shape
    rule = rule or choose_rule([(width, height)], min(channels, 3), size)
    check_images_fit(count, rule)
    digests = digests_of_arrays(images)
    fits = images.shape[1:] == rule.shape
    if fits and owned and images.dtype == np.uint8:
        return np.ascontiguousarray(images), digests, rule

    white = _white(images)
    pixels = np.empty((count, *rule.shape), np.uint8)
    step = max(1, _CHUNK_VALUES // images[0].size)
    for start in range(0, count, step):
        chunk = _eight_bit(images[start : start + step], white)
        pixels[start : start + step] = chunk if fits else [rule.apply(_pil(one)) for one in chunk]
    return pixels, digests, rule


def _from_items(
    items: Any, rule: ResizeRule | None, size: Size | None
) -> tuple[Pixels, Digests, ResizeRule]:
    # The scale is judged over many images: alone, a black one in 0..255 looks like one in 0..1.
    sizes, white, channels = [], 1, 1
    for row in sample_rows(len(items)):
        if not isinstance(item := items[row], Image.Image):
            array = _channels_last(_as_array(item)[None])
            white = max(white, _white(array, alone=False))
            item = _pil(_eight_bit(array[0], white))
        sizes.append(item.size)
        channels = max(channels, 1 if is_grey(item) else 3)
    rule = rule or choose_rule(sizes, channels, size)
    check_images_fit(len(items), rule)

    pixels = np.empty((len(items), *rule.shape), np.uint8)
    digests = np.empty(len(items), np.uint64)
    for row in range(len(items)):
        item = given = items[row]
        if not isinstance(given, Image.Image):
            array = _channels_last(_as_array(item)[None])
            digests[row] = digests_of_arrays(array)[0]
            if _white(array, alone=False) > white:
                raise _not_pixels(f"Image {row} has values up to {array.max():g}, unlike the rest")
            item = _pil(_eight_bit(array[0], white))
        try:
            pixels[row] = rule.apply(item)
            if item is given:
                digests[row] = digest_of_image(item)
        except (UnreadableImageError, OSError) as error:
            raise _not_pixels(f"Image {row} cannot be read ({error})") from error
    return pixels, digests, rule


def _as_array(values: Any) -> NDArray[Any]:
    if hasattr(values, "detach"):  # A tensor, perhaps on a GPU or of a type that numpy lacks.
        values = values.detach().cpu()
        values = values.float() if "bfloat" in str(values.dtype) else values
        return np.asarray(values.numpy())
    try:
        return np.asarray(values)
    except ValueError as error:
        raise UserError("Found nested lists of unequal length. Give regular arrays.") from error


def _channels_last(images: NDArray[Any]) -> NDArray[Any]:
    if images.dtype.kind not in "biuf":
        raise UserError(
            "The images are not numbers. Give arrays, tensors or PIL images; "
            "for files, give a folder or a CSV of paths and labels."
        )
    if images.size and images.ndim == 3:
        return images[..., None]
    if images.size and images.ndim == 4 and images.shape[3] in _CHANNELS:
        return images
    if images.size and images.ndim == 4 and images.shape[1] in _CHANNELS:
        return images.transpose(0, 2, 3, 1)
    raise UserError(
        f"Each image has the shape {list(images.shape[1:])}. "
        "Reshape them to [H, W], [H, W, C] or [C, H, W], with 1, 3 or 4 channels."
    )


def _white(images: NDArray[Any], *, alone: bool = True) -> int:
    """The value that stands for full brightness. Images that are not `alone` may just be dark."""
    if images.dtype == np.uint8:
        return 255
    low, high = float(images.min()), float(images.max())
    if images.dtype.kind in "bf" and low >= -_ROUNDING and high <= 1 + _ROUNDING:
        return 1
    standardised = alone and images.dtype.kind == "f" and high < _DIMMEST_WHITE
    if low >= -_ROUNDING and high < 255.5 and not standardised:
        return 255
    if images.dtype == np.uint16:
        return 65535
    raise _not_pixels(f"The images have values from {low:.4g} to {high:.4g}")


def _not_pixels(problem: str) -> UserError:
    return UserError(
        f"{problem}. Give pixels in 0..255 or 0..1, not normalised: the model does that itself."
    )


def _eight_bit(images: NDArray[Any], white: int) -> Pixels:
    if images.dtype == np.uint8:
        return images
    return np.asarray(np.rint(images.astype(np.float32) * (255 / white)), np.uint8)


def _pil(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _labels(values: Any, count: int) -> Sequence[Label]:
    """One label for each of `count` images."""
    check_memory(count * _BYTES_TO_SPLIT, f"Splitting {count:,} images")
    if isinstance(values, list | tuple):  # numpy would turn a NaN among strings into "nan".
        plain = [value.tolist() if hasattr(value, "tolist") else value for value in values]
        values = plain if np.ndim(plain[:1]) > 1 else np.array(plain, object)
    array = _as_array(values)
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
