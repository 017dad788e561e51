"""`v1/` holds a run, a predictor and a model as format version 1 wrote them. Never make them again.

wattnas search digits --out run --evaluations 6 --workers 1 --device cpu --max-parameters 1200 \
    --set finalists=2 --set first_stage_images=8192 --set augmentation.shift=0
wattnas export run model.onnx
wattnas predictor fit run --out predictor.safetensors
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.metrics import balanced_accuracy_score

import wattnas
from wattnas.data.load import load_images
from wattnas.inference.model import OnnxModel
from wattnas.orchestration.run_data import reload
from wattnas.predictors import SavedPredictor

V1 = Path(__file__).parent / "v1"
SETTINGS = {
    "workers": 1,
    "device": "cpu",
    "max_parameters": 1200,
    "finalists": 2,
    "first_stage_images": 8192,
    "augmentation": {"shift": 0},
}


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(V1 / "run", tmp_path / "run")


@pytest.fixture(scope="module")
def digits():
    return load_images("digits")


def change(run, statement):
    with closing(sqlite3.connect(run / "run.sqlite")) as database, database:
        database.execute(statement)


def test_a_run_opens_whole():
    run = wattnas.open(V1 / "run")
    keys = "id", "valid_accuracy", "test_accuracy", "joules_per_image", "macs", "parameters"
    assert [[getattr(pick, key) for key in keys] for pick in run.front] == [
        [0, 0.96275862069, 0.9470819429, 4.543834123225027e-05, 2944, 810],
        [1, 0.98665925102, 0.973548387097, 6.00745180722882e-05, 10464, 1162],
    ]
    assert (run.finished, len(run.candidates)) == (True, 6)
    assert run[1].stages[0]["losses"] == (1.8073, 0.7713, 0.5185, 0.4432)
    assert (run[1].test_recall["3"], run[1].energy_source) == (29 / 31, "estimate")
    assert [each["rule"] for each in run[1].modules] == ["stem", "features", "classification"]
    assert run.record.spent.seconds == 11.42834506500003
    assert run.record.header.data.classes == tuple(range(10))


def test_its_models_score_as_recorded(digits, tmp_path):
    run, valid = wattnas.open(V1 / "run"), digits.valid
    assert run.best().export(tmp_path / "m.onnx").read_bytes() == (V1 / "model.onnx").read_bytes()
    for pick in run.candidates:
        by_file = OnnxModel(pick.onnx()).probabilities(valid.images)
        by_module = pick.module()(torch.tensor(valid.images)).detach().numpy()
        for scores in (by_file, by_module):
            accuracy = balanced_accuracy_score(valid.labels, scores.argmax(1))
            assert accuracy == pytest.approx(pick.valid_accuracy)


def test_a_model_predicts(digits, tmp_path):
    for label in range(10):
        image = digits.test.images[digits.test.labels == label][0]
        Image.fromarray(image[..., 0]).save(tmp_path / f"{label}.png")
    assert [each.label for each in wattnas.predict(V1 / "model.onnx", tmp_path)] == [*range(10)]


def test_a_predictor_ranks():
    saved = SavedPredictor.load(V1 / "predictor.safetensors")
    architectures = [pick.architecture for pick in wattnas.open(V1 / "run")]
    predictions = saved.predictor.predict(architectures)
    assert (saved.target, np.argsort(-predictions)[:2].tolist()) == ("valid_accuracy", [1, 0])
    expected = [0.78994259, 0.88040466, 0.89649881, 0.90345850, 0.91469635, 0.93384666]
    assert sorted(predictions) == pytest.approx(expected, abs=1e-6)


def test_a_run_is_extended_though_it_lacks_newer_settings(copy):
    keys = "'$.settings.cascade_tolerance', '$.settings.power.idle_watts'"
    change(copy, f"UPDATE run SET header = json_remove(header, {keys})")
    before = wattnas.open(copy)
    assert "cascade_tolerance" not in before.record.header.settings
    after = wattnas.search("digits", out=copy, evaluations=7, **SETTINGS)
    assert (after.finished, len(after.candidates)) == (True, 7)
    assert all(after[pick.id].stages[0] == pick.stages[0] for pick in before)
    assert after.best().valid_accuracy >= before.best().valid_accuracy


def test_files_of_a_newer_version_are_refused(copy, tmp_path):
    change(copy, "UPDATE run SET header = json_set(header, '$.settings.novelty', 1)")
    with pytest.raises(wattnas.UserError, match=r"cannot read \(novelty\)\. Upgrade wattnas"):
        wattnas.search("digits", out=copy, evaluations=7, **SETTINGS)
    change(copy, "PRAGMA user_version = 3")
    with pytest.raises(wattnas.UserError, match="written by a newer wattnas"):
        wattnas.open(copy)

    model = onnx.load(V1 / "model.onnx")
    next(each for each in model.metadata_props if each.key == "wattnas_format").value = "3"
    onnx.save(model, tmp_path / "newer.onnx")
    with pytest.raises(wattnas.UserError, match=r"has format .*3.*Upgrade wattnas"):
        list(wattnas.predict(tmp_path / "newer.onnx", tmp_path))


def write_scans(root):
    """Data that is read in another way today: for its splits, spellings, depth and near-copies."""
    digits = load_digits()
    for number, (image, label) in enumerate(zip(digits.images[:400], digits.target, strict=False)):
        if label < 3:
            folder = root / ("Glass", "glass", "metal")[label] / ("test", "train")[number % 4 > 0]
            folder.mkdir(parents=True, exist_ok=True)
            for name, pixels in (("a", image), ("b", image[:, ::-1])):
                Image.fromarray((pixels * 900).astype(np.uint16)).save(
                    folder / f"{number}{name}.png"
                )
    return root


def test_a_run_keeps_the_splits_and_pixels_that_it_had(tmp_path):
    """`scans-run` is `search(write_scans(...), evaluations=2, **SETTINGS)`, with its path cut."""
    copy, scans = shutil.copytree(V1 / "scans-run", tmp_path / "run"), write_scans(tmp_path / "a")
    data = reload(scans, wattnas.open(copy).record)
    sums = [split.images.sum() for split in (data.train, data.valid, data.test)]
    assert sums == [166434, 54495, 55407]  # as that release split them
    assert len(wattnas.search(scans, out=copy, evaluations=3, **SETTINGS).candidates) == 3
    assert "have a near-copy in training" in wattnas.open(copy).best().doubt


def test_its_weights_are_in_doubt_only_once_its_data_is_gone(copy, tmp_path):
    digits = load_digits()
    fewer = digits.images[1:] / 16, digits.target[1:]
    settings = SETTINGS | {"start_from": copy, "evaluations": 1}
    known = wattnas.search(fewer, out=tmp_path / "known", **settings)[0]
    assert known.doubt is None
    assert known.valid_accuracy == pytest.approx(wattnas.open(copy).best().valid_accuracy, abs=1e-3)

    change(copy, "UPDATE run SET header = json_set(header, '$.data.source', 'gone')")
    unknown = wattnas.search(fewer, out=tmp_path / "unknown", **settings)[0]
    assert "training images are unknown" in unknown.doubt
