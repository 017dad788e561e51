"""A model carries its window and its treatment of a fourth band, and says that it does."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from onnx import TensorProto, helper
from PIL import Image

import wattnas
from wattnas.data.pixels.resize import ResizeRule
from wattnas.errors import UserError
from wattnas.inference.card import ModelCard

PLAIN = ResizeRule(1, 2, 1)
WINDOWED = replace(PLAIN, window=(7552, 8128))


@pytest.mark.parametrize(
    ("rule", "image", "expected"),
    [
        (WINDOWED, np.uint16([[7700, 7720]]), "right"),
        (WINDOWED, np.float32([[7700, 7720]]), "right"),
        (WINDOWED, np.uint8([[10, 90]]), "right"),
        (PLAIN, np.uint16([[7700, 7720]]), "left"),
        (replace(PLAIN, fourth_band="over black"), np.uint8([[[255, 0], [255, 255]]]), "right"),
        (replace(PLAIN, fourth_band="ignored"), np.uint8([[[0] * 4, [90, 90, 90, 0]]]), "right"),
        (PLAIN, np.uint8([[[255, 0], [255, 255]]]), "left"),
    ],
)
def test_predict_applies_the_stored_rule(build, tmp_path, rule, image, expected):
    """The model names the brighter of two pixels, and the left one if they are equal."""
    nodes = [
        helper.make_node("Cast", ["x"], ["pixels"], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["pixels"], ["row"]),
        helper.make_node("Softmax", ["row"], ["y"]),
    ]
    metadata = ModelCard(("left", "right"), rule).to_metadata()
    model = tmp_path / "model.onnx"
    model.write_bytes(build({"x": (TensorProto.UINT8, ["N", 1, 2, 1])}, nodes, metadata))
    Image.fromarray(image).save(tmp_path / "a.tif")
    assert [each.label for each in wattnas.predict(model, tmp_path / "a.tif")] == [expected]


@pytest.mark.parametrize(
    ("rule", "version", "keys", "step"),
    [
        (PLAIN, "1", [], "Lay transparent pixels over white."),
        (WINDOWED, "2", ["window"], "values to 7552.0..8128.0"),
        (replace(PLAIN, fourth_band="over black"), "2", ["fourth_band"], "pixels over black."),
    ],
)
def test_the_format_is_2_only_with_a_new_field(rule, version, keys, step):
    card = ModelCard((0, 1), rule)
    metadata = card.to_metadata()
    assert metadata["wattnas_format"] == version
    assert list(json.loads(metadata["resize"])) == ["height", "width", "channels", *keys, "steps"]
    assert step in metadata["resize"]
    assert ModelCard.from_metadata(metadata) == card
    assert ResizeRule(**json.loads(json.dumps(asdict(rule)))) == rule


@pytest.mark.parametrize(
    "damage",
    [{"window": each} for each in ([1], [2, 2], [3, 1], "ab", [0, np.inf], [0, 10**400], [0, "9"])]
    + [{"fourth_band": each} for each in ("over red", None, [])],
)
def test_a_damaged_field_is_refused(damage):
    metadata = ModelCard((0, 1), WINDOWED).to_metadata()
    metadata["resize"] = json.dumps(json.loads(metadata["resize"]) | damage)
    with pytest.raises(UserError, match=r"m\.onnx: The stored resize rule is damaged"):
        ModelCard.from_metadata(metadata, "m.onnx")
