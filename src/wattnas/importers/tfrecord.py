"""TensorFlow's record framing, read as a stream without TensorFlow."""

import struct
from collections.abc import Iterator
from pathlib import Path

import google_crc32c

from wattnas.errors import UserError

_HEADER, _FOOTER = struct.Struct("<8sI"), struct.Struct("<I")


def is_tfrecord(start: bytes) -> bool:
    """Whether a file that begins with `start` begins with a record's length and its checksum."""
    return len(start) >= _HEADER.size and _matches(*_HEADER.unpack_from(start))


def read_records(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each record's number, from 1, and its payload, with both checksums verified."""
    number, left = 0, path.stat().st_size

    def fault(problem: str) -> UserError:
        return UserError(f"{path}: record {number} {problem}. Download or copy the file again.")

    with path.open("rb") as stream:

        def take(size: int) -> bytes:
            nonlocal left
            if (left := left - size) < 0:
                raise fault("is cut short")
            return stream.read(size)

        while left:
            number += 1
            length, length_sum = _HEADER.unpack(take(_HEADER.size))
            if not _matches(length, length_sum):
                raise fault("has a damaged length")
            payload = take(int.from_bytes(length, "little"))
            if not _matches(payload, *_FOOTER.unpack(take(_FOOTER.size))):
                raise fault("fails its checksum")
            yield number, payload


def _matches(data: bytes, masked_sum: int) -> bool:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF == masked_sum
