"""Starting a search from a model."""

import shutil

import numpy as np
import pytest
import safetensors.numpy
import torch
from torch import nn

import wattnas
from wattnas.data.load import load_images
from wattnas.errors import UserError
from wattnas.orchestration.warm_start import _read_model
from wattnas.settings.model import Settings

PHENOTYPE = (
    "layer:conv num-filters:32 filter-shape:3 act:relu layer:pool-max kernel-size:2 stride:2 "
    "layer:fc num-units:128 act:relu layer:fc"
)


@pytest.fixture
def search(tmp_path, quick):
    def search(start_from, **settings):
        settings = quick | {"finalists": 1, "evaluations": 6, "out": tmp_path / "run"} | settings
        return wattnas.search("digits", start_from=start_from, **settings)

    return search


def first_accuracy(pick):
    return pick.stages[0]["valid_accuracy"]


@pytest.mark.parametrize("strategy", ["guided", "denser"])
def test_a_candidate_of_a_run_keeps_its_accuracy_and_its_split(search, digits_run, strategy):
    best = digits_run.best()
    run = search(f"{digits_run.folder}:{best.id}", strategy=strategy, seed=5)
    assert (run[0].architecture, first_accuracy(run[0])) == (best.architecture, best.valid_accuracy)
    if strategy == "denser":
        assert any(pick.parent == 0 and pick.mutations for pick in run)
    else:
        assert [probe.backbone for probe in run.record.ledger.probes] == ["start"]


def test_a_start_model_over_the_limit_gives_a_model_within_it_and_resumes_without_its_source(
    search, digits_run, tmp_path
):
    source, limit = shutil.copytree(digits_run.folder, tmp_path / "old"), digits_run.best().macs / 2
    settings = {"max_macs": limit, "seed": 3, "partition": True}
    search(source, **settings)
    shutil.rmtree(source)
    run = search(source, evaluations=8, **settings)
    assert len(run.candidates) == 8
    assert first_accuracy(run[0]) == digits_run.best().valid_accuracy
    assert run.best().macs <= limit
    assert run.best().early_test_accuracy > 0.5
    assert "early_valid_accuracy" not in run[0].record.summary()


def test_a_phenotype_brings_its_weights_and_its_children_inherit_them(search, tmp_path):
    trained = search(PHENOTYPE, out=tmp_path / "one", evaluations=1, first_stage_images=9000)[0]
    [weights] = tmp_path.glob("one/finalists/*.safetensors")
    (file := tmp_path / "model.txt").write_text(PHENOTYPE.replace(" layer", "\nlayer"))
    brief = {"first_stage_images": 128, "strategy": "denser", "start_weights": weights}
    heirs = search(file, **brief)
    fresh = search(file, inherit=False, out=tmp_path / "fresh", **brief)
    assert heirs[0].onnx() == trained.onnx()
    best_heir, best_fresh = (max(map(first_accuracy, run.candidates[1:])) for run in (heirs, fresh))
    assert best_heir > best_fresh + 0.3
    with pytest.raises(UserError, match="not those of this phenotype"):
        search(PHENOTYPE.replace("32", "48"), start_weights=weights, out=tmp_path / "other")


