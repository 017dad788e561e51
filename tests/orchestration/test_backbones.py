"""Searches of real photos, in which backbones and networks from scratch share the front."""

import logging
import shutil

import numpy as np
import pytest
import torch
from torch import nn

import wattnas
from wattnas.data.augmentation import FOR_PHOTOS
from wattnas.errors import UserError
from wattnas.inference.model import OnnxModel
from wattnas.spaces.grammar_space import DEFAULT_GRAMMAR

SMALL = "mobilenetv3-small"


@pytest.fixture(scope="module")
def settings(quick):
    small = {"first_stage_images": 96, "finalists": 2, "max_macs": "12M", "augmentation": None}
    return quick | small | {"backbones": SMALL, "partition": True}


@pytest.fixture(scope="module")
def run(flowers, settings, tmp_path_factory):
    return wattnas.search(flowers, out=tmp_path_factory.mktemp("run"), evaluations=7, **settings)


def test_a_backbone_leads_the_front_and_each_file_has_its_own_size(run, flowers):
    best, cheapest = run.best(), run.front[0]
    assert (best.record.design.backbone, best.test_accuracy > 0.7) == (SMALL, True)
    assert {each.design.backbone for each in run.record.candidates} == {SMALL, None}
    assert run.record.ledger.augmentation == FOR_PHOTOS

    cards = [OnnxModel(pick.onnx()).card for pick in (best, cheapest)]
    assert cards[0].details["backbone"].startswith("timm/mobilenetv3_small")
    assert cards[0].resize.height > cards[1].resize.height
    assert best.input_size == "{}x{}".format(*cards[0].resize.shape)
    photos = np.stack([cards[0].resize.apply(photo) for photo in flowers[0]])
    for part in ("full", "cascade"):
        answers = OnnxModel(best.onnx(part=part)).probabilities(photos).argmax(1)
        assert np.mean(np.take(cards[0].classes, answers) == flowers[1]) > 0.7


def test_the_probes_forecast_the_first_stage_of_a_cut(run):
    cuts = [each for each in run.record.candidates if each.design.backbone]
    misses = [c.notes["predicted_accuracy"] - c.stages[0].leave_one_out for c in cuts]
    assert np.abs(misses).mean() < 0.05
    assert all(each.design.macs <= 12e6 for each in cuts)


def test_a_new_class_keeps_the_weights_of_an_earlier_run(run, flowers, settings, tmp_path):
    rng = np.random.default_rng(0)
    noise = [rng.integers(256, size=(99, 99, 3), dtype=np.uint8) for _ in range(30)]
    more = [*map(np.asarray, flowers[0]), *noise], [*flowers[1], *["noise"] * 30]
    earlier = shutil.copytree(run.folder, tmp_path / "earlier")
    settings = settings | {"backbones": "none", "finalists": 1, "augmentation": {"crop": 0}}
    later = wattnas.search(
        more, out=tmp_path / "run", start_from=earlier, evaluations=6, **settings
    )
    assert later.record.candidates[0].stages[0].valid_accuracy > 0.7
    assert OnnxModel(later.best().onnx()).card.details["backbone_licence"].startswith("Apache")
    assert later.record.ledger.augmentation.brightness == FOR_PHOTOS.brightness


class Shortcut(nn.Module):
    def __init__(self):
        super().__init__()
        self.long = nn.Sequential(nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU(), nn.Conv2d(32, 32, 3, 1, 1))
        self.short = nn.Conv2d(16, 32, 1, 2)

    def forward(self, x):
        return (self.long(x) + self.short(x)).relu()


def test_a_users_network_with_branches_and_other_classes_is_cut_like_a_backbone(tmp_path, quick):
    torch.manual_seed(0)
    stem = nn.Conv2d(3, 16, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 16, 1), nn.ReLU()
    network = nn.Sequential(
        *stem, Shortcut(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 7)
    )
    torch.onnx.export(
        network.eval(), torch.rand(1, 3, 64, 64), tmp_path / "mine.onnx", dynamo=False
    )
    labels = np.arange(120) % 3
    images = np.random.default_rng(0).integers(128, size=(120, 64, 64, 3), dtype=np.uint8)
    images[np.arange(120), :, :, labels] += 100
    settings = quick | {"backbones": "none", "first_stage_images": 64, "strategy": "random"}
    start = {"start_from": tmp_path / "mine.onnx", "finalists": 1, "max_macs": "3M"}
    run = wattnas.search((images, labels), out=tmp_path / "run", evaluations=18, **settings | start)
    first, *others = run.record.candidates
    cuts = [each for each in others if each.design.backbone == "start"]
    assert {each.parent for each in cuts} == {0}
    assert min(each.stages[0].valid_accuracy for each in (first, *cuts)) > 0.9


@pytest.fixture
def offline(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


@pytest.mark.usefixtures("offline")
def test_with_no_network_auto_says_so_once_and_a_name_is_an_error(tmp_path, quick, caplog):
    images = np.random.default_rng(0).integers(256, size=(40, 32, 32, 3), dtype=np.uint8)
    data, quick = (images, np.arange(40) % 2), quick | {"first_stage_images": 8, "evaluations": 1}
    with pytest.raises(UserError, match=r"Save model\.safetensors from .* as "):
        wattnas.search(data, out=tmp_path / "named", **quick | {"backbones": SMALL})
    assert not (tmp_path / "named").exists()
    with caplog.at_level(logging.WARNING):
        run = wattnas.search(data, out=tmp_path / "auto", **quick | {"backbones": "auto"})
    assert caplog.text.count("cannot be downloaded, so this search trains from scratch") == 1
    assert run.record.header.backbones == ()


@pytest.mark.parametrize(
    ("given", "longer_side"),
    [
        ({}, 259),
        ({"backbones": "None"}, 111),
        ({"backbones": "MobileNetV3-Small, mobilenetv4-small", "grammar": DEFAULT_GRAMMAR}, 259),
        ({"grammar": DEFAULT_GRAMMAR}, 64),
        ({"preset": "denser-power"}, 64),
        ({"strategy": "denser"}, 64),
        ({"size": 40}, 40),
    ],
)
def test_images_are_kept_at_the_size_that_the_largest_candidate_needs(given, longer_side):
    images = np.random.default_rng(0).integers(256, size=(12, 300, 400, 1), dtype=np.uint8)
    assert wattnas.load_data((images, np.arange(12) % 2), **given).resize.width == longer_side


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"backbones": "mobilenet-small"}, "Did you mean mobilenetv"),
        ({"backbones": SMALL}, "too small for a backbone"),
        ({"backbones": SMALL, "strategy": "denser"}, "Leave out --backbones"),
    ],
)
def test_a_backbone_that_cannot_be_searched_is_explained(given, message, tmp_path):
    with pytest.raises(UserError, match=message):
        wattnas.search("digits", out=tmp_path, device="cpu", workers=1, **given)


@pytest.mark.parametrize("label", ["mirror", "brightness"])
def test_a_change_that_destroys_the_label_is_switched_off(label, tmp_path):
    labels = np.arange(400) % 2
    images = np.random.default_rng(0).integers(90, 110, size=(400, 32, 32, 3), dtype=np.uint8)
    if label == "mirror":
        images[labels == 0, :, :16, 0] += 60
        images[labels == 1, :, 16:, 0] += 60
    else:
        images[labels == 1] += 6
    pick = wattnas.train((images, labels), "layer:fc", out=tmp_path, budget=1, workers=1)
    kept = vars(pick.source.ledger.augmentation)
    assert [key for key in ("mirror", "crop", "brightness") if not kept[key]] == [label]
