import unicodedata

import pytest

from wattnas.data.load import load_images
from wattnas.errors import UserError


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        (["train/glass", "train/metal", "test/Glass", "test/METAL"], ("glass", "metal")),
        (["métal", unicodedata.normalize("NFD", "métal"), "wood"], ("métal", "wood")),
        (["Red fox", "red  fox", "owl"], ("Red fox", "owl")),
        (["a", "A"], ("A", "a")),
    ],
)
def test_spellings_of_one_name_are_one_class_unless_they_are_letters(photos, folders, classes):
    data = load_images(photos(*folders))
    assert data.classes == classes
    assert len(data.train) + len(data.valid) + len(data.test) == 10 * len(folders)


def test_a_class_that_is_only_tested_is_not_taken_for_a_misspelling(photos):
    root = photos("train/scratches", "train/pits", "test/scratches", "test/patches")
    with pytest.raises(UserError, match=r"no training images: patches\. Add training images"):
        load_images(root)


def test_a_skipped_file_is_a_warning(photos, caplog):
    (photos("cat", "dog") / "cat/bad.jpg").touch()
    load_images(photos())
    assert [each.levelname for each in caplog.records if "bad.jpg" in each.message] == ["WARNING"]
