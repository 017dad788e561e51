"""Class folders and label tables."""

import os
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from wattnas.data.load import load_images
from wattnas.data.pixels.image_files import find_images
from wattnas.data.pixels.resize import read_images
from wattnas.errors import UserError


def test_hidden_files_text_files_and_moving_change_nothing(photos, contents, tmp_path):
    root = photos("cat", "dog")
    before = load_images(root)
    photos(".ipynb_checkpoints", "__MACOSX/cat", "cat/.thumbnails")
    (root / "docs").mkdir()
    for name in (".DS_Store", "cat/._0.png", "cat/notes.txt", "docs/README.md"):
        (root / name).write_text("clutter")
    after = load_images(shutil.move(root, tmp_path / "moved"))
    assert (after.fingerprint, after.report()) == (before.fingerprint, before.report())
    assert contents(after, "valid") == contents(before, "valid")


def test_training_sees_the_pixels_that_prediction_will(photos, contents, paired, noise):
    root = photos("Äpfel", "猫", shape=(90, 120, 3))
    for number, mode in enumerate(["L", "RGBA", "P", "CMYK", "I;16"]):
        image = Image.fromarray(noise(20 + 50 * number, 70)).convert(mode)
        image.save(root / "猫" / f"odd{number}.TIF")
    data = load_images(root)
    decoded = read_images(find_images(root), data.resize)
    assert data.classes == ("Äpfel", "猫")
    assert "64 wide, 48 high, RGB" in data.report()
    assert len(decoded.paths) == 25
    assert contents(data) == paired(decoded.images, [path.parent.name for path in decoded.paths])


def test_a_folder_is_grey_only_if_every_image_is(photos):
    assert load_images(photos("a", "b", shape=(8, 8))).resize.channels == 1
    assert load_images(photos("b/more", count=1), size=4).resize.shape == (4, 4, 3)


def test_skipped_files_are_counted_and_named_also_from_the_cache(photos):
    root = photos("cat", "dog")
    (root / "cat/3.png").write_bytes(b"")
    for _ in range(2):
        data = load_images(root)
        assert f"Skipped files (1):\n  {root / 'cat/3.png'}: not an image" in data.report()
        assert len(data.train) + len(data.valid) + len(data.test) == 19


def test_raw_photos_are_named_as_skipped_and_their_previews_not_used(photos):
    root = photos("cat", "dog")
    Image.new("RGB", (8, 8)).save(root / "cat/a.DNG", "TIFF")
    assert "not supported" in load_images(root).skipped[str(root / "cat/a.DNG")]


def test_a_passing_failure_is_not_remembered_by_the_cache(photos, monkeypatch):
    root, open_file = photos("cat", "dog"), Image.open

    def short_of_memory(path, **options):
        if path == root / "cat/3.png":
            raise MemoryError
        return open_file(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Image, "open", short_of_memory)
        assert list(load_images(root).skipped) == [str(root / "cat/3.png")]
    assert not load_images(root).skipped


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_folder_name_in_an_old_encoding_gives_a_label_that_can_be_stored(photos):
    assert load_images(photos(os.fsdecode(b"b\xe4r"), "owl")).classes == ("b\\xe4r", "owl")


def test_photos_are_decoded_again_only_when_needed(photos, noise, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("WATTNAS_CACHE", str(tmp_path / "cache"))
    caplog.set_level("INFO", "wattnas")
    root = photos("cat", "dog")
    first = load_images(root).fingerprint
    assert load_images(root, seed=1).fingerprint == first
    assert caplog.text.count("Decoding") == 1
    (entry,) = (tmp_path / "cache/decoded").iterdir()
    entry.write_bytes(entry.read_bytes()[:500])
    assert load_images(root).fingerprint == first
    Image.fromarray(noise(8, 8, 3)).save(root / "cat/0.png")
    assert load_images(root).fingerprint != first
    assert list(entry.parent.iterdir()) == [entry]


def test_an_unusable_cache_does_not_stop_loading(photos, monkeypatch, caplog):
    root = photos("cat", "dog")
    monkeypatch.setenv("WATTNAS_CACHE", str(root / "cat/0.png"))
    assert load_images(root).classes == ("cat", "dog")
    assert "Cannot cache" in caplog.text


def test_split_folders_are_respected_in_any_case(photos):
    photos("Train/a", "Train/b")
    photos("Validation/b", count=3)
    data = load_images(photos("TEST/a", "TEST/b", count=2))
    assert (len(data.train), list(data.valid.labels), len(data.test)) == (20, [1, 1, 1], 4)
    assert "No validation images of: a" in data.report()


def test_an_unlabelled_test_folder_is_reported_and_replaced(photos):
    data = load_images(photos("train/a", "train/b", "test"))
    assert len(data.test) == 4
    assert "in no class folder (10)" in data.report()


def test_a_class_may_be_called_train(photos):
    assert load_images(photos("train", "bus")).classes == ("bus", "train")


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["."], "no class folders"),
        (["train", "val"], "no class folders"),
        (["val/a", "test/a"], "no class folders"),
        (["cat"], "second class"),
        (["train/cat", "train/dog", "test/cats"], "no training images: cats. Did you mean cat"),
    ],
)
def test_a_wrong_layout_says_how_to_mend_it(photos, folders, message):
    with pytest.raises(UserError, match=message):
        load_images(photos(*folders, count=3))


