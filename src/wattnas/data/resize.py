"""From image files to a model's input: the one path that training and prediction share.

This module needs only the small install.
"""

import json
import os
import struct
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from wattnas.data.digests import Digests, digest_of_file
from wattnas.data.limits import MAX_SIZE
from wattnas.errors import UserError

Pixels = NDArray[np.uint8]

_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"}
    | {".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
# These are named as skipped, not ignored. Of a raw photo, Pillow would read only the preview.
UNSUPPORTED_SUFFIXES = frozenset(
    {".arw", ".cr2", ".cr3", ".dcm", ".dng", ".jxl", ".nef", ".orf", ".psd", ".raf", ".rw2"}
)
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN"})
# Pillow's and libheif's decoders report a damaged file with any of these.
_DECODING_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    TypeError,
    struct.error,
)
# By EXIF orientation. `ImageOps.exif_transpose` also rewrites the tags, and fails on odd ones.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_MAX_THREADS = 8  # Each holds one photo at full size.
_THREADS_FROM_BYTES = 8000  # On smaller files, threads only contend for the interpreter.
_JPEG_MARGIN = 4  # At this multiple of the final size, decoding at reduced scale is not visible.


class UnreadableImageError(Exception):
    """A file does not give pixels. The message is the reason, in a few words."""


@dataclass(frozen=True)
class ResizeRule:
    """How any image becomes uint8 [height, width, channels]; one channel is grey, three RGB."""

    height: int
    width: int
    channels: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    def describe(self) -> str:
        colour = "grey" if self.channels == 1 else "RGB"
        return f"{self.width} wide, {self.height} high, {colour}; other sizes are stretched to fit"

    def to_json(self) -> str:
        """The rule, with its steps in words for whoever feeds the model without wattnas."""
        steps = [
            "Turn the image upright by its EXIF orientation.",
            "Make it 8-bit: divide 16-bit values by 257, multiply floats in 0..1 by 255.",
            "Lay transparent pixels over white.",
            "Convert to grey: 0.299 R + 0.587 G + 0.114 B."
            if self.channels == 1
            else "Convert to RGB, in that channel order.",
            f"Stretch the whole image to width {self.width} and height {self.height}, without "
            "cropping or padding, by antialiased bilinear interpolation (Pillow's BILINEAR).",
            "Pass uint8 values 0..255 as [N, height, width, channels]. Do not normalise.",
        ]
        return json.dumps({**asdict(self), "steps": steps})

    @classmethod
    def from_json(cls, text: str) -> Self:
        with suppress(ValueError, RecursionError):
            match json.loads(text):
                case {"height": int(height), "width": int(width), "channels": 1 | 3 as channels}:
                    if 1 <= height <= MAX_SIZE and 1 <= width <= MAX_SIZE:
                        return cls(int(height), int(width), int(channels))
        raise UserError("The stored resize rule is damaged. Export the model again.")

    def apply(self, image: Image.Image) -> Pixels:
        """The pixels that a model gets for `image`, which is left as it was."""
        image.load()  # This turns a TIFF upright, and drops its orientation.
        if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in _TURNS:
            image = image.transpose(_TURNS[orientation])
        image = _eight_bit(image)
        if image.has_transparency_data:
            layer, image = _in_mode(image, "RGBA"), Image.new("RGB", image.size, "white")
            image.paste(layer, mask=layer)
        image = _in_mode(image, "L" if self.channels == 1 else "RGB")
        image = image.resize((self.width, self.height), Image.Resampling.BILINEAR)
        return np.asarray(image).reshape(self.shape)


@dataclass(frozen=True)
class Decoded:
    """`images[i]` came from `paths[i]`; the other files are in `unreadable`, with the reason."""

    images: Pixels
    paths: tuple[Path, ...]
    unreadable: dict[Path, str]
    digests: Digests