def test_a_phenotype_alone_is_trained_in_the_presets_own_grammar(search):
    run = search(
        f"{PHENOTYPE} learning:adam lr:0.003 decay:1e-5 early_stop:5 epochs:10000",
        preset="denser-power",
    )
    assert run[0].stages[0]["images"] > 0
    assert "thesis" in run.record.header.grammar
    assert "middle_point" in run[0].architecture


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_someone_elses_onnx_file_comes_with_its_weights_and_its_scaling(
    tmp_path, cli, quick_options
):
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 24, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    model, data = nn.Sequential(*layers, nn.Linear(24 * 16, 10)), load_images("digits")
    train, valid = (
        torch.tensor(split.images).permute(0, 3, 1, 2) / 127.5 - 1
        for split in (data.train, data.valid)
    )
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(40):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(train), torch.tensor(data.train.labels)).backward()
        optimiser.step()
    torch.onnx.export(model.eval(), (valid[:1],), tmp_path / "theirs.onnx", dynamo=False)
    accuracy = (model(valid).argmax(1).numpy() == data.valid.labels).mean()

    options = "--start-from theirs.onnx --evaluations 5 --metric accuracy --out run"
    done = cli("search", "digits", *options.split(), *quick_options, cwd=tmp_path)
    assert "pixels from -1 to 1" in done.stdout
    assert first_accuracy(wattnas.open(tmp_path / "run")[0]) == pytest.approx(accuracy)
    assert (
        "unknown which images theirs.onnx was trained on" in wattnas.open(tmp_path / "run")[0].doubt
    )
    (tmp_path / "theirs.onnx").unlink()
    cli("search", "digits", *options.split(), *quick_options, "--evaluations=6", cwd=tmp_path)
    assert len(wattnas.open(tmp_path / "run").candidates) == 6


def test_a_run_gives_its_weights_to_other_classes_and_its_size_unless_one_is_given(tmp_path):
    digits = load_images("digits").train

    def only(*labels):
        kept = np.isin(digits.labels, labels)
        return digits.images[kept], digits.labels[kept]

    text = "layer:conv-block layer:pool-global layer:fc num-units:8 layer:fc middle_point:1"
    settings = {"out": tmp_path / "old", "budget": 1, "workers": 1, "cost": "macs"}
    wattnas.train(only(1, 2, 3), f"{text} input_size:6x6", **settings)
    start = Settings(start_from=str(tmp_path / "old"))
    same, other = (_read_model(only(*labels), start) for labels in [(1, 2, 3), (0, 2, 3, 7)])
    assert (same.needs_head, other.needs_head) == (False, True)
    old, new = (safetensors.numpy.load(model.weights) for model in (same, other))
    heads = {"steps.4.weight", "steps.4.bias", "early.weight", "early.bias"}
    assert heads < old.keys() == new.keys()
    for name, values in old.items():
        blank = np.zeros_like(values[0])
        expected = [blank, values[1], values[2], blank] if name in heads else values
        np.testing.assert_array_equal(new[name], expected)

    pinned = _read_model(only(1, 2, 3), start.model_copy(update={"size": 12})).architecture
    assert other.architecture.input_size == (6, 6)
    assert (pinned.input_size, pinned.image_shape) == (None, (12, 12, 1))


def test_training_a_start_model_changes_it_and_a_spent_budget_says_so(search, digits_run, caplog):
    run = search(digits_run.folder, evaluations=1)
    trained = wattnas.train("digits", 0, out=run.folder, budget=2, workers=1)
    assert trained.images_trained > 0
    assert trained.onnx() != run[0].onnx()
    assert trained.valid_accuracy > run[0].valid_accuracy - 0.03
    wattnas.train("digits", 0, out=run.folder, budget=2, workers=1)
    assert "nothing was trained" in caplog.text


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("model.tflite", "is a LiteRT .* Convert it to ONNX"),
        ("model.H5", "is a Keras model"),
        ("model.bin", "Cannot start from .* Give an ONNX file"),
    ],
)
def test_another_frameworks_model_is_named_as_such(search, tmp_path, name, message):
    (tmp_path / name).write_bytes(b"\x89HDF\xff\x00")
    with pytest.raises(UserError, match=message):
        search(tmp_path / name)


def test_a_grammar_that_cannot_spell_the_start_model_says_where(search, tmp_path):
    (grammar := tmp_path / "narrow.grammar").write_text(
        "<features> ::= layer:conv [num-filters,int,1,4,16] filter-shape:3 act:relu\n"
        "<classification> ::= layer:fc num-units:128 act:relu\n<softmax> ::= layer:fc"
    )
    with pytest.raises(UserError, match=r"narrow.grammar cannot spell layer 0 .*num-filters:32"):
        search(PHENOTYPE, grammar=grammar)
    with pytest.raises(UserError, match="Cannot start from nowhere"):
        search("nowhere")
