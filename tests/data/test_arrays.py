"""Arrays, tensors, data sets, .npz and IDX."""

import gzip
import tracemalloc

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from wattnas.data.load import load_images
from wattnas.errors import UserError

LABELS = [0, 5, 10] * 10


@pytest.fixture
def images(noise):
    images = noise(30, 6, 8, 3)
    images[0] = images[0] % 2  # Alone, this one would pass for an image in 0..1.
    return images


def chw(images):
    return torch.from_numpy(images).permute(0, 3, 1, 2) / 255


class Stream(IterableDataset):
    def __init__(self, images):
        self.images = images

    def __iter__(self):
        return ({"image": x, "label": y} for x, y in zip(self.images, LABELS, strict=True))


FORMS = {
    "uint8": lambda x: (x, LABELS),
    "unit floats": lambda x: (x / 255, np.array(LABELS, float)),
    "byte floats": lambda x: (x.astype(np.float32), np.array(LABELS)[:, None]),
    "16 bits": lambda x: (x.astype(np.uint16) * 257, LABELS),
    "opaque": lambda x: (np.pad(x, [(0, 0)] * 3 + [(0, 1)], constant_values=255), LABELS),
    "tensors": lambda x: (chw(x).requires_grad_(), torch.tensor(LABELS)),
    "nested lists": lambda x: (x.tolist(), LABELS),
    "list of floats": lambda x: (list(x.astype(float)), LABELS),
    "PIL": lambda x: ([Image.fromarray(image) for image in x], LABELS),
    "Dataset": lambda x: TensorDataset(chw(x), torch.tensor(LABELS)),
    "IterableDataset": Stream,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_back_the_same_pixels_and_labels(images, contents, paired, form):
    expected, before = paired(images, LABELS), images.copy()
    data = load_images(FORMS[form](images))
    assert contents(data) == expected
    assert [(type(label), label) for label in data.classes] == [(int, 0), (int, 5), (int, 10)]
    assert (data.train.images.shape[1:], data.train.labels.dtype) == ((6, 8, 3), np.int64)
    np.testing.assert_array_equal(images, before)


@pytest.mark.parametrize("container", [np.array, list])
def test_one_hot_labels_become_their_positions(images, contents, paired, container):
    positions = np.arange(30) % 3
    data = load_images((images, container(np.eye(3)[positions])))
    assert contents(data) == paired(images, positions)


def test_a_dataset_names_its_classes(images):
    dataset = TensorDataset(chw(images), torch.arange(30) % 2)
    dataset.classes = ["wren", "owl"]
    assert load_images(dataset).classes == ("wren", "owl")


@pytest.mark.parametrize(
    ("shape", "size", "expected"),
    [((40, 20), None, (40, 20, 1)), ((64, 128), None, (32, 64, 1)), ((3, 8, 6), 16, (16, 12, 3))],
)
def test_size_is_the_longer_side(noise, shape, size, expected):
    assert load_images((noise(30, *shape), LABELS), size=size).test.images.shape[1:] == expected


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda x: ((x - 128.0) / 64, LABELS), "from -2 to 1.984.* not normalised"),
        (lambda x: (x / 64, LABELS), "not normalised"),
        (lambda x: (x * np.nan, LABELS), "from nan to nan"),
        (lambda x: TensorDataset(chw(x) - 0.5, torch.tensor(LABELS)), "not normalised"),
        (lambda x: (x.reshape(30, -1), LABELS), r"shape \[144\]. Reshape"),
        (lambda x: (x, LABELS[1:]), "30 images but 29 labels"),
        (lambda x: (x, np.linspace(0, 1, 30)), "Label 1 is 0.03"),
        (lambda x: (x, ["a"] * 29 + [np.nan]), "Label 29 is nan"),
        (lambda x: (x, ["a", 1] * 15), "mix integers and text"),
        (lambda x: (x, np.ones((30, 3))), "one class for each image"),
        (lambda x: (["a.png"] * 30, LABELS), "folder or a CSV"),
        (lambda x: ([], []), "no images"),
        (lambda x: x, "not a pair"),
        (lambda x: {"x": x}, "from a dict"),
        (lambda x: DataLoader(TensorDataset(chw(x))), r"\.dataset"),
        (lambda x: "cifar-10", "Did you mean cifar10"),
    ],
)
def test_what_is_not_labelled_pixels_is_refused(images, source, message):
    with pytest.raises(UserError, match=message):
        load_images(source(images))


def test_data_too_large_for_memory_is_refused_before_it_is_read():
    images = np.broadcast_to(np.float32(0), (10**7, 4000, 4000, 3))
    with pytest.raises(UserError, match=r"images of 1024x1024 pixels would take 31,457.3 GB"):
        load_images((images, np.arange(10**7) % 2), size=1024)


def test_loading_holds_about_one_copy_of_the_pixels(tmp_path, noise):
    images = noise(4000, 48, 64, 3)
    np.savez(tmp_path / "a.npz", x=images, y=np.arange(4000) % 2)
    tracemalloc.start()
    load_images(tmp_path / "a.npz")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 1.3 * images.nbytes


def test_npz_in_both_key_styles(tmp_path, images, contents, paired):
    path, labels = tmp_path / "a.npz", ["cat", "dog"] * 15
    np.savez(path, X=images, y=labels)
    assert contents(load_images(path)) == paired(images, labels)
    np.savez(path, x_train=images[4:], y_train=labels[4:], x_test=images[:4], y_test=labels[:4])
    assert contents(load_images(path), "test") == paired(images[:4], labels[:4])


def test_a_wrong_npz_is_explained_and_never_unpickled(tmp_path, images):
    path = tmp_path / "a.npz"
    np.savez(path, images, LABELS)
    with pytest.raises(UserError, match="holds arr_0, arr_1"):
        load_images(path)
    np.savez(path, x=images, y=np.array(LABELS, object))
    with pytest.raises(UserError, match="Save plain arrays"):
        load_images(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(UserError, match="damaged"):
        load_images(path)


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".gz", bytes)])
def test_idx_files_gzipped_or_not(tmp_path, noise, idx_bytes, contents, paired, suffix, pack):
    images, labels = noise(30, 5, 7), np.array(LABELS)
    for prefix, rows in (("train", slice(6, None)), ("t10k", slice(6))):
        (tmp_path / f"{prefix}-images-idx3-ubyte{suffix}").write_bytes(
            pack(idx_bytes(images[rows]))
        )
        path = tmp_path / f"{prefix}-labels.idx1-ubyte{suffix}"
        path.write_bytes(pack(idx_bytes(labels[rows])))
    data = load_images(tmp_path)
    assert contents(data, "test") == paired(images[:6], labels[:6])
    assert contents(data) == paired(images, labels)

    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(UserError, match=r"t10k-labels.* cut short"):
        load_images(tmp_path)
    path.unlink()
    with pytest.raises(UserError, match="no IDX file of test labels"):
        load_images(tmp_path)


def test_one_hot_labels_may_be_objects_as_from_pandas():
    images = np.random.default_rng(0).integers(0, 256, (60, 8, 8), np.uint8)
    labels = np.eye(3, dtype=bool)[np.arange(60) % 3].astype(object)
    assert load_images((images, labels)).classes == (0, 1, 2)
