import json
import os
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper
from PIL import Image

from wattnas.energy.meter import Meter
from wattnas.errors import UserError
from wattnas.inference.card import ModelCard
from wattnas.inference.model import OnnxModel
from wattnas.inference.session import InferenceSession

FLOAT, UINT8 = TensorProto.FLOAT, TensorProto.UINT8


def random_images(count, shape=(6, 8, 3)):
    return np.random.default_rng(0).integers(256, size=(count, *shape), dtype=np.uint8)


@pytest.fixture
def outputs(monkeypatch):
    """What each call of a workload computed. For an identity model, that is what it was fed."""
    seen, run = [], InferenceSession.run_with_iobinding

    def watched(session, binding):
        run(session, binding)
        seen.append(binding.copy_outputs_to_cpu()[0].copy())

    monkeypatch.setattr(InferenceSession, "run_with_iobinding", watched)
    return seen


def test_the_card_comes_back_from_the_file(colour_model, card):
    assert OnnxModel(colour_model).card == card
    assert json.loads(card.to_metadata()["classes"]) == ["red", "grün, hell", 10]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"wattnas_format": "3"}, "Upgrade"),
        ({"classes": "[1,"}, "damaged"),
        ({"classes": '"abc"'}, "damaged"),
        ({"classes": "[null, [1]]"}, "damaged"),
        ({"classes": "[" * 100_000}, "damaged"),
        ({"resize": "{}"}, "damaged"),
        ({"resize": '{"height": 99999, "width": 99999, "channels": 3}'}, "damaged"),
    ],
)
def test_a_newer_or_damaged_card_is_refused(card, change, message):
    with pytest.raises(UserError, match=message):
        ModelCard.from_metadata(card.to_metadata() | change)


@given(st.lists(st.text() | st.integers(), min_size=1, max_size=5))
def test_any_labels_come_back_from_the_file(build, card, classes):
    card = ModelCard(tuple(classes), card.resize)
    assert OnnxModel(build({"x": (UINT8, [1])}, None, card.to_metadata())).card == card


def test_a_file_with_any_byte_damaged_works_or_gets_a_message(colour_model):
    whole, images, refused = colour_model.read_bytes(), random_images(1), 0
    for at in range(len(whole)):
        refused += 1
        with suppress(UserError):
            model = OnnxModel(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
            model.workload(size=6).call()
            model.probabilities(images[:, : model.card.resize.height])
            refused -= 1
    assert 0 < refused < len(whole)


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_every_image_gets_its_own_probabilities(colour_model, count):
    images = random_images(count)
    odds = np.exp(images.mean(axis=(1, 2)))
    np.testing.assert_allclose(
        OnnxModel(colour_model).probabilities(images), odds / odds.sum(1, keepdims=True), atol=1e-4
    )


def test_images_of_another_size_are_resized_and_those_of_other_colours_refused(colour_model):
    model = OnnxModel(colour_model)
    images = random_images(2, (9, 9, 3))
    by_its_rule = np.stack([model.card.resize.apply(Image.fromarray(each)) for each in images])
    np.testing.assert_array_equal(model.probabilities(images), model.probabilities(by_its_rule))
    with pytest.raises(UserError, match="cannot take"):
        model.probabilities(images[..., :1])
    with pytest.raises(UserError, match="Resize"):
        model.workload(images[..., :1])


def test_inputs_beside_the_image_are_filled_in(build, outputs):
    inputs = {"scale": (FLOAT, []), "x": (FLOAT, ["N", 3, 6, 8])}
    OnnxModel(build(inputs, [helper.make_node("Mul", ["x", "scale"], ["y"])])).workload().call()
    assert outputs[0].shape == (1, 3, 6, 8)


def test_a_free_image_size_must_be_given(build):
    with pytest.raises(UserError, match="Give the size"):
        OnnxModel(build({"x": (FLOAT, ["N", 3, "H", "W"])})).workload()


def test_a_size_that_cannot_be_used_is_not_dropped_in_silence(colour_model, caplog):
    OnnxModel(colour_model).workload(size=224)
    assert "size given is not used" in caplog.text


def test_more_threads_than_processors_are_refused(colour_model):
    with pytest.raises(UserError, match=f"Give 1 to {os.cpu_count()}"):
        OnnxModel(colour_model, threads=os.cpu_count() + 1)


def test_a_size_that_the_model_cannot_take_is_a_message(build, capfd):
    nodes = [helper.make_node("MatMul", ["x", "x"], ["y"])]
    model = OnnxModel(build({"x": (FLOAT, ["N", 3, "H", "W"])}, nodes))
    with pytest.raises(UserError, match="does not run"):
        model.workload(size=(4, 5))
    assert capfd.readouterr().err == ""


def test_real_images_are_cycled(build, outputs):
    images = random_images(4)
    workload = OnnxModel(build({"x": (UINT8, ["N", 6, 8, 3])})).workload(images, batch_size=2)
    for _ in range(4):
        workload.call()
    np.testing.assert_array_equal(np.concatenate(outputs), np.concatenate([images, images]))


def test_real_images_are_laid_out_for_a_foreign_model(build, outputs):
    image = random_images(1)
    OnnxModel(build({"x": (FLOAT, [2, 3, "H", "W"])})).workload(image).call()
    np.testing.assert_allclose(outputs[0], [image[0].transpose(2, 0, 1) / 255] * 2, rtol=1e-6)


def test_a_reading_says_how_the_model_was_run(colour_model, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    workload = OnnxModel(colour_model, threads=2).workload(batch_size=4)
    reading = Meter().estimate(workload, seconds=0.002)
    assert (reading.runtime.split()[0], reading.threads, reading.batch_size) == (
        "onnxruntime",
        2,
        4,
    )
