"""Near-copies, and images that keep their split from one run to the next."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from wattnas.data.load import load_images
from wattnas.data.splitting.split_record import SplitRecord


def scene(number):
    """A picture with both outlines and detail, which is like no other."""
    generator = np.random.default_rng(number)
    layers = (
        Image.fromarray(generator.integers(30, 220, (cells, cells, 3), np.uint8)).resize((96, 72))
        for cells in (5, 14)
    )
    return Image.blend(*layers, 0.4)


def recompressed(image):
    image.save(stream := io.BytesIO(), "JPEG", quality=40)
    return Image.open(stream)


CHANGES = {
    "mirrored": ImageOps.mirror,
    "upside down": ImageOps.flip,
    "on its side": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "grey": lambda image: image.convert("L").convert("RGB"),
    "recompressed": recompressed,
    "smaller": lambda image: image.resize((48, 36)),
    "cropped": lambda image: image.crop((7, 0, 96, 68)),
    "tilted": lambda image: image.rotate(6, Image.Resampling.BILINEAR),
}


def write(root, images):
    for name, image in images.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(root / name)
    return root


def scenes(numbers, folder=""):
    return {f"{folder}{'ab'[number % 2]}/{number}.png": scene(number) for number in numbers}


def sides(data):
    """For each file's name without its folders and suffix: train, valid, test or out."""
    names = (name.rpartition("/")[2].partition(".")[0] for name in data.findings.names)
    places = np.array(["train", "valid", "test", "out"])[data.findings.splits]
    return dict(zip(names, places, strict=True))


def test_copies_of_every_kind_stay_with_their_original():
    images = [
        each for n in range(30) for each in (scene(n), *(c(scene(n)) for c in CHANGES.values()))
    ]
    data = load_images((images, np.repeat(np.arange(30) % 2, 10)))
    expected = [[f"image {10 * n + copy}" for copy in range(10)] for n in range(30)]
    assert data.summary()["near_copies"] == expected
    assert (np.ptp(data.findings.splits.reshape(30, 10), axis=1) == 0).all()
    assert (len(data.valid), len(data.test)) == (60, 60)
    assert "Near-copies: 270, never on both sides" in data.report()


def test_many_close_copies_do_not_hide_a_cropped_one():
    views = [view for n in range(12) for view in (scene(n), CHANGES["cropped"](scene(n)))]
    images = [
        ImageEnhance.Brightness(view).enhance(1 - n / 50) for view in views for n in range(12)
    ]
    data = load_images((images, np.repeat(np.arange(12) % 2, 24)))
    assert [len(each) for each in data.summary()["near_copies"]] == [24] * 12


