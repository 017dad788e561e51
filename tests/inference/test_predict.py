import csv
import io
import os
from pathlib import Path

import pytest
from onnx import TensorProto
from PIL import Image

from wattnas.errors import UserError
from wattnas.inference.predict import predict


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    (folder / "more").mkdir(parents=True)
    Image.new("RGB", (40, 30), "red").save(folder / "a.jpg")
    Image.new("RGBA", (5, 9), "lime").save(folder / "b.png")
    Image.new("RGB", (8, 6), "blue").save(folder / "more" / "c.png")
    (folder / "notes.txt").write_text("not an image")
    return folder


def labels(done):
    return {
        Path(row["path"]).name: row["label"] for row in csv.DictReader(io.StringIO(done.stdout))
    }


def test_a_folder_becomes_csv_whatever_the_locale(cli, colour_model, photos):
    ascii_locale = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = cli("predict", colour_model, photos, env=ascii_locale, encoding="utf-8")

    assert done.stdout.startswith(f"path,label,probability\n{photos / 'a.jpg'},red,1.000000\n")
    assert labels(done) == {"a.jpg": "red", "b.png": "grün, hell", "c.png": "10"}
    assert done.stderr == ""


def test_a_bad_file_in_a_folder_is_named_and_the_rest_predicted(cli, colour_model, photos):
    (photos / "a.jpg").write_bytes(b"cut")
    done = cli("predict", colour_model, photos)

    assert list(labels(done)) == ["b.png", "c.png"]
    assert "a.jpg: not an image" in done.stderr


@pytest.mark.parametrize("name", ["absent.png", "notes.txt"])
def test_a_bad_file_asked_for_by_name_fails_after_the_rest(cli, colour_model, photos, name):
    done = cli("predict", colour_model, photos / name, photos / "a.jpg", succeeds=False)

    assert labels(done) == {"a.jpg": "red"}
    assert name in done.stderr


def test_a_foreign_model_is_explained_and_prints_no_header(cli, build, photos, tmp_path):
    foreign = tmp_path / "foreign.onnx"
    foreign.write_bytes(build({"x": (TensorProto.FLOAT, [1, 3, 8, 8])}))
    done = cli("predict", foreign, photos, succeeds=False)

    assert "not exported by wattnas" in done.stderr
    assert done.stdout == ""


def test_predicting_needs_only_the_small_install(cli, colour_model, photos):
    done = cli("predict", colour_model, photos, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}

    assert "onnxruntime" in imported
    assert not imported & {"torch", "pandas", "onnx", "zeus"}


def test_predicting_nothing_is_an_error(colour_model, tmp_path):
    with pytest.raises(UserError, match="No readable image"):
        list(predict(colour_model, tmp_path))


def test_labels_keep_their_type_in_python(colour_model, photos):
    (prediction,) = predict(str(colour_model), str(photos / "more"))
    assert (prediction.path, prediction.label) == (photos / "more" / "c.png", 10)


def test_predictions_come_before_the_last_file_is_read(colour_model, photos):
    skipped = []
    paths = [photos / "a.jpg"] * 600 + [photos / "absent.png"]
    predictions = predict(colour_model, paths, skipped.append)

    assert next(predictions).label == "red"
    assert skipped == []
    with pytest.raises(UserError, match="absent"):
        list(predictions)
    assert len(skipped) == 1
