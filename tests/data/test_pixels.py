"""Deep images, fourth bands and classes that cannot be read: no signal is lost in silence."""

import hashlib
import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from wattnas.data.load import load_images
from wattnas.data.pixels.resize import ResizeRule
from wattnas.data.pixels.window import window_for
from wattnas.data.readers.sources import read_source
from wattnas.errors import UserError

LABELS = ["a", "b"] * 15
THERMAL_WINDOW = (7552, 8128)


@pytest.fixture
def folder(tmp_path):
    """Write images into the class folders of `LABELS`, and return the root."""

    def write(images, suffix="png", under=".", save=None):
        for number, (image, label) in enumerate(zip(images, LABELS, strict=False)):
            path = tmp_path / "data" / under / label / f"{number:02}.{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            save(image, path) if save else Image.fromarray(image).save(path)
        return tmp_path / "data"

    return write


@pytest.fixture
def thermal(noise):
    return 7600 + 2 * noise(30, 12, 12).astype(np.uint16)


def stretched(values, window):
    low, high = window
    return np.rint((values.astype(float).clip(low, high) - low) * (255 / (high - low))).astype("u1")


def save_deep_png(values, path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, channels = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = b"IHDR" + header, b"IDAT" + rows, b"IEND"
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))


def save_deep_tiff(values, path, pack=bytes):
    height, width, channels = values.shape
    strip = pack(values.astype("<u2").tobytes())
    tags = {256: width, 257: height, 258: 16, 259: 1 if pack is bytes else 8, 262: 2, 273: 8}
    tags |= {277: channels, 278: height, 279: len(strip)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    start = b"II*\0" + struct.pack("<I", 8 + len(strip))
    path.write_bytes(start + strip + struct.pack("<H", len(tags)) + entries + bytes(4))


@pytest.mark.parametrize(
    ("suffix", "dtype", "offset", "gain", "window"),
    [
        ("png", "u2", 0, 4, (0, 1024)),
        ("png", "u2", 7600, 2, THERMAL_WINDOW),
        ("pgm", "u2", 7600, 2, THERMAL_WINDOW),
        ("tif", "u2", 0, 64, (0, 16384)),
        ("png", "u2", 0, 1, (0, 255)),
        ("png", "u2", 0, 0.1, (0, 255)),
        ("tif", "i4", -1000, 8, (-1024, 1280)),
        ("tif", "i4", 10**9, 1, (10**9, 10**9 + 256)),
        ("tif", "f4", 20, 0.06, (20, 36)),
        ("tif", "f4", -5, 0.17, (-8, 40)),
        ("tif", "f4", 290, 0.1, (288, 316)),
        ("tif", "f4", 0, 257, (0, 65536)),
        ("tif", "f4", 0, 4 / 65535, (0, 1 / 64)),
    ],
)
def test_files_and_arrays_get_one_window(
    folder, noise, contents, paired, suffix, dtype, offset, gain, window
):
    values = (offset + gain * noise(30, 12, 12).astype(float)).astype(dtype)
    root = folder(values, suffix)
    np.savez(root.parent / "a.npz", x=values, y=LABELS)
    pictures = [Image.fromarray(image) for image in values]
    dataset = list(zip(values, LABELS, strict=True))
    for source in root, root, root.parent / "a.npz", (pictures, LABELS), dataset:
        data = load_images(source)
        assert data.resize == ResizeRule(12, 12, 1, window)
        assert contents(data) == paired(stretched(values, window), LABELS)


@pytest.mark.parametrize("form", [lambda x: x.astype(np.int16), np.ndarray.tolist])
def test_signed_integers_get_the_window_too(thermal, form):
    data = load_images((form(thermal.astype(int) - 8000), LABELS))
    assert data.resize.window == (-448, 128)
    assert "-448 is black and 128 is white" in data.report()


def test_dead_pixels_and_outlier_frames_do_not_widen_the_window(thermal):
    thermal[:, 1, 1], thermal[:, 5, 7], thermal[:, :, 9] = 60000, 12, 0
    thermal[3], thermal[4], thermal[5] = 65535, thermal[4] // 8, thermal[5] + 20000
    assert load_images((thermal, LABELS)).resize.window == THERMAL_WINDOW


def test_missing_temperatures_are_black(folder, thermal):
    values = thermal.astype(np.float32)
    values[:, 0, 0] = np.nan
    for source in folder(values, "tif"), (values, LABELS):
        data = load_images(source)
        assert data.resize.window == THERMAL_WINDOW
        assert not data.train.images[:, 0, 0].any()


@pytest.mark.parametrize("stamp", [7000, 60000])
def test_a_small_warm_object_that_moves_is_inside_the_window(noise, stamp):
    values = 7000 + noise(30, 48, 48).astype(np.uint16) // 16
    values[:, -3:, :3] = stamp
    for place, frame in enumerate(values):
        frame[8:11, place : place + 3] = 7500
    assert load_images((values, LABELS)).resize.window == (6976, 7552)


def test_a_subject_in_the_middle_whose_warmth_varies_is_inside_the_window(noise):
    values = 7000 + noise(30, 48, 48).astype(np.uint16) // 16
    values[:, 22:25, 22:25] = 7471 + np.arange(30).reshape(30, 1, 1)
    assert load_images((values, LABELS)).resize.window == (6976, 7552)


@pytest.mark.parametrize("place", [np.s_[:, -1], np.s_[:, :3, :3], np.s_[:20, 11:14, 11:14]])
def test_telemetry_and_stamps_do_not_set_the_window(folder, noise, contents, paired, place):
    values = 7600 + 2 * noise(30, 24, 24).astype(np.uint16)
    values[place] = 257 * noise(30, 24).astype(np.uint16) if len(place) == 2 else 60000
    for source in folder(values), (values, LABELS), (list(values.astype("f4")), LABELS):
        data = load_images(source)
        assert data.resize.window == THERMAL_WINDOW
        assert contents(data) == paired(stretched(values, THERMAL_WINDOW), LABELS)


def test_the_window_comes_from_training_images_and_spares_8_bit_ones(
    folder, thermal, noise, contents, paired
):
    folder(thermal, under="train")
    folder(thermal[:, ::-1] + 400, under="val")
    data = load_images(folder(photos := noise(30, 12, 12), under="test"))
    assert data.resize.window == THERMAL_WINDOW
    assert contents(data, "test") == paired(photos, LABELS)


def test_ranges_give_the_window_of_any_subset(folder, thermal, noise):
    thermal[1::2] += 1000
    root = folder([noise(12, 12), *thermal[1:]])
    (root / "a/01.png").write_text("damaged")
    for _ in range(2):
        collection = read_source(root, None)
        ranges = collection.parts["train"].ranges
        assert np.isnan(ranges).all(axis=1).tolist() == [True] + [False] * 29
        assert window_for(ranges[:15]) == THERMAL_WINDOW != collection.rule.window
    rule = replace(collection.rule, window=THERMAL_WINDOW)
    assert read_source(root, rule).parts["train"].images[15:].min() == 255


@pytest.mark.parametrize("scale", [np.uint16(257), np.int32(257), np.float32(1 / 255)])
def test_data_that_fills_its_scale_needs_no_window(folder, noise, contents, paired, scale):
    photos = noise(30, 12, 12)
    for source in folder(photos * scale, "tif"), (photos * scale, LABELS):
        data = load_images(source)
        assert data.resize == ResizeRule(12, 12, 1)
        assert contents(data) == paired(photos, LABELS)


@pytest.mark.parametrize("form", [lambda x: x / 255, np.float32, np.int64])
def test_dark_8_bit_pixels_in_a_wider_type_need_no_window(noise, form):
    part = read_source((form(photos := noise(30, 8, 8, 3) // 12), LABELS), None).parts["train"]
    assert part.ranges is None
    np.testing.assert_array_equal(part.images, photos)


@pytest.mark.parametrize(
    "normalise", [lambda x: x - 110.0, lambda x: (x - x.mean()) / 8, lambda x: x / 127.5 - 1]
)
def test_centred_floats_are_not_taken_for_measurements(noise, normalise):
    with pytest.raises(UserError, match="not normalised"):
        load_images((normalise(noise(30, 8, 8)), LABELS))


@pytest.mark.parametrize(
    ("suffix", "save", "bands"),
    [
        ("png", save_deep_png, 3),
        ("png", save_deep_png, 4),
        ("tif", save_deep_tiff, 3),
        ("tif", lambda values, path: save_deep_tiff(values, path, zlib.compress), 4),
    ],
)
def test_16_bit_colour_keeps_its_low_bytes(folder, noise, contents, paired, suffix, save, bands):
    values = 7600 + 2 * noise(30, 12, 12, bands).astype(np.uint16)
    rule = ResizeRule(12, 12, 3, THERMAL_WINDOW, "ignored" if bands == 4 else "over white")
    for source in folder(values, suffix, save=save), (values, LABELS):
        data = load_images(source)
        assert data.resize == rule
        assert contents(data) == paired(stretched(values[..., :3], THERMAL_WINDOW), LABELS)


def test_16_bit_grey_keeps_its_low_bytes_and_its_transparency(folder, thermal, contents, paired):
    alpha = np.full_like(thermal, 65535)
    alpha[:, :3] = 0
    data = load_images(folder(np.stack([thermal, alpha], -1), save=save_deep_png))
    expected = np.where(alpha, stretched(thermal, THERMAL_WINDOW), np.uint8(255))
    assert contents(data) == paired(np.stack([expected] * 3, -1), LABELS)


def test_narrow_colour_that_cannot_be_read_in_full_is_refused(folder, noise):
    def save(values, path):
        path.write_bytes(b"P6 4 4 65535\n" + values.astype(">u2").tobytes())

    with pytest.raises(UserError, match=r"00.ppm stores 16-bit colour.* span 5 of 256 levels"):
        load_images(folder(4 * noise(30, 4, 4, 3).astype(int), "ppm", save=save))


def test_images_with_nearly_no_levels_are_reported(noise):
    assert "span only 4 of 256 levels" in load_images((noise(30, 8, 8) // 64, LABELS)).report()


def test_a_stamp_does_not_hide_that_images_are_nearly_blank(noise):
    images = 30 + noise(30, 24, 24) // 86
    images[:, :3, :3] = 233
    report = load_images((images, LABELS)).report()
    assert "span only 3 of 256 levels. If they were made 8-bit" in report


@pytest.mark.parametrize("ground", [0, 128, 255])
def test_small_drawings_on_a_plain_ground_are_not_nearly_blank(noise, ground):
    images = np.full((30, 32, 32), ground, np.uint8)
    images[:, 4:7, 4:7] = noise(30, 3, 3)
    assert "Nearly blank" not in load_images((images, LABELS)).report()


def test_an_earlier_rule_that_flattens_the_images_is_named_as_the_cause(folder, noise):
    values = 4 * noise(30, 12, 12).astype(np.uint16)
    for source in folder(values), (values, LABELS):
        report = load_images(source, size=ResizeRule(12, 12, 1)).report()
        assert "span only 5 of 256 levels" in report
        assert "search anew without --start-from" in report
        assert "originals" not in report


def test_a_whole_rule_is_applied_as_it_is(folder, thermal, noise):
    rule, root = ResizeRule(12, 12, 1), folder(thermal)
    assert read_source(root, None).rule != rule
    assert np.unique(read_source(root, rule).parts["train"].images).tolist() == [30, 31, 32]
    small = noise(30, 12, 12, 1).astype(np.uint16)
    np.testing.assert_array_equal(read_source((small, LABELS), rule).parts["train"].images, small)


def test_the_rule_that_was_chosen_is_not_decoded_again(folder, thermal, caplog):
    caplog.set_level("INFO", "wattnas")
    root = folder(thermal)
    read_source(root, read_source(root, None).rule)
    assert caplog.text.count("Decoding") == 1


def test_digests_depend_on_content_alone(folder, thermal):
    root = folder(thermal)
    for size in None, None, 5:
        part = read_source(root, size).parts["train"]
        assert part.names[0] == str(root / "a/00.png")
        assert part.digests[0] == int.from_bytes(
            hashlib.sha256((root / "a/00.png").read_bytes()).digest()[:8]
        )
    digests = read_source((thermal, LABELS), None).parts["train"].digests.tolist()
    pictures = [Image.fromarray(image) for image in thermal[::-1]]
    assert read_source((pictures, LABELS), 5).parts["train"].digests.tolist() == digests[::-1]
    assert len(set(digests)) == 30


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("divisor", [1, 6, 256])
def test_a_band_that_is_no_transparency_is_left_out(
    folder, noise, contents, paired, suffix, divisor
):
    images = noise(30, 12, 12, 4)
    images[..., 3] = images[..., 3].astype(int) // divisor
    for source in folder(images, suffix), (images, LABELS), (images / 255, LABELS):
        data = load_images(source)
        assert "The fourth band is left out" in data.report()
        assert contents(data) == paired(images[..., :3], LABELS)


@pytest.mark.parametrize(
    "band",
    [
        lambda green: 1.6 * green + 20,
        lambda green: 3 * green - 150,
        lambda green: 255 * (green > 235),
    ],
    ids=["saturated", "saturated at both ends", "clouds"],
)
def test_a_saturated_or_sparse_band_is_left_out(folder, noise, contents, paired, band):
    images = noise(30, 24, 24, 4)
    images[..., 3] = band(images[..., 1].astype(float)).clip(0, 255)
    for source in folder(images, "tif"), (images, LABELS):
        data = load_images(source)
        assert "The fourth band is left out" in data.report()
        assert contents(data) == paired(images[..., :3], LABELS)


@pytest.mark.parametrize(("margin", "blur"), [(6, 0), (6, 2), (12, 0), (1, 1.5)])
def test_cut_out_photos_stay_over_white(folder, noise, margin, blur):
    mask = Image.new("L", (32, 32))
    ImageDraw.Draw(mask).ellipse((margin, margin, 32 - margin, 32 - margin), 255)
    images = noise(30, 32, 32, 4)
    images[..., 3] = mask.filter(ImageFilter.GaussianBlur(blur))
    for source in (root := folder(images)), root, (images, LABELS):
        data = load_images(source)
        assert data.resize == ResizeRule(32, 32, 3)
        assert data.train.images[:, 0, 0].min() == 255
        assert "Transparent pixels are laid over white" in data.report()


def test_opaque_images_get_no_note_on_transparency(noise):
    images = noise(30, 12, 12, 4)
    images[..., 3] = 255
    assert "Transparent" not in load_images((images, LABELS)).report()


@pytest.mark.parametrize(
    ("inks", "treatment", "ground"),
    [((255, 255), "over black", 0), ((0, 0), "over white", 255), ((0, 255), "over grey", 128)],
)
@pytest.mark.parametrize("soft", [False, True])
def test_icons_get_a_ground_on_which_they_show(folder, noise, inks, treatment, ground, soft):
    alpha = noise(30, 12, 12, 1) if soft else noise(30, 12, 12, 1) // 128 * 255
    alpha[:, 0, 0], alpha[:, 0, 1] = 0, 255
    colours = np.broadcast_to(np.uint8(inks * 15).reshape(30, 1, 1, 1), (30, 12, 12, 3))
    icons = np.concatenate([colours, alpha], axis=3)
    for source in folder(icons), (icons, LABELS):
        data = load_images(source)
        assert data.resize.fourth_band == treatment
        assert (data.train.images[:, 0, 0] == ground).all()
        assert data.train.images[:, 0, 1, 0].tolist() == [inks[i] for i in data.train.labels]


@pytest.mark.parametrize("suffix", ["dcm", "svg", "npy", "nii.gz", "TGA", "png"])
def test_a_class_with_no_readable_file_is_refused(photos, suffix):
    root = photos("cat", "dog")
    (root / "owl").mkdir()
    (root / f"owl/1.{suffix}").write_text("<svg/>")
    with pytest.raises(UserError, match=rf"no file of the class owl .*1.{suffix}: (format|not an)"):
        load_images(root)
    assert list(read_source(root, ResizeRule(8, 8, 3)).skipped) == [str(root / f"owl/1.{suffix}")]


def test_a_class_with_no_readable_training_file_is_refused(photos):
    photos("train/cat", "train/dog", "test/cat", "test/dog", "test/owl")
    root = photos("train/owl", count=1)
    (root / "train/owl/0.png").write_bytes(b"")
    with pytest.raises(UserError, match=r"no training file of the class owl .*0.png: not an image"):
        load_images(root)
