"""`v2/` holds a run and a model as format version 2 wrote them. Never make them again.

run = wattnas.search(thermal_digits(), out="run", evaluations=3, **SETTINGS)
run.best().export("model.onnx")
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import wattnas

V2 = Path(__file__).parent / "v2"
BEST = 0, 0.875, 0.95
SETTINGS = {
    "workers": 1,
    "device": "cpu",
    "max_parameters": 1200,
    "finalists": 1,
    "first_stage_images": 4096,
    "augmentation": {"shift": 0},
}


def thermal_digits(count=400):
    digits = load_digits()
    return (7600 + 20 * digits.images[:count]).astype(np.uint16), digits.target[:count]


def test_a_run_opens_whole():
    run = wattnas.open(V2 / "run")
    best, splits = run.best(), run.record.header.data.splits
    assert (run.finished, len(run.candidates)) == (True, 3)
    assert (best.id, best.valid_accuracy, best.test_accuracy) == BEST
    assert (splits.train, splits.valid, splits.test, splits.chance) == (240, 80, 80, 0.1)
    assert best.onnx() == (V2 / "model.onnx").read_bytes()


def test_a_model_predicts_through_its_window(tmp_path):
    images, labels = thermal_digits(100)
    for number, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"{number:02}.png")
    predicted = [each.label for each in wattnas.predict(V2 / "model.onnx", tmp_path)]
    assert np.mean(predicted == labels) > 0.9


def test_a_run_is_extended_on_its_images_in_another_order(tmp_path):
    copy, (images, labels) = shutil.copytree(V2 / "run", tmp_path / "run"), thermal_digits()
    run = wattnas.search((images[::-1], labels[::-1]), out=copy, evaluations=4, **SETTINGS)
    assert (run.finished, len(run.candidates)) == (True, 4)

    with closing(sqlite3.connect(copy / "run.sqlite")) as database, database:
        database.execute("UPDATE splits SET record = zeroblob(length(record))")
    with pytest.raises(wattnas.UserError, match="damaged records"):
        wattnas.search((images, labels), out=copy, evaluations=5, **SETTINGS)


def test_a_search_from_it_scores_its_model_as_before_on_more_images(tmp_path):
    settings = SETTINGS | {"start_from": V2 / "run", "out": tmp_path, "evaluations": 1}
    seed = wattnas.search(thermal_digits(404), seed=9, **settings)[0]
    assert (seed.valid_accuracy, seed.test_accuracy, seed.doubt) == (*BEST[1:], None)
    assert seed.source.header.data.splits.train == 244
