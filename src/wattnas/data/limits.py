"""How large an input may be. docs/data.md lists these. This module needs only the small install."""

from contextlib import suppress
from pathlib import Path
from shutil import disk_usage
from tempfile import gettempdir

from wattnas.errors import UserError

MAX_SIZE = 1024
"""The longest side of the working size, in pixels."""
MAX_CLASSES = 10_000
MAX_UNPACKED_FILES = 1_000_000
MAX_EXPANSION = 100
"""How many times its own size an archive may unpack to, beyond `ALWAYS_UNPACKED_BYTES`."""
ALWAYS_UNPACKED_BYTES = 10**9

_ALWAYS_IN_MEMORY = 2**27  # A model's own batches stay below this, so predicting needs no psutil.
_COPIES_ON_DISK = 3  # as decoded, as split, and as the workers read them

CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


def memory_bytes() -> int:
    """Return this machine's memory, or the container's share of it."""
    import psutil

    total = int(psutil.virtual_memory().total)
    with suppress(OSError, ValueError):  # With no limit, the file says "max".
        return min(total, int(CONTAINER_MEMORY.read_text()))
    return total


def check_memory(needed_bytes: int, what: object) -> None:
    """Refuse, before reading it, data that would leave no memory for training."""
    limit_bytes = memory_bytes() // 2
    if needed_bytes > limit_bytes:
        raise UserError(
            f"{what} would take {needed_bytes / 1e9:,.1f} GB; the limit is half of this machine's "
            f"memory, {limit_bytes / 1e9:,.1f} GB. Use fewer images or a smaller size."
        )


def fits_in_memory(image_bytes: int) -> bool:
    """Return whether so many bytes of images are kept in memory, and not mapped from a disk."""
    return image_bytes <= _ALWAYS_IN_MEMORY or image_bytes <= memory_bytes() // 4


def check_room(image_bytes: int, what: object) -> None:
    """Refuse, before reading them, images that fit neither in memory nor on the disk."""
    folder = gettempdir()
    limit_bytes = disk_usage(folder).free // _COPIES_ON_DISK
    if not fits_in_memory(image_bytes) and image_bytes > limit_bytes:
        raise UserError(
            f"{what} would take {image_bytes / 1e9:,.1f} GB; the limit is a third of the free room "
            f"in {folder}, {limit_bytes / 1e9:,.1f} GB. Use fewer images or a smaller size, or set "
            "TMPDIR to a larger disk."
        )


def check_classes(count: int) -> None:
    if count > MAX_CLASSES:
        raise UserError(
            f"There are {count:,} different labels; the limit is {MAX_CLASSES:,} classes. "
            "Check that the labels are classes, and not ids or measurements."
        )


def check_unpacked(source: Path, count: int, unpacked_bytes: int, limit_bytes: int) -> None:
    """Refuse to go on unpacking `source` past the limit on files, or past `limit_bytes`."""
    if count > MAX_UNPACKED_FILES:
        raise UserError(
            f"{source} holds more than the limit of {MAX_UNPACKED_FILES:,} files. "
            "Unpack it yourself and give the folder."
        )
    if unpacked_bytes > limit_bytes:
        raise UserError(
            f"{source} unpacks to more than its limit of {limit_bytes / 1e9:,.1f} GB. Set "
            "WATTNAS_CACHE to a disk with more room, or unpack it yourself and give the folder."
        )