@pytest.fixture
def table(photos):
    """Write a table with one row for each of 40 images; `cells(number)` follows the path."""
    path = photos("all", count=40) / "labels.csv"

    def write(header, cells):
        rows = [f"all\\{number}.png;{cells(number)}" for number in range(40)]
        path.write_text("\n".join([header, *rows]), encoding="utf-8")
        return path

    return write


@pytest.mark.parametrize(
    "classes", [(-1, 5, 10), ("007", "7", "NA"), ("größe", "猫", "🐈"), ("cat", "dog", "hot dog")]
)
def test_labels_come_back_as_the_table_spells_them(table, classes):
    assert load_images(table("File;Class", lambda n: classes[n % 3])).classes == classes


def test_labels_that_look_alike_are_one_class(table):
    spellings = ["brown bär", "owl", "brown\xa0bär", "brown ba\u0308r"]
    assert load_images(table("path;label", lambda n: spellings[n % 4])).classes == (
        "brown bär",
        "owl",
    )


def test_a_column_that_may_have_been_meant_as_groups_is_reported(table):
    data = load_images(table("File Name;label;patient", lambda n: f"{n % 2};{n // 4}"))
    assert "Columns not used: patient" in data.report()


def test_a_split_column_is_respected(table, contents, paired):
    path = table("path;label;split", lambda n: f"{n % 2};{['Test', 'val', 'train', '', ''][n % 5]}")
    data = load_images(path)
    numbers = range(0, 40, 5)
    images = [np.asarray(Image.open(path.parent / f"all/{n}.png")) for n in numbers]
    assert contents(data, "test") == paired(images, [n % 2 for n in numbers])
    assert (len(data.train), len(data.valid)) == (24, 8)


@pytest.mark.parametrize("seed", range(4))
def test_groups_stay_on_one_side_even_when_joined_by_a_copy(table, contents, seed):
    path = table("path;label;group", lambda n: f"{n % 2};patient {n // 4}")
    shutil.copy(path.parent / "all/0.png", path.parent / "all/4.png")
    data = load_images(path, seed=seed)
    side = {pixels: s for s in ("train", "valid", "test") for pixels, _ in contents(data, s)}
    sides = [side[Image.open(path.parent / f"all/{n}.png").tobytes()] for n in range(40)]
    assert all(len(set(sides[start : start + 4])) == 1 for start in range(0, 40, 4))
    assert len(set(sides[:8])) == 1


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("path;kind;age", lambda n: "a;3", "no label column"),
        ("path;caption", lambda n: f"photo {n}", "no label column"),
        ("path;fold", lambda n: n % 2, "no label column"),
        ("path;label", lambda n: ["cat", "dog", "cat dog"][n % 3], "csv:4: .* multi-label"),
        ("path;label", lambda n: ["a b", "c", "c|a b"][n % 3], "csv:4: .* multi-label"),
        ("path;label", lambda n: "" if n == 3 else n % 2, "labels.csv:5: the label is empty"),
        ("path;label;split", lambda n: "a;tset", "labels.csv:2: .* Did you mean test"),
        ("path;label;split;group", lambda n: f"a;{'test' if n else 'train'};g", "csv:3: group 'g'"),
        ("label;path", lambda n: "gone.png", "none of its images .*gone.png"),
    ],
)
def test_a_wrong_table_names_the_place(table, header, cells, message):
    with pytest.raises(UserError, match=message):
        load_images(table(header, cells))