def test_copies_are_found_among_thousands_and_then_remembered(caplog):
    caplog.set_level("INFO", "wattnas")
    coarse = np.random.default_rng(0).integers(0, 256, (4500, 9, 9), np.uint8)
    images = np.stack([Image.fromarray(each).resize((16, 16)) for each in coarse])
    source = np.r_[images, images[:100, :, ::-1] // 2], np.arange(4600) % 2
    for seed in (0, 1):
        expected = [[f"image {n}", f"image {4500 + n}"] for n in range(100)]
        assert load_images(source, seed=seed).summary()["near_copies"] == expected
    assert caplog.text.count("Looking for near-copies") == 1


def test_the_frames_of_a_fixed_camera_are_not_copies():
    generator, frames = np.random.default_rng(0), []
    for number in range(120):
        frames.append(frame := scene(0))
        x, y = generator.integers(20, 50, 2)
        ImageDraw.Draw(frame).ellipse((x, y, x + 3 + number % 2, y + 3), "black")
    data = load_images((frames, np.arange(120) % 2))
    assert max(map(len, data.summary()["near_copies"]), default=0) < 12
    assert np.bincount(data.valid.labels).tolist() == [12, 12]


def test_no_two_digits_are_copies():
    assert load_images("digits").summary()["near_copies"] == []


def test_twins_of_given_test_images_are_counted_and_left_out_of_training(tmp_path):
    twins = {f"test/a/twin{n}.jpg": ImageOps.mirror(scene(n)) for n in (0, 2, 4)}
    root = write(tmp_path, scenes(range(30), "train/") | scenes(range(30, 36), "test/") | twins)
    data = load_images(root)
    assert "Test images with a twin in training: 3" in data.report()
    assert data.summary()["left_out"] == [str(root / f"train/a/{n}.png") for n in (0, 2, 4)]
    assert (len(data.train) + len(data.valid), len(data.test)) == (27, 9)


def test_splits_that_share_every_photo_are_kept_and_doubted(tmp_path):
    twins = {name: ImageOps.mirror(image) for name, image in scenes(range(20), "test/").items()}
    data = load_images(write(tmp_path, scenes(range(20), "train/") | twins))
    assert (len(data.train), len(data.valid), len(data.test)) == (16, 4, 20)
    assert "Test images with a twin in training: 20" in data.report()
    assert data.findings.doubt.startswith("16 of 24 validation and test images have a near-copy")


def test_a_small_defect_that_is_the_label_makes_no_copy():
    defective = [scene(number) for number in range(30)]
    for image in defective:
        ImageDraw.Draw(image).ellipse((40, 30, 45, 35), "black")
    data = load_images(([*map(scene, range(30)), *defective], [0] * 30 + [1] * 30))
    assert data.summary()["conflicting_labels"] == []


def test_the_files_that_need_a_look_are_named(tmp_path):
    more = {"a/same.png": scene(0), "a/wrong.jpg": scene(1)}
    root = write(tmp_path, scenes(range(30)) | more)
    (root / "a/empty.jpg").touch()
    report = load_images(root).report(files=True).replace(f"{root}/", "")
    assert "Skipped files (1):\n  a/empty.jpg: not an image" in report
    assert "Labelled in two ways (1):\n  a/wrong.jpg (a), b/1.png (b)" in report
    assert "Sets of duplicates (1):\n  a/0.png, a/same.png" in report


@pytest.fixture
def first_week(tmp_path):
    data = load_images(write(tmp_path / "1", scenes(range(60))))
    return sides(data), SplitRecord.from_bytes(data.findings.record.to_bytes())


def test_images_keep_their_split_when_others_come_and_go_or_are_renamed(tmp_path, first_week):
    before, record = first_week
    renamed = {name.replace("/", "/old/"): each for name, each in scenes(range(8, 60)).items()}
    root = write(tmp_path / "2", renamed | scenes(range(60, 100)))
    data = load_images(root, size=24, seed=7, earlier=record)
    after = sides(data)
    assert all(after[str(n)] == before[str(n)] for n in range(8, 60))
    assert (
        np.bincount(data.valid.labels).tolist() == np.bincount(data.test.labels).tolist() == [9, 9]
    )
    assert "New since the earlier run: 40" in data.report()

    third = load_images(write(root, scenes(range(8))), seed=8, earlier=data.findings.record)
    assert sides(third) == before | after


def test_images_keep_their_split_when_they_are_saved_anew(tmp_path, first_week):
    before, record = first_week
    anew = {n.replace("png", "jpg"): i.resize((80, 60)) for n, i in scenes(range(60)).items()}
    assert sides(load_images(write(tmp_path / "2", anew), seed=3, earlier=record)) == before


def test_images_that_were_cropped_since_are_followed_and_noticed(tmp_path, first_week):
    before, record = first_week
    cropped = {name: each.crop((6, 4, 90, 68)) for name, each in scenes(range(60)).items()}
    data = load_images(write(tmp_path / "2", cropped), seed=3, earlier=record)
    assert sum(side == before[name] for name, side in sides(data).items()) > 55
    assert data.findings.has_altered_images
    others = load_images(write(tmp_path / "3", scenes(range(60, 120))), earlier=record)
    assert not others.findings.has_altered_images


def test_a_new_copy_follows_its_original(tmp_path, first_week):
    before, record = first_week
    copies = {n.replace("/", "/copy"): ImageOps.mirror(i) for n, i in scenes(range(60)).items()}
    after = sides(load_images(write(tmp_path / "1", copies), seed=3, earlier=record))
    assert after == before | {f"copy{name}": side for name, side in before.items()}


def test_a_trained_image_does_not_become_a_test_image_by_being_moved(tmp_path):
    root = write(tmp_path, scenes(range(30), "train/") | scenes(range(30, 36), "test/"))
    first = load_images(root)
    moved, copied = [n for n in range(0, 30, 2) if sides(first)[str(n)] == "train"][:2]
    shutil.move(root / f"train/a/{moved}.png", root / "test/a")
    shutil.copy(root / f"train/a/{copied}.png", root / "test/a/copy.png")
    data = load_images(root, earlier=first.findings.record)
    assert sides(data) == sides(first) | {"copy": "out"}
    assert (len(data.train), len(data.test)) == (len(first.train), 6)
    assert "kept where the earlier run had them: 1" in data.report()
