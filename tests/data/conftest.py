import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def noise():
    """Random pixels of a given shape, different at every call."""
    generator = np.random.default_rng(0)
    return lambda *shape: generator.integers(0, 256, shape, dtype=np.uint8)


@pytest.fixture
def photos(tmp_path, noise):
    """Write `count` different images into each of the given folders under one root."""

    def write(*folders, count=10, shape=(8, 8, 3)):
        root = tmp_path / "photos"
        for folder in folders:
            (root / folder).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                Image.fromarray(noise(*shape)).save(root / folder / f"{number}.png")
        return root

    return write


@pytest.fixture
def contents():
    """The sorted (pixels, label) pairs of some splits, by default all three."""

    def pairs(data, *names):
        splits = [getattr(data, name) for name in names or ("train", "valid", "test")]
        return sorted(
            (image.tobytes(), data.classes[label])
            for split in splits
            for image, label in zip(split.images, split.labels, strict=True)
        )

    return pairs


@pytest.fixture
def paired():
    """What `contents` should give for these images and labels."""
    return lambda images, labels: sorted(
        (image.tobytes(), label) for image, label in zip(images, labels, strict=True)
    )


@pytest.fixture
def idx_bytes():
    def encode(values):
        shape = np.array(values.shape, ">u4").tobytes()
        return bytes([0, 0, 8, values.ndim]) + shape + values.astype(np.uint8).tobytes()

    return encode
