"""Pretrained backbones. Their weights are downloaded once, from Hugging Face."""

import numpy as np
import pytest
import torch
from PIL import Image

import wattnas
from wattnas.architecture.backbones import BACKBONES, spelled_out
from wattnas.architecture.network import Architecture
from wattnas.data.pixels.resize import ResizeRule
from wattnas.deploy.onnx_writer import to_onnx
from wattnas.errors import UserError
from wattnas.inference.card import ModelCard
from wattnas.inference.model import OnnxModel
from wattnas.training.pretrained import fetch_backbone, pretrained
from wattnas.training.weights import load_network

SMALL = "mobilenetv3-small"


def published(name, shape):
    text, weights = pretrained(name, shape, 1000)
    return Architecture.parse(text, shape, 1000), weights


@pytest.mark.parametrize("name", BACKBONES)
def test_a_backbone_gives_the_published_logits_in_torch_and_as_a_file(name, reference_data):
    reference = np.load(reference_data / "backbone_logits.npz")
    [key] = [key for key in reference if key in BACKBONES[name].repository]
    images, expected = reference["images"], torch.from_numpy(reference[key])
    architecture, weights = published(name, (160, 160, 3))
    logits = load_network(architecture, weights)(torch.from_numpy(images))
    torch.testing.assert_close(logits, expected, atol=1e-3, rtol=0)
    file = to_onnx(architecture, weights, ModelCard(tuple(range(1000)), ResizeRule(160, 160, 3)))
    np.testing.assert_allclose(
        OnnxModel(file).probabilities(images), expected.softmax(1), atol=1e-4
    )


def test_a_few_seconds_of_fine_tuning_tell_flowers_apart(flowers, tmp_path):
    pick = wattnas.train(flowers, SMALL, out=tmp_path / "run", budget=6, workers=1, size=96)
    assert (pick.valid_accuracy + pick.test_accuracy) / 2 > 0.75
    details = OnnxModel(pick.onnx()).card.details
    assert details["backbone"] == "timm/mobilenetv3_small_100.lamb_in1k"
    assert details["backbone_licence"].startswith("Apache-2.0")

    before, after = (
        load_network(*published(SMALL, (96, 96, 3))).state_dict(),
        pick.module().state_dict(),
    )
    frozen = Architecture.parse(pick.architecture, (96, 96, 3), 3).frozen_steps
    for key in ("weight", "norm.mean"):
        assert torch.equal(before[f"steps.0.{key}"], after[f"steps.0.{key}"])
        assert not torch.equal(before[f"steps.{frozen}.{key}"], after[f"steps.{frozen}.{key}"])


def test_a_grey_image_gives_about_what_three_equal_colours_do():
    grey = torch.from_numpy(np.array(Image.radial_gradient("L").resize((64, 64))))[None, ..., None]
    first_maps = [
        (network := load_network(*published(SMALL, (64, 64, channels)))).steps[0](
            ((grey.expand(-1, -1, -1, channels) - network.mean) / network.deviation).permute(
                0, 3, 1, 2
            )
        )
        for channels in (1, 3)
    ]
    assert torch.corrcoef(torch.stack([each.flatten() for each in first_maps]))[0, 1] > 0.98


@pytest.mark.parametrize(
    ("text", "message"),
    [("mobilenet-small", "Did you mean mobilenetv"), (f"{SMALL}:13", "has 12 blocks")],
)
def test_a_wrong_name_or_cut_is_explained(text, message):
    with pytest.raises(UserError, match=message):
        spelled_out(text)


def test_weights_that_are_missing_or_wrong_say_how_to_supply_them(tmp_path, monkeypatch):
    right = fetch_backbone(SMALL).read_bytes()
    monkeypatch.setenv("WATTNAS_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    file = tmp_path / "backbones" / f"{SMALL}.safetensors"
    with pytest.raises(UserError, match=f"could not be downloaded.\nSave .* as {file}"):
        fetch_backbone(SMALL)
    file.parent.mkdir()
    file.write_bytes(right[:-1])
    with pytest.raises(UserError, match="is not the published weights"):
        fetch_backbone(SMALL)
    file.write_bytes(right)
    assert fetch_backbone(SMALL) == file
