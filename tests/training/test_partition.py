"""One training with two outputs gives three models."""

import json
from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import wattnas
from wattnas.architecture.network import Architecture
from wattnas.data.load import load_images
from wattnas.data.pixels.resize import ResizeRule
from wattnas.deploy.onnx_writer import to_onnx
from wattnas.errors import UserError
from wattnas.inference.card import ModelCard
from wattnas.inference.model import OnnxModel
from wattnas.spaces.genotype import ModulePlan, Structure
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.grammar_space import GrammarSpace
from wattnas.training import metrics
from wattnas.training.modules import Network
from wattnas.training.partition import NEVER, lowest_threshold
from wattnas.training.weights import save_weights

SHAPE = (10, 10, 3)
GRAMMAR = Grammar.parse("""
<features> ::= layer:conv [num-filters,int,1,2,6] [filter-shape,int,1,2,5] padding:valid act:tanh
             | layer:pool-max kernel-size:3 stride:2 | layer:batch-norm | layer:residual
             | layer:dropout rate:0.1 | layer:add
<classification> ::= layer:fc [num-units,int,1,2,9]
<softmax> ::= layer:fc
<middle_point> ::= [middle_point,int,1,0,x]
""")
PLANS = ModulePlan("features", 1, 6, (1, 3, 5), 3), ModulePlan("classification", 0, 2, (0, 1, 2), 2)
SPACE = GrammarSpace(GRAMMAR, Structure(PLANS, macros=("middle_point",)), SHAPE, 4)


@given(st.integers(0, 10**6))
def test_every_cut_exports_as_the_networks_that_were_trained(seed):
    torch.manual_seed(seed)
    design = SPACE.sample(Random(seed))
    architecture = Architecture.parse(design.architecture, SHAPE, 4)
    assert str(architecture) == design.architecture
    if not architecture.early:
        return
    network = Network(architecture).eval()
    images = np.random.default_rng(seed).integers(0, 256, (8, *SHAPE), np.uint8)
    full, early = (
        each.softmax(1).detach().numpy() for each in network.outputs(torch.tensor(images))
    )
    weights, card = save_weights(network), ModelCard((0, 1, 2, 3), ResizeRule(*SHAPE))

    def exported(*part):
        return OnnxModel(to_onnx(architecture, weights, card, *part)).probabilities(images)

    np.testing.assert_allclose(exported("full"), full, atol=1e-4)
    np.testing.assert_allclose(exported("early"), early, atol=1e-4)
    for threshold in (0.0, float(np.median(early.max(1))), NEVER):
        clear = abs(early.max(1) - threshold) > 1e-4
        expected = np.where(early.max(1, keepdims=True) >= threshold, early, full)
        np.testing.assert_allclose(
            exported("cascade", threshold)[clear], expected[clear], atol=1e-4
        )


def test_a_cut_at_a_dropped_or_missing_layer_moves_to_the_one_before():
    layers = "layer:batch-norm layer:pool-max kernel-size:99 stride:1 layer:dropout rate:0 layer:fc"
    cuts = [Architecture.parse(f"{layers} middle_point:{at}", SHAPE, 4) for at in range(4)]
    assert [each.middle_point for each in cuts] == [0, 0, 1, 1]
    assert Architecture.parse("layer:fc middle_point:0", SHAPE, 4).early is None
    with pytest.raises(UserError, match="middle_point:-1 is no layer"):
        Architecture.parse(f"{layers} middle_point:-1", SHAPE, 4)


def test_the_threshold_stops_above_the_first_confident_mistakes():
    confidence = np.array([0.99, 0.9, 0.8, 0.7, 0.6], np.float32)
    early = np.c_[confidence, 1 - confidence]
    truth, full = np.array([0, 0, 1, 0, 0]), np.eye(2, dtype=np.float32)[[0, 0, 1, 1, 0]]
    assert 0.8 < lowest_threshold(early, full, truth, "accuracy", tolerance=0) <= 0.9
    assert lowest_threshold(early, full, truth, "accuracy", tolerance=0.6) < 0.6


def test_errors_that_cancel_out_count_only_on_enough_images():
    def threshold(agreements):
        truth = np.array([0, 1] * 10 + [0] * agreements)
        full = np.eye(2, dtype=np.float32)[[1] * 20 + [0] * agreements]
        early = np.tile(np.float32([0.9, 0.1]), (len(truth), 1))
        return lowest_threshold(early, full, truth, "accuracy", tolerance=0.002)

    assert threshold(10_000) < 0.9 < threshold(100)


@pytest.fixture(scope="module")
def run(tmp_path_factory, quick):
    settings = quick | {"partition": True, "first_stage_images": 2048, "finalists": 2}
    return wattnas.search("digits", out=tmp_path_factory.mktemp("run"), evaluations=14, **settings)


@pytest.mark.parametrize("part", ["full", "early", "cascade"])
def test_each_part_of_the_default_search_scores_as_reported(run, part, tmp_path, cli):
    data, prefix = load_images("digits", seed=0), f"{part}_" * (part != "full")
    other = next(pick for pick in run if not pick.finalist)
    for pick, split, key in ((run.best(), data.test, "test"), (other, data.valid, "valid")):
        model = OnnxModel(pick.export(tmp_path / "model.onnx", part=part))
        predicted = model.probabilities(split.images).argmax(1)
        reported = getattr(pick, f"{prefix}{key}_accuracy")
        assert metrics.score("mean-recall", split.labels, predicted) == pytest.approx(reported)
    assert getattr(run.best(), f"{prefix}test_accuracy") > 0.9
    assert getattr(run.best(), f"{prefix}joules_per_image") > 0
    cli("export", run.folder, tmp_path / "cli.onnx", "--part", part)
    assert (tmp_path / "cli.onnx").read_bytes() == run.best().onnx(part)


def test_the_modules_of_the_two_partitions_are_plain_networks(run):
    pick = run.best()
    for part, count in (("full", pick.parameters), ("early", pick.early_parameters)):
        assert sum(each.numel() for each in pick.module(part).parameters()) == count


def test_a_cascade_is_measured_on_real_images_only(run, tmp_path, cli):
    file = run.best().export(tmp_path / "cascade.onnx", part="cascade")
    assert "--images" in cli("measure", file, succeeds=False).stderr
    Image.fromarray(load_images("digits").valid.images[0, ..., 0]).save(tmp_path / "digit.png")
    reading = json.loads(cli("measure", file, "--images", tmp_path, "--json").stdout)
    assert reading["joules_per_image"] > 0


def test_a_network_with_one_output_says_how_to_get_two(digits_run, tmp_path):
    with pytest.raises(UserError, match="partition=true"):
        digits_run.best().export(tmp_path / "model.onnx", part="early")
