"""Digests identify images by their content. This module needs only the small install.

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


def digest_of_bytes(content: bytes | memoryview) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def digest_of_file(path: Path) -> int:
    with path.open("rb", buffering=0) as file:
        return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8])


def digest_of_image(image: Image.Image | NDArray[Any]) -> int:
    """Return the digest of the size, values and any palette of a PIL image or array [H, W, C]."""
    if isinstance(image, Image.Image):
        size, values = image.size[::-1], image.tobytes() + bytes(image.getpalette() or ())
    else:
        size, values = image.shape[:2], image.tobytes()
    return digest_of_bytes(b"%d %d %b" % (*size, values))