def find_images(folder: Path) -> list[Path]:
    """The image files at any depth under `folder`, sorted, without hidden files and folders."""

    def walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
        if (real := folder.resolve()) in ancestors:  # A link back up the tree.
            return
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            raise UserError(f"Cannot list {folder}: {error.strerror}.") from error
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
                continue
            path = folder / entry.name
            if entry.is_dir():
                yield from walk(path, ancestors | {real})
            elif (suffix := path.suffix.lower()) in _SUFFIXES or suffix in UNSUPPORTED_SUFFIXES:
                yield path

    return list(walk(folder, frozenset()))


def read_images(paths: Sequence[Path], rule: ResizeRule) -> Decoded:
    """Decode files in parallel, in their order, leaving out those that cannot be read."""
    images = np.empty((len(paths), *rule.shape), np.uint8)
    digests = np.empty(len(paths), np.uint64)
    reasons: dict[int, str] = {}
    side = _JPEG_MARGIN * max(rule.height, rule.width)

    def decode(rows: range) -> None:
        for row in rows:
            try:
                with open_image(paths[row]) as image:
                    image.draft(None, (side, side))
                    images[row] = rule.apply(image)
                    digests[row] = digest_of_file(paths[row])
            except UnreadableImageError as error:
                reasons[row] = str(error)

    rows = range(len(paths))
    step = min(64, 1 + len(paths) // 256)
    # Pillow warns about odd EXIF data and large photos, neither of which stops the decoding.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(_threads_for(paths)) as pool:
        list(pool.map(decode, (rows[start : start + step] for start in rows[::step])))

    kept = [row for row in rows if row not in reasons]
    return Decoded(
        select_in_place(images, np.array(kept, np.int64)),
        tuple(paths[row] for row in kept),
        {paths[row]: reasons[row] for row in sorted(reasons)},
        digests[kept],
    )


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image lazily. Whatever goes wrong while it is decoded is `UnreadableImageError`."""
    if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
        raise UnreadableImageError("format not supported; save it as JPEG or PNG")
    formats = _formats()
    try:
        with Image.open(path, formats=formats) as image:
            yield image
    except UnidentifiedImageError as error:
        raise UnreadableImageError("not an image") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImageError("too many pixels") from error
    except MemoryError as error:
        raise UnreadableImageError("too large for the free memory") from error
    except _DECODING_ERRORS as error:
        raise UnreadableImageError(getattr(error, "strerror", None) or str(error)) from error


def is_grey(image: Image.Image) -> bool:
    return image.mode != "P" and Image.getmodebase(image.mode) == "L"


def select_in_place(images: Pixels, rows: NDArray[np.int64]) -> Pixels:
    """`images[rows]`, written over the start of `images` so that memory does not double."""
    if not np.array_equal(rows, np.arange(len(rows))):
        for line in range(images.shape[1]):
            images[: len(rows), line] = images[rows, line]
    return images[: len(rows)]


def _threads_for(paths: Sequence[Path]) -> int:
    for path in paths[:: 1 + len(paths) // 16]:
        with suppress(OSError, ValueError):
            if path.stat().st_size >= _THREADS_FROM_BYTES:
                return min(_MAX_THREADS, os.cpu_count() or 1)
    return 1


@cache
def _formats() -> list[str]:
    """Pillow's names for our formats. Among the others is EPS, which is a program."""
    import pillow_heif

    pillow_heif.register_heif_opener()
    known = Image.registered_extensions()
    formats = {known[suffix] for suffix in _SUFFIXES if suffix in known}
    return sorted(formats, key=lambda name: (name not in ("JPEG", "PNG"), name))


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    """`convert` copies an image that needs no change: 200 MB for a photo of 50 megapixels."""
    return image if image.mode == mode else image.convert(mode)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale deep images down. Pillow's own conversion clips them, leaving nearly all white."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    values = np.asarray(image, np.float32)
    white = 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise UnreadableImageError(f"pixel values outside 0..{white}")
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
