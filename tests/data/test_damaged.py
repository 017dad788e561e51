"""Whatever a file holds, it is read rightly or refused with a message."""

import gzip
import io
import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from wattnas.data.load import load_images
from wattnas.data.pixels.resize import ResizeRule, read_images
from wattnas.errors import UserError

IMAGES = np.random.default_rng(0).integers(0, 256, (8, 2, 2), dtype=np.uint8)
LABELS = np.arange(8) % 2
ROUNDS = 300


def damaged(whole):
    """Copies of `whole`, each cut short or with a few bytes changed."""
    generator = np.random.default_rng(0)
    for number in range(ROUNDS):
        copy = np.frombuffer(whole, np.uint8).copy()
        places = generator.integers(len(copy), size=generator.integers(1, 4))
        copy[places] = generator.integers(256, size=len(places))
        yield copy.tobytes() if number % 10 else whole[: places[0]]


def fingerprints(source, path):
    """Of `source` with each damaged copy of `path`; None where it is refused."""
    found = set()
    for content in damaged(path.read_bytes()):
        path.write_bytes(content)
        try:
            found.add(load_images(source).fingerprint)
        except UserError as error:
            found.add(None if str(error).count("\n") < 2 else str(error))
    return found


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_npz_never_gives_other_data(tmp_path, save):
    save(path := tmp_path / "a.npz", x=IMAGES, y=LABELS)
    assert {load_images(path).fingerprint, None} == fingerprints(path, path)


def test_a_damaged_gzipped_idx_file_never_gives_other_data(tmp_path, idx_bytes):
    (tmp_path / "labels-idx1-ubyte").write_bytes(idx_bytes(LABELS))
    (path := tmp_path / "images-idx3-ubyte").write_bytes(gzip.compress(idx_bytes(IMAGES), mtime=0))
    assert {load_images(tmp_path).fingerprint, None} == fingerprints(tmp_path, path)


@settings(max_examples=100)
@given(shape=st.lists(st.sampled_from([0, 1, 2, 4, 8, 2**31, 2**32 - 1]), max_size=5))
def test_an_idx_header_must_fit_what_follows_it(tmp_path_factory, shape):
    folder = tmp_path_factory.mktemp("idx")
    header = bytes([0, 0, 8, len(shape)]) + np.array(shape, ">u4").tobytes()
    (folder / "images-idx3-ubyte").write_bytes(header + IMAGES.tobytes())
    (folder / "labels-idx1-ubyte").write_bytes(b"\0\0\x08\x01\0\0\0\x08" + bytes(list(LABELS)))
    with suppress(UserError):
        load_images(folder)
        assert (shape[0], np.prod(shape)) == (8, IMAGES.size)


def any_array(*rest):
    types = arrays.scalar_dtypes() | st.sampled_from(["u1", "f4", "i8", "U2", "S2", "u1,u1"])
    return arrays.arrays(types, st.sampled_from([(), (0,), (8,), (7, 1), *((8, *r) for r in rest)]))


@settings(max_examples=150)
@given(
    st.tuples(any_array((2, 2), (0, 2), (2, 2, 2), (3, 2, 2), (1, 2, 4)), st.just(LABELS))
    | st.tuples(st.just(IMAGES), any_array((0,), (1,), (2,), (1, 1)))
)
def test_arrays_of_any_type_and_shape_load_as_bytes_or_are_refused(tmp_path_factory, pair):
    np.savez(path := tmp_path_factory.getbasetemp() / "any.npz", x=pair[0], y=pair[1])
    with suppress(UserError):
        data = load_images(path)
        assert (data.train.images.dtype, data.train.images.ndim) == (np.uint8, 4)
        assert {type(label) for label in data.classes} in ({int}, {str})


@pytest.mark.parametrize("kind", ["jpeg", "png", "tiff", "webp", "gif", "bmp", "ppm"])
def test_a_damaged_photo_is_read_or_skipped(tmp_path, noise, kind, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10_000)  # or a changed size takes seconds
    exif, stream = Image.Exif(), io.BytesIO()
    exif.update({274: 6, 271: "maker", 282: 72.0, 0x8769: {0x829A: 0.01, 0x9000: b"0232"}})
    Image.fromarray(noise(4, 6, 3)).save(stream, kind, exif=exif.tobytes())
    paths = [tmp_path / f"{number}.{kind}" for number in range(ROUNDS)]
    for path, content in zip(paths, damaged(stream.getvalue()), strict=True):
        path.write_bytes(content)
    decoded = read_images(paths, ResizeRule(2, 2, 3))
    assert sorted([*decoded.paths, *decoded.unreadable]) == sorted(paths)
    assert 0 < len(decoded.images) == len(decoded.paths) < ROUNDS


_VALUES = st.integers(-1, 4) | st.integers() | st.floats() | st.none() | st.text(max_size=2)


@settings(max_examples=100)
@given(st.fixed_dictionaries(dict.fromkeys(("height", "width", "channels"), _VALUES)) | _VALUES)
def test_a_stored_rule_is_usable_or_refused(fields):
    with suppress(UserError):
        rule = ResizeRule.from_json(json.dumps(fields))
        assert rule.apply(Image.new("RGB", (3, 3))).shape == tuple(
            fields[name] for name in ("height", "width", "channels")
        )


@given(st.builds(ResizeRule, st.integers(1, 1024), st.integers(1, 1024), st.sampled_from([1, 3])))
def test_every_rule_survives_json(rule):
    assert ResizeRule.from_json(rule.to_json()) == rule
