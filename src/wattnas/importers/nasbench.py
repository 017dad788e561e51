"""Importing a NAS-Bench-101 file, and fetching the official one."""

import logging
from pathlib import Path

import pandas as pd

from wattnas.data.cache import cache_folder
from wattnas.data.readers.download import fetch
from wattnas.errors import UserError
from wattnas.importers.tfrecord import is_tfrecord
from wattnas.spaces.table import write_table

logger = logging.getLogger(__name__)

NAME = "nasbench101"
URL = "https://storage.googleapis.com/nasbench/nasbench_only108.tfrecord"
SHA256 = "4c39c3936e36a85269881d659e44e61a245babcb72cb374eacacf75d0e5f4fd1"

_HDF5_START = b"\x89HDF\r\n\x1a\n"


def read_nasbench(source: Path) -> pd.DataFrame:
    """The table of a TFRecord or HDF5 file, whatever its name."""
    try:
        with source.open("rb") as stream:
            start = stream.read(16)
    except OSError as error:
        raise UserError(f"Cannot read {source}: {error.strerror}.") from error
    if start.startswith(_HDF5_START):
        from wattnas.importers.nasbench_hdf5 import read_nasbench_hdf5

        return read_nasbench_hdf5(source)
    if is_tfrecord(start):
        from wattnas.importers.nasbench_tfrecord import read_nasbench_tfrecord

        return read_nasbench_tfrecord(source)
    raise UserError(
        f"{source} is neither a TFRecord nor an HDF5 file. Give a NAS-Bench-101 file, "
        "such as nasbench_only108.tfrecord."
    )


def cached_table_path() -> Path:
    """Where the table that goes by the name `nasbench101` is, or will be."""
    return cache_folder() / f"{NAME}.parquet"


def fetch_nasbench101() -> Path:
    """The cached table, downloaded and imported first if need be."""
    table = cached_table_path()
    if not table.is_file():
        advice = f"Fetch that file another way, then run: wattnas import {Path(URL).name} {NAME}"
        records = fetch(URL, f"sha256:{SHA256}", table.parent, advice)
        logger.info("Importing %s", records)
        write_table(read_nasbench(records), table)
        records.unlink()
    return table
