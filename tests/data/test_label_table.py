import numpy as np
import pytest
from PIL import Image

from wattnas.data.readers.sources import read_source
from wattnas.errors import UserError


@pytest.fixture
def read(tmp_path):
    for name in "ab":
        Image.fromarray(np.zeros((2, 2), np.uint8)).save(tmp_path / f"{name}.png")

    def read(content):
        (tmp_path / "labels.csv").write_text(content, encoding="utf-8")
        return read_source(tmp_path / "labels.csv", None).parts["train"]

    return read


def test_letter_case_tells_classes_apart_but_not_groups(read):
    part = read("Image Path;Label;Group\na.png;q;Patient 1\nb.png;Q;patient  1")
    assert (part.labels, part.groups) == (["q", "Q"], ["Patient 1", "Patient 1"])


def test_a_group_cannot_cross_splits_under_another_spelling(read):
    with pytest.raises(UserError, match="csv:3: group 'P1' is in test here but in train"):
        read("path,label,group,split\na.png,0,P1,train\nb.png,1,p1,test")
