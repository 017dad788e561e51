import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattnas.data.images import ImageData
from wattnas.data.load import load_images
from wattnas.errors import UserError


def numbered(numbers):
    """Tiny images that spell out these numbers."""
    return np.array(numbers, np.uint32).view(np.uint8).reshape(-1, 2, 2)


def numbers(split):
    return split.images.reshape(-1).view(np.uint32).tolist()


def load_counts(counts, **options):
    labels = np.repeat(np.arange(len(counts)), counts)
    return load_images((numbered(range(len(labels))), labels), **options)


@pytest.mark.parametrize(
    ("counts", "held_out"),
    [
        ([3800, 200], [380, 20]),
        ([50, 50], [10, 10]),
        ([3, 3], [1, 1]),
        ([59_900, 100], [4992, 10]),
    ],
)
def test_splits_are_stratified_and_sized_to_the_data(counts, held_out):
    data = load_counts(counts)
    assert list(np.bincount(data.valid.labels)) == list(np.bincount(data.test.labels)) == held_out


def test_fractions_set_the_sizes():
    data = load_counts([50, 50], valid_fraction=0.3, test_fraction=0.1)
    assert (len(data.train), len(data.valid), len(data.test)) == (60, 30, 10)


@pytest.mark.parametrize(
    "options",
    [
        {"valid_fraction": 0},
        {"valid_fraction": 0.5, "test_fraction": 0.5},
        {"size": 0},
        {"seed": -1},
    ],
)
def test_impossible_options_are_refused(options):
    with pytest.raises(UserError):
        load_counts([50, 50], **options)


def test_the_report_shows_imbalance_and_classes_too_small_to_score():
    report = load_counts([100, 2, 1]).report()
    assert "Imbalance: 60 training images of 0, 1 of 1" in report
    assert "No validation images of: 2\nNo test images of: 1, 2" in report


def test_too_few_images_are_refused():
    with pytest.raises(UserError, match="Too few different images"):
        load_images((numbered([0, 1] * 20), [0, 1] * 20))


def test_the_seed_decides_the_split_but_not_the_fingerprint():
    first, again, other = (load_counts([50, 50], seed=seed) for seed in (1, 1, 2))
    assert numbers(first.valid) == numbers(again.valid) != numbers(other.valid)
    assert first.fingerprint == other.fingerprint != load_counts([49, 51]).fingerprint


@given(st.lists(st.integers(1, 12), min_size=9, max_size=30), st.integers(0, 100))
def test_copies_stay_on_one_side_and_every_class_is_on_all(copies, seed):
    pictures = np.repeat(np.arange(len(copies)), copies)
    data = load_images((numbered(pictures), pictures % 3), seed=seed)
    sides = [numbers(split) for split in (data.train, data.valid, data.test)]
    assert sum(len(set(side)) for side in sides) == len(copies)
    assert sum(map(len, sides)) == len(pictures)
    assert set(data.train.labels) == set(data.valid.labels) == {0, 1, 2}
    assert list(data.train.labels) == [number % 3 for number in sides[0]]


def test_a_given_test_split_stays_whole_and_its_copies_leave_train(tmp_path):
    train, test = np.arange(40), np.array([38, 39, 40, 40])
    path = tmp_path / "a.npz"
    np.savez(
        path, x_train=numbered(train), y_train=train % 2, x_test=numbered(test), y_test=[0, 1] * 2
    )
    data = load_images(path)
    assert numbers(data.test) == list(test)
    assert sorted(numbers(data.train) + numbers(data.valid)) == list(range(38))
    assert "Left out of train, as copies of images in another split: 2" in data.report()
    assert "Duplicates: 3" in data.report()
    assert "conflicting labels: 1" in data.report()


def test_saved_data_opens_mapped_and_unchanged(tmp_path, photos, contents):
    root = photos("cat", "Cat", "dog")
    (root / "cat/bad.jpg").touch()
    data = load_images(root)
    data.save(tmp_path / "saved")
    ImageData.open(tmp_path / "saved").train.images[:] = 0
    opened = ImageData.open(tmp_path / "saved")
    assert isinstance(opened.train.images, np.memmap)
    assert contents(opened) == contents(data)
    assert (opened.fingerprint, opened.report()) == (data.fingerprint, data.report())
    assert "taken as one class: Cat" in opened.report()
