"""Files that hold whole arrays: .npz, IDX, and CIFAR's binary archives."""

import gzip
import math
import re
import struct
import tarfile
import zlib
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from wattnas.data.limits import check_memory
from wattnas.data.readers.arrays import read_arrays
from wattnas.data.readers.collection import SPLIT_NAMES, Collection, Size
from wattnas.errors import UserError

_NPZ_ROLES = {"x": "images", "images": "images", "y": "labels", "labels": "labels"}
_IDX_NAME = re.compile(r"(?!\.)(.*?)[-_.]?(images|labels)[-_.]idx\d[-_.]ubyte(\.gz)?", re.I)
# What zipfile and NumPy raise for a damaged or encrypted archive, or a garbled header.
_NPZ_ERRORS = (BadZipFile, EOFError, RuntimeError, SyntaxError, TokenError, TypeError, zlib.error)
_CHUNK_BYTES = 2**20
_CIFAR_SHAPE = (3, 32, 32)


def read_npz(path: Path, size: Size | None) -> Collection:
    """Read `x` and `y`, or `x_train`, `y_train`, `x_test` and so on."""
    try:
        with ZipFile(path) as archive:
            check_memory(sum(member.file_size for member in archive.infolist()), path)
        with np.load(path, allow_pickle=False) as stored:
            keys: dict[str, dict[str, str]] = {}
            for key in stored.files:
                match sorted(key.lower().split("_"), key=SPLIT_NAMES.__contains__):
                    case [role] if role in _NPZ_ROLES:
                        keys.setdefault("train", {})[_NPZ_ROLES[role]] = key
                    case [role, split] if role in _NPZ_ROLES and split in SPLIT_NAMES:
                        keys.setdefault(SPLIT_NAMES[split], {})[_NPZ_ROLES[role]] = key
            if "train" not in keys or any(len(pair) < 2 for pair in keys.values()):
                raise UserError(
                    f"{path} holds {', '.join(stored.files) or 'nothing'}. Save the arrays as x "
                    "and y, or as x_train, y_train, x_test and y_test."
                )
            splits = {name: (stored[k["images"]], stored[k["labels"]]) for name, k in keys.items()}
    except _NPZ_ERRORS as error:
        raise UserError(f"{path} is damaged or not an .npz file. Save it again.") from error
    except (MemoryError, OverflowError) as error:  # A header may claim more than the file holds.
        raise UserError(
            f"{path} is damaged, or too large for the free memory. Save it again, or fewer images."
        ) from error
    except ValueError as error:
        raise UserError(f"{path}: {error}. Save plain arrays of numbers or text.") from error
    return read_arrays(splits, size, owned=True)


def find_idx_files(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if _IDX_NAME.fullmatch(p.name) and p.is_file())


def read_idx_files(paths: list[Path], size: Size | None) -> Collection:
    """Read files named like MNIST's. A file may be there both gzipped and unpacked."""
    found: dict[str, dict[str, Path]] = {}
    for path in paths:
        name = _IDX_NAME.fullmatch(path.name.lower())
        assert name is not None
        last_word = re.split("[-_.]", name[1])[-1]
        split = "test" if last_word == "t10k" else SPLIT_NAMES.get(last_word, "train")
        other = found.setdefault(split, {}).setdefault(name[2], path)
        if other.name.removesuffix(".gz") != path.name.removesuffix(".gz"):
            raise UserError(f"{other} and {path.name} are both {split} {name[2]}. Move one away.")
    for split in ("train", *found):
        for role in ("images", "labels"):
            if role not in found.get(split, {}):
                raise UserError(f"{paths[0].parent} has no IDX file of {split} {role}. Add it.")
    splits = {name: (_read_idx(f["images"]), _read_idx(f["labels"])) for name, f in found.items()}
    return read_arrays(splits, size, owned=True)


def read_cifar(path: Path, size: Size | None) -> Collection:
    """Read the binary archive of CIFAR-10 or CIFAR-100 (its fine labels), without unpacking it."""
    batches: dict[str, NDArray[np.uint8]] = {}
    class_names: list[str] = []
    pixel_bytes = math.prod(_CIFAR_SHAPE)
    with tarfile.open(path, "r|gz") as archive:
        for member in archive:
            name = Path(member.name).name
            if (stream := archive.extractfile(member)) is None:
                continue
            if name in ("batches.meta.txt", "fine_label_names.txt"):
                class_names = stream.read().decode().split()
            elif name.endswith(".bin"):
                label_bytes = 1 if "batch" in name else 2
                records = np.frombuffer(stream.read(), np.uint8)
                batches[name] = records.reshape(-1, label_bytes + pixel_bytes)

    splits = {}
    for split in ("train", "test"):
        names = [name for name in sorted(batches) if name.startswith("test") == (split == "test")]
        records = np.concatenate([batches.pop(name) for name in names])
        images = records[:, -pixel_bytes:].reshape(-1, *_CIFAR_SHAPE)
        splits[split] = images, records[:, -pixel_bytes - 1]
    return replace(read_arrays(splits, size), class_names=class_names)


def _read_idx(path: Path) -> NDArray[np.uint8]:
    try:
        with path.open("rb") as file:
            stream: BufferedIOBase = file
            if file.peek(2).startswith(b"\x1f\x8b"):  # Browsers unpack a file and keep its name.
                stream = gzip.GzipFile(fileobj=file)
            magic, rank = struct.unpack(">3sB", stream.read(4))
            if magic != b"\0\0\x08" or not 1 <= rank <= 4:
                raise UserError(f"{path} is not an IDX file of unsigned bytes. Fetch it again.")
            shape = struct.unpack(f">{rank}I", stream.read(4 * rank))
            if 0 in shape:
                raise UserError(f"{path} is empty. Fetch it again.")
            check_memory(math.prod(shape), path)
            values = np.empty(math.prod(shape), np.uint8)
            # In pieces, because gzip's readinto holds a second copy of what it reads.
            starts = range(0, len(values), _CHUNK_BYTES)
            filled = sum(stream.readinto(values.data[at : at + _CHUNK_BYTES]) for at in starts)
            if filled < len(values) or stream.read(1):  # Reaching the end checks gzip's CRC.
                raise EOFError
    except (gzip.BadGzipFile, EOFError, struct.error, zlib.error) as error:
        raise UserError(f"{path} is cut short or damaged. Fetch it again.") from error
    return values.reshape(shape)
