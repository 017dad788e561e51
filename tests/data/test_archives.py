"""Zip and tar archives are unpacked once, into the cache and nowhere else."""

import io
import shutil
import tarfile
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from wattnas.data import limits
from wattnas.data.load import load_images
from wattnas.data.readers.sources import read_source
from wattnas.errors import UserError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WATTNAS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def pack(photos, tmp_path):
    photos("cat", "bär", count=4, shape=(2, 2))
    return lambda kind: Path(shutil.make_archive(tmp_path / "pets", kind, tmp_path, "photos"))


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_gives_what_its_folder_gives(pack, tmp_path, kind):
    assert load_images(pack(kind)).fingerprint == load_images(tmp_path / "photos").fingerprint


def test_files_are_named_by_their_place_in_the_archive(pack, tmp_path):
    (tmp_path / "photos/cat/3.png").write_text("text")
    path = pack("zip")
    assert list(load_images(path).skipped) == [str(path / "photos/cat/3.png")]
    assert read_source(path, None).parts["train"].names[0] == str(path / "photos/bär/0.png")
    shutil.copytree(tmp_path / "photos/cat", tmp_path / "photos/test")
    with pytest.raises(UserError, match=r"pets.zip.photos.test could be a class"):
        load_images(pack("zip"))


def test_an_archive_has_one_entry_which_is_replaced_when_stale(pack, photos, cache, caplog):
    caplog.set_level("INFO", "wattnas")
    path = pack("zip")
    first = load_images(path).fingerprint
    assert (load_images(path).fingerprint, caplog.text.count("Unpacking")) == (first, 1)
    next(cache.rglob("0.png")).unlink()
    assert load_images(path).fingerprint == first
    root = photos()
    (root / "cat").rename(root / "owl")
    assert load_images(pack("zip")).classes == ("bär", "owl")
    assert len(list(cache.rglob("*.png"))) == 8


def test_links_are_never_followed(pack, tmp_path, cache):
    (outside := tmp_path / "outside").mkdir()
    path = pack("tar")

    def add(name, kind, target=""):
        with tarfile.open(path, "a") as archive:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, str(target)
            archive.addfile(member, io.BytesIO())

    add("photos/cat/soft.png", tarfile.SYMTYPE, tmp_path / "photos/cat/0.png")
    add("photos/cat/hard.png", tarfile.LNKTYPE, tmp_path / "photos/cat/0.png")
    add(str(outside / "absolute"), tarfile.REGTYPE)
    assert sorted(Path(name).name for name in load_images(path).skipped) == ["hard.png", "soft.png"]
    add("door", tarfile.SYMTYPE, outside)
    add("door/file", tarfile.REGTYPE)
    with pytest.raises(UserError, match="Cannot unpack"):
        load_images(path)
    assert not list(outside.iterdir())
    assert not any(path.is_symlink() for path in cache.rglob("*"))


@pytest.mark.parametrize(
    "name", ["../../../../a.png", "photos\\..\\..\\a.png", "a/" * 60 + "a.png"]
)
def test_a_name_cannot_lead_out_of_the_cache(pack, tmp_path, name):
    with ZipFile(path := pack("zip"), "a") as archive:
        archive.writestr(name, "")
    with pytest.raises(UserError, match="leads out of its folder or is too deep"):
        load_images(path)
    assert not list(tmp_path.rglob("a.png"))


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_the_limits_hold_and_leave_nothing_behind(pack, tmp_path, cache, monkeypatch, kind):
    (tmp_path / "photos/zeros").write_bytes(bytes(10**6))
    path = pack(kind)
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 10**5)
    with pytest.raises(UserError, match="unpacks to more than its limit"):
        load_images(path)
    monkeypatch.setattr(limits, "MAX_UNPACKED_FILES", 1)
    with pytest.raises(UserError, match="more than the limit of 1 files"):
        load_images(path)
    assert not list(cache.rglob("files"))


@pytest.mark.parametrize(
    ("offset", "value", "message"), [(24, b"\1\0\0\0", "damaged"), (8, b"\1", "encrypted")]
)
def test_a_false_size_and_encryption_are_refused(tmp_path, offset, value, message):
    with ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("zeros", bytes(10**5))
    whole = bytearray(path.read_bytes())
    start = whole.index(b"PK\1\2") + offset
    whole[start : start + len(value)] = value
    path.write_bytes(whole)
    with pytest.raises(UserError, match=message):
        load_images(path)


def test_a_tar_file_that_ends_between_two_members_is_refused(pack):
    with tarfile.open(path := pack("tar")) as archive:
        end = archive.getmembers()[-1].offset
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(UserError, match="cut short"):
        load_images(path)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_a_damaged_archive_never_gives_other_data(pack, kind):
    whole = pack(kind).read_bytes()
    expected = load_images(path := pack(kind)).fingerprint
    for place in np.random.default_rng(0).integers(len(whole), size=60):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 255]) + whole[place + 1 :])
        try:
            outcome = load_images(path).fingerprint
        except UserError as error:
            outcome = expected if str(path) in str(error) else error
        assert outcome == expected
