import logging
from dataclasses import replace
from typing import get_args

import numpy as np
import onnx
import pytest
import torch
from sklearn.datasets import load_digits
from typer.testing import CliRunner

import wattnas
from wattnas.api.quantising import Quantisation, Quantiser, Version
from wattnas.architecture.network import Architecture
from wattnas.architecture.operations import ActivationName
from wattnas.cli import app
from wattnas.data.pixels.resize import ResizeRule
from wattnas.deploy.onnx_writer import to_onnx
from wattnas.deploy.quantise import quantise
from wattnas.deploy.target import DeployTarget
from wattnas.errors import UserError
from wattnas.inference.card import ModelCard
from wattnas.inference.model import OnnxModel
from wattnas.runs.records import Limits
from wattnas.training.modules import Network
from wattnas.training.weights import save_weights

IMAGES = np.random.default_rng(0).integers(0, 256, (24, 12, 10, 3), dtype=np.uint8)
STEM = "layer:conv-block num-filters:16 down:pool"
NETWORKS = [
    "",
    "layer:fc act:relu num-units:9 layer:batch-norm layer:dropout rate:0.2",
    STEM,
    f"{STEM} layer:residual layer:separable widen:2 down:pool layer:pool-global",
    f"layer:pool-avg kernel-size:2 stride:2 {STEM} layer:conv-block down:stride",
    f"{STEM} layer:conv num-filters:7 filter-shape:2 layer:batch-norm "
    "layer:pool-avg kernel-size:3 stride:2 padding:same "
    "layer:pool-max kernel-size:2 stride:1 padding:same "
    "layer:conv num-filters:5 filter-shape:1 input:-1,0,4",
    *(
        f"{STEM} layer:conv-block down:pool act:{name} layer:fc num-units:8 act:{name}"
        for name in get_args(ActivationName)
        if name != "exponential"
    ),
]


def exported(layers):
    torch.manual_seed(0)
    architecture = Architecture.parse(f"{layers} layer:fc", IMAGES.shape[1:], 4)
    network = Network(architecture)
    torch.nn.init.kaiming_normal_(network.steps[-1].weight)
    network.mean += 100
    card = ModelCard(tuple("abcd"), ResizeRule(*IMAGES.shape[1:]))
    return to_onnx(architecture, save_weights(network), card)


@pytest.mark.parametrize("layers", NETWORKS)
def test_every_kind_of_layer_quantises_to_nearly_the_same_probabilities(layers):
    model = exported(layers)
    before = OnnxModel(model).probabilities(IMAGES)
    after = OnnxModel(quantise(model, IMAGES)).probabilities(IMAGES)
    assert 0 < np.abs(after - before).max() < 0.04


def test_the_file_keeps_its_input_output_and_metadata_and_needs_only_standard_operators():
    model = exported(NETWORKS[3])
    before, after = map(onnx.load_from_string, (model, quantise(model, IMAGES)))
    onnx.checker.check_model(after, full_check=True)
    assert after.graph.input == before.graph.input
    assert after.graph.output == before.graph.output
    assert after.metadata_props == before.metadata_props
    assert {node.domain for node in after.graph.node} == {""}


def test_weights_cannot_overflow_the_16_bit_sums_of_a_cpu_without_vnni():
    graph = onnx.load_from_string(quantise(exported(NETWORKS[3]), IMAGES)).graph
    arrays = map(onnx.numpy_helper.to_array, graph.initializer)
    largest = max(np.abs(array.astype(int)).max() for array in arrays if array.dtype == np.int8)
    assert 0 < 2 * 255 * largest < 2**15


def test_activations_that_overflow_are_refused():
    model = exported(STEM + " layer:conv num-filters:8 filter-shape:3 act:exponential" * 5)
    with pytest.raises(UserError, match="cannot be quantised"):
        quantise(model, IMAGES)


def test_quantising_prints_nothing_and_leaves_logging_unconfigured(monkeypatch, capfd):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    quantise(exported(STEM), IMAGES)
    assert capfd.readouterr() == ("", "")
    assert not logging.getLogger().handlers


@pytest.fixture(scope="module")
def digits():
    bunch = load_digits()
    return (bunch.images * 15).astype(np.uint8), bunch.target


@pytest.fixture(scope="module")
def run(digits, tmp_path_factory):
    """Searched on a file that has since been renamed to `moved.npz`, with splits of its own."""
    folder = tmp_path_factory.mktemp("int8")
    np.savez(source := folder / "digits.npz", x=digits[0], y=digits[1])
    run = wattnas.search(
        source,
        out=folder / "run",
        evaluations=2,
        finalists=1,
        workers=1,
        seed=3,
        valid_fraction=0.3,
        first_stage_images=1500,
        augmentation={"shift": 0, "mirror": False},
        max_macs=300_000,
    )
    source.rename(folder / "moved.npz")
    return run


@pytest.fixture(scope="module")
def result(run, digits):
    return run.best().quantised(data=digits)


def test_both_models_are_scored_on_the_splits_of_the_run(run, result):
    assert result.float32.valid_accuracy == run.best().valid_accuracy
    assert result.float32.test_accuracy == run.best().test_accuracy
    assert result.int8.valid_accuracy == pytest.approx(run.best().valid_accuracy, abs=0.03)


def test_int8_is_held_to_the_limits_of_the_run(result):
    assert result.limits == Limits(macs=300_000)


