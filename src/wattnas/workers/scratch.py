"""The folder from which workers map a user's images. It must not outlive its search."""

import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from shutil import rmtree
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory

from filelock import FileLock

from wattnas.errors import UserError

_LOCK, _IMAGES = "owner.lock", "images"
# This program deletes the folder when its input closes, which happens when its parent ends.
_CLEANER = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], True)"


@contextmanager
def scratch_folder(inside: str | None = None) -> Iterator[Path]:
    """Yield a private, empty folder, by default within the system's temporary folder.

    If this process is killed, a cleaner process deletes it, or failing that the next call does.
    """
    prefix = f"wattnas-{socket.gethostname()}+"  # Another machine may not see our lock.
    with ExitStack() as stack:
        try:
            name = stack.enter_context(TemporaryDirectory(prefix=prefix, dir=inside))
            command = [sys.executable, "-S", "-c", _CLEANER, name]
            cleaner = stack.enter_context(Popen(command, stdin=PIPE, start_new_session=True))
            stack.callback(cleaner.kill)
            stack.enter_context(FileLock((folder := Path(name)) / _LOCK, thread_local=False))
            _delete_abandoned(folder, prefix)
            (folder / _IMAGES).mkdir(0o700)  # This comes last, so it shows that the lock was taken.
        except OSError as error:
            raise no_room(error) from None
        yield folder / _IMAGES


def no_room(error: OSError) -> UserError:
    return UserError(
        f"Cannot keep the images in the temporary folder: {error.strerror or error}.\n"
        "Make room there, or set TMPDIR to a larger disk."
    )


def _delete_abandoned(own: Path, prefix: str) -> None:
    for folder in own.parent.glob(f"{prefix}*"):
        with suppress(OSError):  # A lock that is held raises one too.
            if folder.lstat().st_uid == own.stat().st_uid and (folder / _IMAGES).is_dir():
                FileLock(folder / _LOCK).acquire(timeout=0).lock.release()
                rmtree(folder)
