import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from onnx import load_from_string
from PIL import Image

import wattnas
from wattnas.data.load import load_images
from wattnas.errors import UserError
from wattnas.inference.model import WORKLOAD_BATCHES
from wattnas.inference.session import InferenceSession
from wattnas.training.metrics import score


def test_the_file_reproduces_the_reported_accuracy_in_plain_onnx_runtime(digits_run, tmp_path):
    data = load_images("digits")
    provisional = next(pick for pick in digits_run.candidates if not pick.finalist)
    for pick in (*digits_run.front, provisional):
        session = InferenceSession(pick.export(tmp_path / "model.onnx"))
        (images,) = session.get_inputs()
        assert (images.type, images.shape) == ("tensor(uint8)", ["N", 8, 8, 1])
        assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == [*range(10)]
        for split, reported in ((data.valid, pick.valid_accuracy), (data.test, pick.test_accuracy)):
            (probabilities,) = session.run(None, {"images": split.images})
            (alone,) = session.run(None, {"images": split.images[:1]})
            np.testing.assert_allclose(alone, probabilities[:1], atol=1e-5)
            np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
            assert reported in (None, score("mean-recall", split.labels, probabilities.argmax(1)))


def test_the_module_agrees_with_the_file(digits_run):
    pick, images = digits_run.best(), load_images("digits").test.images
    (expected,) = InferenceSession(pick.onnx()).run(None, {"images": images})
    with torch.no_grad():
        result = pick.module()(torch.from_numpy(images)).softmax(1)
    np.testing.assert_allclose(result, expected, atol=1e-4)
    assert {node.domain for node in load_from_string(pick.onnx()).graph.node} == {""}


def test_the_cheapest_model_is_chosen_on_validation_data(digits_run):
    for pick in digits_run.front:
        assert digits_run.cheapest(min_accuracy=pick.valid_accuracy).id == pick.id
    with pytest.raises(UserError, match=r"Write 91% as 0.91"):
        digits_run.cheapest(min_accuracy=91)


def test_a_run_is_a_frame_and_a_figure(digits_run):
    frame, figure = digits_run.frame(), digits_run.plot()
    assert frame["id"].tolist() == [*range(16)]
    assert frame[frame["on_front"]]["id"].tolist() == sorted(pick.id for pick in digits_run.front)
    assert [*figure.data[1].y] == [pick.valid_accuracy for pick in digits_run.front]
    estimated = digits_run.best().energy_source == "estimate"
    assert "(estimated)" in figure.layout.xaxis.title.text or not estimated


def test_a_notebook_can_show_and_complete_a_run_and_a_pick(digits_run):
    assert f"16 candidates, {len(digits_run.front)} on the front" in repr(digits_run)
    assert {"export", "macs", "valid_accuracy"} <= set(dir(digits_run.best()))


def test_a_damaged_run_says_so(digits_run, tmp_path):
    copy = shutil.copytree(digits_run.folder, tmp_path / "copy")
    shutil.rmtree(copy / "finalists")
    with pytest.raises(UserError, match="Copy the whole run again"):
        wattnas.open(copy).best().export(tmp_path / "model.onnx")
    database = copy / "run.sqlite"
    database.write_bytes(database.read_bytes()[:9000])
    with pytest.raises(UserError, match=r"copy the (whole )?run again"):
        wattnas.open(copy)


def test_a_script_needs_no_main_guard_and_may_define_a_layer(tmp_path):
    (tmp_path / "script.py").write_text("""
import torch, wattnas
from wattnas.architecture import operations as op
from wattnas.architecture.layers import Layer

class Gate(Layer):
    kind = "gate"

    def build(self, source):
        means = source.then(op.Pool("mean", op.Window(source.shape[:2])))
        gate = op.Convolution(source.channels, op.Window((1, 1)), activation="sigmoid")
        return source.then(op.Combine("multiply"), means.then(gate))

labels = torch.arange(60) % 3
images = torch.rand(60, 3, 6, 6) * torch.eye(3)[labels, :, None, None]
data = torch.utils.data.TensorDataset(images, labels * 5)
text = "layer:conv-block layer:gate layer:fc"
pick = wattnas.train(data, text, out="run", budget="1s", workers=1, augmentation={"shift": 0})
print(pick.parameters, pick.source.header.data.classes)
""")
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == (f"{448 + 256 + 1731} (0, 5, 10)\n", "")


def test_raw_files_beside_photos_do_not_crowd_them_out_of_a_measurement(digits_run, tmp_path):
    for number in range(WORKLOAD_BATCHES):
        (tmp_path / f"{number}.cr2").touch()
        Image.new("L", (8, 8)).save(tmp_path / f"{number}.jpg")
    model = digits_run.best().export(tmp_path / "model.onnx")
    [reading] = wattnas.measure(model, images=tmp_path).values()
    assert reading.seconds_per_image > 0
