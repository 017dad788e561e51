"""Fetching a file once, against its published checksum."""

import logging
from pathlib import Path

from wattnas.errors import UserError

logger = logging.getLogger(__name__)


def fetch(url: str, checksum: str, folder: Path, advice: str) -> Path:
    """The file at `url`, kept in `folder`. `advice` is the sentence to show if the download fails.

    `checksum` names its algorithm, as in `md5:8d4f...`.
    """
    import pooch

    file = url.rpartition("/")[2]
    if not (folder / file).is_file():
        logger.info("Downloading %s", url)
    pooch.get_logger().setLevel(logging.WARNING)  # It writes to standard error by itself.
    try:
        return Path(pooch.retrieve(url, checksum, file, folder))
    except PermissionError as error:
        raise UserError(
            f"Cannot write to {folder}. Set WATTNAS_CACHE to another folder."
        ) from error
    except (OSError, ValueError) as error:  # requests raises the first; a wrong sum, the second.
        problem = "failed" if isinstance(error, OSError) else "has the wrong checksum"
        raise UserError(f"The download of {url} {problem}.\n{advice}") from error