def test_only_a_finalist_meets_the_test_data(run, digits):
    other = next(pick for pick in run.candidates if not pick.finalist)
    assert other.quantised(data=digits).int8.test_accuracy is None


def test_python_and_the_command_line_write_the_model_that_was_measured(
    run, digits, result, tmp_path
):
    moved, file = run.folder.with_name("moved.npz"), tmp_path / "cli.onnx"
    arguments = ["export", run.folder, file, "--int8", "--data", moved]
    shown = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).output
    assert f"int8     {result.int8.valid_accuracy:.0%} (" in shown
    from_python = run.best().export(tmp_path / "python.onnx", int8=True, data=digits)
    assert file.read_bytes() == from_python.read_bytes() == result.int8.onnx


@pytest.fixture
def in_int8(digits_run, monkeypatch):
    """A front of three at 90%, 95% and 99%, given each one's (accuracy, seconds) in int8."""

    def run_with(*figures):
        finalists = [each for each in digits_run.record.candidates if each.final]
        models = [
            replace(each, id=n, design=replace(each.design, macs=n + 1), parent=None, final=final)
            for n, (each, accuracy) in enumerate(zip(finalists, (0.9, 0.95, 0.99), strict=True))
            for final in [
                replace(each.final, stage=replace(each.final.stage, valid_accuracy=accuracy))
            ]
        ]
        header = replace(digits_run.record.header, cost="macs", limits=Limits(seconds=1))

        def quantise(_, pick):
            accuracy, seconds = figures[pick.id]
            energy = replace(pick.record.final.energy, seconds_per_image=seconds)
            version = Version(str(pick.id).encode(), accuracy, None, energy)
            return Quantisation(
                replace(version, valid_accuracy=pick.valid_accuracy), version, header.limits
            )

        monkeypatch.setattr(Quantiser, "__call__", quantise)
        return wattnas.Run(replace(digits_run.record, header=header, candidates=models))

    return run_with


@pytest.mark.parametrize(
    ("figures", "wanted", "written"),
    [
        ([(0.9, 0.5), (0.95, 0.5), (0.99, 0.5)], 0.85, b"0"),
        ([(0.84, 0.5), (0.95, 0.5), (0.99, 0.5)], 0.85, b"1"),
        ([(0.86, 0.5), (0.95, 2), (0.99, 0.5)], 0.85, b"2"),
        ([(0.86, 0.5), (0.95, 2), (0.99, 2)], 0.85, b"0"),
        ([(0.9, 0.5), (0.95, 0.5), (0.99, 2)], None, b"1"),
        ([(0.9, 0.5), (0.95, 0.5), (0.93, 0.5)], None, b"1"),
        ([(0.9, 0.5), (0.95, 0.5), (0.96, 0.5)], 0.97, None),
        ([(0.9, 2), (0.95, 2), (0.99, 2)], None, None),
    ],
)
def test_export_judges_the_int8_file(in_int8, tmp_path, figures, wanted, written):
    run, file = in_int8(*figures), tmp_path / "m.onnx"
    pick = run.cheapest(wanted) if wanted else run.best()
    if written:
        assert pick.export(file, int8=True).read_bytes() == written
    else:
        with pytest.raises(UserError, match=f"all the same with --id {pick.id}"):
            pick.export(file, int8=True)
        assert not file.exists()
    assert run[pick.id].export(file, int8=True).read_bytes() == str(pick.id).encode()


def test_data_that_moved_or_changed_is_asked_for(run, digits):
    with pytest.raises(UserError, match=r"digits\.npz.*--data"):
        run.best().quantised()
    with pytest.raises(UserError, match="not the images and labels"):
        run.best().quantised(data=(255 - digits[0], digits[1]))


@pytest.mark.parametrize(
    ("time", "loss", "verdict"),
    [(1.3, 0, "is slower"), (1, 0, "no faster"), (0.5, 0.02, "less accurate"), (0.5, 0.002, None)],
)
def test_a_user_is_told_when_int8_does_not_pay(result, time, loss, verdict):
    before = result.float32
    energy = replace(before.energy, seconds_per_image=before.energy.seconds_per_image * time)
    after = replace(before, energy=energy, valid_accuracy=before.valid_accuracy - loss)
    drawbacks = Quantisation(before, after, Limits()).drawbacks
    assert [verdict in each for each in drawbacks] == [True] * bool(verdict)


@pytest.mark.parametrize(("limit", "unit"), [("joules", "J"), ("seconds", "s")])
def test_a_user_is_told_when_int8_breaks_a_limit_that_float_met(result, limit, unit):
    def costing(cost):
        energy = replace(result.float32.energy, **{f"{limit}_per_image": cost})
        return replace(result.float32, energy=energy)

    def told(cost):
        found = Quantisation(costing(198e-6), costing(cost), Limits(**{limit: 200e-6})).drawbacks
        return [each for each in found if "limit" in each]

    elsewhere = Quantisation(costing(1), costing(2), Limits(**{limit: 1}), DeployTarget("Pi 5"))
    assert elsewhere.broken_limits == []
    assert "limits are for Pi 5, so they were not checked" in elsewhere.drawbacks[0]
    assert told(199e-6) == []
    (sentence,) = told(203e-6)
    assert f"limit of 200 µ{unit}" in sentence
    assert f"takes 203 µ{unit}" in sentence
