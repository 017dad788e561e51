"""Fetching a file once, against its published checksum."""

import logging
import time
from pathlib import Path

from wattnas.errors import UserError

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 2.0


def fetch(url: str, checksum: str, folder: Path, advice: str) -> Path:
    """Download `url` into `folder` unless it is there. `advice` is shown if the download fails.

    `checksum` names its algorithm, as in `md5:8d4f...`.
    """
    import pooch

    file = url.rpartition("/")[2]
    if not (folder / file).is_file():
        logger.info("Downloading %s", url)
    pooch.get_logger().setLevel(logging.WARNING)  # It writes to standard error by itself.
    try:
        return Path(pooch.retrieve(url, checksum, file, folder, progressbar=_LoggedProgress(file)))
    except PermissionError as error:
        raise UserError(
            f"Cannot write to {folder}. Set WATTNAS_CACHE to another folder."
        ) from error
    except (OSError, ValueError) as error:  # requests raises the first; a wrong sum, the second.
        problem = "failed" if isinstance(error, OSError) else "has the wrong checksum"
        raise UserError(f"The download of {url} {problem}.\n{advice}") from error


class _LoggedProgress:
    """Stands in for the progress bar that pooch expects, since the library never prints."""

    def __init__(self, file: str) -> None:
        self.total = 0  # bytes, which pooch sets where the server tells them
        self._file, self._bytes, self._logged = file, 0, time.monotonic()

    def update(self, more_bytes: int) -> None:
        self._bytes += more_bytes
        if time.monotonic() - self._logged >= _SECONDS_BETWEEN_LINES:
            self._logged = time.monotonic()
            whole = f" of {self.total / 1e6:,.1f}" * bool(self.total)
            logger.info(f"{self._file}: {self._bytes / 1e6:,.1f}{whole} MB")

    def reset(self) -> None:
        self._bytes = 0

    def close(self) -> None:
        logger.info(f"{self._file}: downloaded")
