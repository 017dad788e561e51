"""Unpacking zip and tar archives into the cache."""

import errno
import io
import lzma
import stat
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, is_zipfile

from wattnas.data import limits
from wattnas.data.readers.unpacked import Member, chunks, unpack_once
from wattnas.errors import UserError

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
# What zipfile, tarfile and their decompressors raise for a damaged archive.
_DAMAGE = (
    BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    OverflowError,
    ValueError,
    NotImplementedError,
    RecursionError,
)
_ZIP_ENCRYPTED = 1
_TAR_EXTENDED_HEADERS = (b"x", b"X", b"g", b"L", b"K")
_MAX_HEADER_BYTES = 2**20


def unpack_archive(path: Path) -> Path:
    """Return a folder in the cache with the archive's files.

    A link is never followed or made. It becomes an empty file, which is reported as unreadable.
    """
    try:
        return unpack_once(path, lambda: _members(path))
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise UserError(
            f"{path} is damaged, cut short or not an archive. Fetch or pack it again."
        ) from error


def _members(path: Path) -> Iterator[Member]:
    try:
        is_zip = path.suffix.lower() == ".zip" and is_zipfile(path)
        yield from _zip_members(path) if is_zip else _tar_members(path)
    except OSError as error:
        if error.errno == errno.EINVAL:  # A damaged offset points before the start of the file.
            raise BadZipFile from error
        raise


def _zip_members(path: Path) -> Iterator[Member]:
    try:  # macOS writes names in UTF-8 without setting the flag that says so.
        archive = ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        archive = ZipFile(path)
    with archive:
        for member in archive.infolist():
            if member.flag_bits & _ZIP_ENCRYPTED:
                raise UserError(f"{path} is encrypted. Unpack it yourself and give the folder.")
            # zipfile cannot bound the memory that one read takes with the other methods.
            if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise UserError(
                    f"{path} uses a rare compression. Unpack it yourself and give the folder."
                )
            with archive.open(member) as content:  # Opening checks the name, a folder's too.
                if member.filename.endswith(("/", "\\")):
                    yield member.filename, 0, None
                elif stat.S_ISLNK(member.external_attr >> 16):
                    yield member.filename, 0, io.BytesIO()
                else:
                    yield member.filename, member.file_size, content


class _BoundedTarInfo(tarfile.TarInfo):
    """A tar header that cannot make tarfile read gigabytes of long names into memory."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if self.size < 0 or (self.type in _TAR_EXTENDED_HEADERS and self.size > _MAX_HEADER_BYTES):
            raise tarfile.ReadError
        return super()._proc_member(archive)  # type: ignore[misc, no-any-return]


def _tar_members(path: Path) -> Iterator[Member]:
    with tarfile.open(path, tarinfo=_BoundedTarInfo) as archive:
        for member in archive:
            content = archive.extractfile(member) if member.isfile() else io.BytesIO()
            yield member.name, member.size, None if member.isdir() else content

        # tarfile takes a damaged header for the end, and stops before the checksum of gzip.
        stream: io.BufferedReader = archive.fileobj  # type: ignore[assignment]
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError
        for _ in chunks(stream):
            if stream.tell() - archive.offset > limits.ALWAYS_UNPACKED_BYTES:
                raise tarfile.ReadError
