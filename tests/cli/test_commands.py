import csv
import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from PIL import Image

from wattnas.data.load import load_images

KEYS = {
    *("id", "architecture", "status", "valid_accuracy", "test_accuracy", "joules_per_image"),
    *("energy_source", "seconds_per_image", "watts", "macs", "parameters"),
}
LISTING_IMPORTS = {"env": os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}}


def imported(done):
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_from_a_run_to_a_prediction_without_torch(digits_run, tmp_path, cli):
    model, image, test = tmp_path / "m.onnx", tmp_path / "digit.png", load_images("digits").test
    Image.fromarray(test.images[0, ..., 0]).save(image)
    shown = cli("show", digits_run.folder, "--json", **LISTING_IMPORTS)
    run = json.loads(shown.stdout, parse_constant=pytest.fail)
    assert not run["provisional"]
    assert all(set(item) >= KEYS for item in run["front"] + run["candidates"])
    assert len(run["front"][-1]["test_recall"]) == 10

    exported = cli("export", digits_run.folder, model, "--min-accuracy", 0.95, **LISTING_IMPORTS)
    assert model.read_bytes() == digits_run.cheapest(0.95).onnx()
    predicted = cli("predict", model, image, **LISTING_IMPORTS)
    (row,) = csv.DictReader(predicted.stdout.splitlines())
    assert row["label"] == str(test.labels[0])

    measured = cli("measure", model, "--json", **LISTING_IMPORTS)
    assert json.loads(measured.stdout)["joules_per_image"] > 0
    for done in (shown, exported, predicted, measured):
        assert "numpy" in imported(done)
        assert not {"torch", "pandas", "onnx"} & imported(done)


def test_help_loads_no_heavy_library(cli):
    modules = imported(cli("--help", **LISTING_IMPORTS))
    assert "typer" in modules
    assert not {"numpy", "pydantic"} & modules


def test_the_version_can_be_asked_for(cli):
    assert cli("--version").stdout == f"wattnas {version('wattnas')}\n"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_that_cannot_be_written_fails_in_a_line_at_most(digits_run, tmp_path):
    Image.new("L", (8, 8)).save(image := tmp_path / "blank.png")
    model = digits_run.best().export(tmp_path / "m.onnx")
    reading, closed_pipe = os.pipe()
    os.close(reading)
    full_disk = os.open("/dev/full", os.O_WRONLY)
    for output, message in (
        (closed_pipe, b""),
        (full_disk, b"wattnas: No space left on device.\n"),
    ):
        done = subprocess.run(
            [sys.executable, "-m", "wattnas", "predict", model, image],
            stdout=output,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": ""},
        )
        os.close(output)
        assert (done.returncode, done.stderr) == (1, message)


def test_a_late_mistake_stands_alone_on_standard_error(cli, tmp_path):
    done = cli("train", "digits", "--out", tmp_path, "--architecture", "layer:cnv", succeeds=False)
    assert "Images: 1,197 train" in done.stdout
    assert done.stderr.startswith("layer:cnv is not a known layer. Did you mean conv?\n")
    assert len(done.stderr.splitlines()) <= 2


def test_a_slip_in_a_plugin_is_shown_by_its_file_and_line(cli, tmp_path):
    (tmp_path / "mine.py").write_text("""from wattnas.architecture.layers import Layer
class Mine(Layer):
    kind = "mine"
    def build(self, source):
        return 1 / 0
""")
    options = "--plugin", "mine.py", "--architecture", "layer:mine layer:fc"
    done = cli("train", "digits", "--out", "run", *options, cwd=tmp_path, succeeds=False)
    assert done.stderr == "mine.py:5: ZeroDivisionError: division by zero\n"


def test_a_whole_front_is_measured_and_estimates_say_so(digits_run, cli):
    measured = json.loads(cli("measure", digits_run.folder, "--json").stdout)["front"]
    assert [item["id"] for item in measured] == [pick.id for pick in digits_run.front]
    estimates = sum(pick.energy_source == "estimate" for pick in digits_run.front)
    assert cli("show", digits_run.folder).stdout.count("J (est.)") >= estimates


def test_the_data_is_reported_without_a_search_or_torch(cli):
    done = cli("data", "digits", "--json", "--set=test_fraction=0.1", **LISTING_IMPORTS)
    assert json.loads(done.stdout)["images"] == {"train": 1318, "valid": 300, "test": 179}
    assert "torch" not in imported(done)


def test_doctor_names_the_device_the_sensor_and_the_data(cli):
    report = cli("doctor").stdout
    assert all(word in report for word in ("Training: on c", "Energy on", "fashion-mnist:"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("search digit", "Did you mean digits?"),
        ("search digits --budget soon", "write it like 90s"),
        ("search digits --strategy guide", "Did you mean guided?"),
        ("search digits --grammar none.grammar", "Cannot read none.grammar"),
        ("search digits --plugin nothing", "the plugin nothing"),
        ("search digits --device cuda:99", "There is no cuda:99"),
        ("search digits --set data=x", "no setting named data"),
        ("search digits --set predictor=xgbost", "Did you mean xgboost?"),
        ("search digits --seed x", "--seed"),
        ("search digits --budgte 1m", "--budget"),
        ("search digits --runs 0", "--runs 1 or more"),
        ("show RUN --json true", "See: wattnas show --help"),
        ("train digits --out run", "either --architecture or --id"),
        ("show nowhere", "nowhere is not a run"),
        ("export RUN m.onnx --id 999", "no candidate 999"),
        ("export RUN m.txt", "End it with .onnx"),
        ("measure none.onnx", "Cannot read none.onnx"),
    ],
)
def test_a_mistake_gets_a_line_or_two_and_leaves_nothing(
    cli, digits_run, tmp_path, command, message
):
    words = [digits_run.folder if word == "RUN" else word for word in command.split()]
    done = cli(*words, cwd=tmp_path, succeeds=False)
    assert message in done.stderr
    assert len(done.stderr.splitlines()) <= 2
    assert not [*tmp_path.iterdir()]
