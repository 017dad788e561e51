"""How large an input may be. docs/data.md lists these. This module needs only the small install."""

from contextlib import suppress
from pathlib import Path

from wattnas.errors import UserError

MAX_SIZE = 1024
"""The longest side of the working size, in pixels."""
MAX_CLASSES = 10_000

CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


def memory_bytes() -> int:
    """This machine's memory, or a container's share of it."""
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


def check_classes(count: int) -> None:
    if count > MAX_CLASSES:
        raise UserError(
            f"There are {count:,} different labels; the limit is {MAX_CLASSES:,} classes. "
            "Check that the labels are classes, and not ids or measurements."
        )
