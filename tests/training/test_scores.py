import json
import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import wattnas
from wattnas.architecture.network import Architecture
from wattnas.cli import app
from wattnas.data.images import Split
from wattnas.data.load import load_images
from wattnas.errors import UserError
from wattnas.training.modules import Network
from wattnas.training.scores import Scorer, synflow


def convolutions(width):
    return f"layer:conv-block num-filters:{width} layer:separable down:pool layer:fc"


def built(text):
    return Architecture.parse(text, (8, 8, 1), 10)


def command(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).output


@pytest.fixture(scope="module")
def digits():
    return load_images("digits").train


@pytest.fixture
def table(tmp_path):
    widths = [32, 4, 64, 16, 8, 48, 24]
    accuracies = [0.9, 0.5, 0.95, 0.8, 0.6, 0.92, None]
    frame = pd.DataFrame({"architecture": map(convolutions, widths), "valid_accuracy": accuracies})
    frame.to_csv(path := tmp_path / "table.csv", index=False)
    return path


@pytest.mark.parametrize(
    "layers",
    [
        "",
        "layer:fc num-units:1 act:softmax",
        "layer:fc num-units:64 act:relu " * 400,  # SynFlow would overflow even float64
        "layer:conv num-filters:8 filter-shape:3 act:exponential " * 6,
        "layer:conv-block layer:residual layer:pool-avg kernel-size:3 stride:2 padding:same "
        "layer:batch-norm input:-1,0,2 layer:dropout rate:0.5 layer:pool-global",
    ],
    ids=["linear", "constant", "deep", "exploding", "branched"],
)
def test_scores_are_finite(digits, layers):
    scores = Scorer.on(digits)(built(f"{layers} layer:fc"))
    assert all(map(math.isfinite, scores.values())), scores


@pytest.mark.parametrize("rows", [[0], [0] * 64])
def test_images_that_are_all_alike_give_finite_scores_and_a_lower_naswot(digits, rows):
    network = built(convolutions(16))
    scores = Scorer.on(Split(digits.images[rows], digits.labels[rows]))(network)
    assert all(map(math.isfinite, scores.values())), scores
    assert scores["naswot"] < Scorer.on(digits)(network)["naswot"]


def test_synflow_sums_each_path_once_for_every_weight_on_it(digits):
    architecture = built("layer:residual filter-shape:1 layer:fc")
    network = Network(architecture)
    for step in network.steps:
        if hasattr(step, "weight"):
            torch.nn.init.constant_(step.weight, -2)
    # From each of 64 pixels to each of 10 classes: a path of three weights, and a path of one.
    expected = 64 * 10 * (3 * 2**3 + 1 * 2)
    flow = synflow(architecture, network, Scorer.on(digits).sample)
    assert flow == pytest.approx(math.log(expected))


def test_scores_follow_from_the_seed_and_leave_the_random_state_alone(digits):
    network, state = built(f"layer:dropout rate:0.3 {convolutions(16)}"), torch.get_rng_state()
    first = Scorer.on(digits, seed=1)(network)
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    assert Scorer.on(digits, seed=1)(network) == first
    assert all(value != first[name] for name, value in Scorer.on(digits, seed=2)(network).items())


def test_every_score_prefers_a_much_wider_network(digits):
    narrow, wide = (Scorer.on(digits)(built(convolutions(width))) for width in (4, 64))
    assert all(wide[name] > narrow[name] for name in wide)


def test_the_command_ranks_a_table_and_shows_tau_beside_the_baseline(table, tmp_path):
    shown = command("score", "digits", table, "--out", out := tmp_path / "out.csv", "--by", "macs")
    scored = pd.read_csv(out)
    assert list(scored.columns[2:]) == ["naswot", "synflow", "zico", "macs", "parameters"]
    assert list(scored.architecture) == [convolutions(n) for n in (64, 48, 32, 24, 16, 8, 4)]
    assert "valid_accuracy (6 rows)" in shown
    assert ["macs", "+1.00"] in map(str.split, shown.splitlines())


@pytest.mark.parametrize(
    ("architecture", "message"),
    [
        ("input conv3x3 output : 0>1 1>2", "table.csv:9: only a phenotype"),
        ("layer:cnov layer:fc", "table.csv:9: .* Did you mean conv"),
    ],
)
def test_a_row_that_cannot_be_built_is_named(table, architecture, message):
    table.write_text(f"{table.read_text()}{architecture},0.5\n")
    with pytest.raises(UserError, match=message):
        wattnas.score("digits", table, on_progress=lambda *_: pytest.fail("scoring began"))


def test_a_network_too_large_for_the_memory_is_refused(table, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=10**9))
    table.write_text(f"{table.read_text()}{'layer:fc num-units:512 ' * 2}layer:fc,0.5\n")
    with pytest.raises(UserError, match=r"table.csv:9: .* needs about 1.2 GB"):
        wattnas.score("digits", table, on_progress=lambda *_: pytest.fail("scoring began"))


def test_a_network_is_scored_once_whatever_its_recipe_and_early_output(table, digits):
    text, steps = convolutions(8), []
    texts = [f"{text} middle_point:0", convolutions(4), text, text, f"{text} learning:adamw"]
    pd.DataFrame({"architecture": texts}).to_csv(table, index=False)
    scored = wattnas.score("digits", table, on_progress=lambda *step: steps.append(step))
    assert steps == [(1, 2), (2, 2)]
    expected = [Scorer.on(digits)(built(convolutions(n)))["zico"] for n in (8, 4, 8, 8, 8)]
    assert list(scored.sort_index().zico) == expected


def test_an_unknown_score_gets_a_suggestion(table):
    with pytest.raises(UserError, match="Did you mean synflow"):
        wattnas.score("digits", table, by="synflo")


@pytest.fixture
def scored(tmp_path, monkeypatch):
    """A table in which only the column `hint` says anything about the accuracy."""
    hints = np.random.default_rng(0).permutation(30)
    texts = [convolutions(width) for width in range(1, 31)]
    frame = pd.DataFrame({"architecture": texts, "hint": hints, "valid_accuracy": hints / 30})
    monkeypatch.chdir(tmp_path)
    frame.to_csv("scored.csv", index=False)
    return frame


def test_a_column_serves_as_a_feature_and_rank_then_needs_it(scored):
    command("predictor", "fit", "scored.csv", "--feature", "hint", "--out", "model")
    scored.assign(hint=29 - scored.hint).to_csv("new.csv", index=False)
    command("predictor", "rank", "model", "new.csv", "--out", "ranked.csv", "--interval")
    assert pd.read_csv("ranked.csv").architecture[0] == scored.architecture[scored.hint.idxmin()]
    for faulty in scored.drop(columns="hint"), scored.replace({"hint": {7: None}}):
        faulty.to_csv("new.csv", index=False)
        with pytest.raises(UserError, match="hint"):
            command("predictor", "rank", "model", "new.csv", "--out", "ranked.csv")


def test_compare_uses_features_but_never_the_target_as_one(scored):
    arguments = "predictor", "compare", "scored.csv", "--model", "linear", "--json", "--feature"
    assert json.loads(command(*arguments, "hint"))["models"][0]["kendall_tau"]["mean"] > 0.9
    with pytest.raises(UserError, match="cannot be a --feature"):
        command(*arguments, "valid_accuracy")
