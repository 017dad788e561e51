"""Knowing an image by its content as the user gave it. This module needs only the small install.

A digest is 64 bits of SHA-256. It depends neither on the resize rule nor on an image's name or
position. Among a million images, two digests collide in one data set of 37 million.
"""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Digests = NDArray[np.uint64]

_CHUNK_BYTES = 2**16


def digest_of_file(path: Path) -> int:
    """Return the digest of a file's bytes."""
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return int.from_bytes(digest.digest()[:8])


def digest_of_image(image: Image.Image) -> int:
    """Return the digest of a PIL image's size and values, and of its palette if it has one."""
    return _digest(image.height, image.width, image.tobytes() + bytes(image.getpalette() or ()))


def digests_of_arrays(images: NDArray[Any]) -> Digests:
    """Return the digest of each image's size and values. `images` is [N, H, W, C]."""
    count, height, width, _ = images.shape
    digests = (_digest(height, width, image.tobytes()) for image in images)
    return np.fromiter(digests, np.uint64, count)


def _digest(height: int, width: int, values: bytes) -> int:
    return int.from_bytes(hashlib.sha256(b"%d %d %b" % (height, width, values)).digest()[:8])
