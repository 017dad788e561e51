"""Finding image files and opening them. This module needs only the small install."""

import os
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from wattnas.errors import UserError

_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"}
    | {".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
# These are named as skipped, not ignored. Of a raw photo, Pillow would read only the preview.
UNSUPPORTED_SUFFIXES = frozenset(
    # Raw photos.
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf"}
    | {".raw", ".rw2", ".sr2", ".srw", ".x3f"}
    # Medicine, microscopy, astronomy and arrays.
    | {".czi", ".dcm", ".dicom", ".fit", ".fits", ".fts", ".ima", ".lif", ".lsm", ".mha", ".mhd"}
    | {".mrc", ".nd2", ".ndpi", ".nii", ".nii.gz", ".npy", ".nrrd", ".svs"}
    # Drawings, editors' files and rarer formats.
    | {".apng", ".dds", ".dib", ".emf", ".eps", ".exr", ".hdr", ".hif", ".icns", ".ico", ".j2k"}
    | {".jpf", ".jpx", ".jxl", ".jxr", ".mpo", ".pam", ".pcx", ".pfm", ".psd", ".qoi", ".sgi"}
    | {".svg", ".svgz", ".tga", ".wmf", ".xbm", ".xcf", ".xpm"}
)
_UNSUPPORTED_ENDINGS = tuple(UNSUPPORTED_SUFFIXES)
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
# Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low byte.
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_LOW_BYTE_MODES = {
    f"{bands};16{order}": f"{bands};16{other}"
    for bands in ("RGB", "RGBA", "RGBX")
    for order, other in _OTHER_ORDER.items()
} | {"LA;16B": "RGBA"}  # This gives the high and low byte of grey, and then those of alpha.
_SEPARATE_PLANES = 2


class UnreadableImageError(Exception):
    """A file does not give pixels. The message is the reason, in a few words."""


def find_images(folder: Path) -> list[Path]:
    """Return the image files at any depth under `folder`, sorted, without hidden ones."""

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
            elif path.suffix.lower() in _SUFFIXES or is_unsupported(path):
                yield path

    return list(walk(folder, frozenset()))


def is_unsupported(path: Path) -> bool:
    """Whether the file's name is that of an image format which wattnas does not read."""
    return path.name.lower().endswith(_UNSUPPORTED_ENDINGS)


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image lazily. Whatever goes wrong while it is decoded is `UnreadableImageError`."""
    if is_unsupported(path):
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


def deep_values(image: Image.Image, path: Path | None = None) -> NDArray[Any] | None:
    """Return the values [H, W, C] of an image with more than 8 bits, and None for any other.

    Pillow holds colour in 8 bits. To get all 16, give the `path` of an image not yet loaded.
    """
    if _is_deep(image):
        return np.asarray(image)[..., None]
    if path is None or (raw_mode := _raw_mode(image)) not in _LOW_BYTE_MODES:
        return None
    with open_image(path) as again:
        mode, tiles = _LOW_BYTE_MODES[raw_mode], again.tile  # type: ignore[attr-defined]
        for index, tile in enumerate(tiles):
            arguments = (mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode
            tiles[index] = tile._replace(args=arguments)
        low_bytes = np.asarray(again)
    if raw_mode == "LA;16B":
        low_bytes = low_bytes[..., [1, 1, 1, 3]]
    return np.asarray(np.asarray(image, np.uint16) << 8 | low_bytes)


def loses_low_bytes(image: Image.Image) -> bool:
    """Whether an image not yet loaded has 16-bit colour of which `deep_values` gets no more."""
    if _is_deep(image) or _raw_mode(image) in _LOW_BYTE_MODES:
        return False
    if image.format == "PPM":
        arguments = image.tile[0].args  # type: ignore[attr-defined]
        return isinstance(arguments, tuple) and arguments[-1] > 255
    return 16 in getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, ())


def _is_deep(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def _raw_mode(image: Image.Image) -> str:
    """Return Pillow's name for how a PNG or TIFF file stores a pixel, or "" if it has none."""
    if image.format not in ("PNG", "TIFF") or not (tiles := getattr(image, "tile", None)):
        return ""
    if getattr(image, "tag_v2", {}).get(ExifTags.Base.PlanarConfiguration) == _SEPARATE_PLANES:
        return ""
    arguments = tiles[0].args
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


@cache
def _formats() -> list[str]:
    """Return Pillow's names for our formats. Others stay off, since an EPS file is a program."""
    import pillow_heif

    pillow_heif.register_heif_opener()
    known = Image.registered_extensions()
    formats = {known[suffix] for suffix in _SUFFIXES if suffix in known}
    return sorted(formats, key=lambda name: (name not in ("JPEG", "PNG"), name))
