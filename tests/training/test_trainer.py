from itertools import count, islice

import numpy as np
import pytest
import torch
from sklearn import metrics as reference
from torch.optim.optimizer import register_optimizer_step_pre_hook

from wattnas.architecture.network import Architecture
from wattnas.data.augmentation import Augmentation
from wattnas.data.images import Split
from wattnas.data.load import load_images
from wattnas.training.batches import TrainingSet
from wattnas.training.metrics import score
from wattnas.training.modules import Network
from wattnas.training.trainer import DivergedError, TrainBudget, train

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def digits():
    return load_images("digits")


def trained(digits, recipe, images, validation_loss=float, device=CPU):
    text = f"layer:conv-block down:pool layer:fc num-units:32 layer:fc {recipe}"
    architecture = Architecture.parse(text, (8, 8, 1), 10)
    torch.manual_seed(0)
    network = Network(architecture).to(device)
    result = train(
        network,
        architecture.recipe,
        TrainingSet.on(device, digits.train, balancing=1),
        TrainBudget(images),
        augmentation=Augmentation(),
        dtype=torch.float32,
        images_before=0,
        validation_loss=validation_loss,
    )
    predicted = network.cpu()(torch.from_numpy(digits.valid.images)).argmax(1).numpy()
    return result, (predicted == digits.valid.labels).mean()


@pytest.mark.parametrize(
    "recipe",
    [
        "learning:muon",
        "learning:adamw",
        "learning:adam lr:0.01 decay:0.001",
        "learning:rmsprop lr:0.01",
        "learning:gradient-descent lr:0.1 momentum:0.9 nesterov:True",
    ],
)
def test_every_recipe_learns_within_its_allowance(digits, recipe):
    result, accuracy = trained(digits, recipe, images=12_800)
    assert result.images == 12_800
    assert result.losses[-1] < result.losses[0] / 2
    assert accuracy > 0.93


@pytest.mark.gpu
def test_it_learns_on_a_gpu(digits):
    assert trained(digits, "", images=12_800, device=torch.device("cuda"))[1] > 0.93


@pytest.mark.parametrize(("limit", "epochs"), [("early_stop:2", 3 + 2), ("epochs:4", 4)])
def test_fast_densers_limits_end_a_training_only_once_the_rate_has_fallen(digits, limit, epochs):
    rates, rising = [], count().__next__
    with register_optimizer_step_pre_hook(lambda it, *_: rates.append(it.param_groups[0]["lr"])):
        result, _ = trained(digits, f"learning:adam lr:0.01 {limit}", 50_000, rising)
    assert (result.images // len(digits.train), result.stopped_early) == (epochs, True)
    assert max(rates) > 0.008
    assert rates[-1] < 0.001


def test_divergence_is_noticed(digits):
    with pytest.raises(DivergedError):
        trained(digits, "learning:gradient-descent lr:1e30", images=10**6)


@pytest.mark.parametrize(("balancing", "rare_share"), [(1, 0.5), (0, 0.05)])
def test_a_rare_class_is_shown_as_often_as_the_metric_asks(balancing, rare_share):
    labels = (np.arange(400) < 20).astype(np.int64)
    data = TrainingSet.on(CPU, Split(np.zeros((400, 1, 1, 1), np.uint8), labels), balancing)
    torch.manual_seed(0)
    shown = torch.cat([rows for _, rows in islice(data.batches(100, Augmentation()), 40)])
    assert labels[shown].mean() == pytest.approx(rare_share, abs=0.02)


@pytest.mark.parametrize("mirror", [False, True])
def test_augmentation_moves_each_image_on_its_own(mirror):
    images = np.zeros((200, 7, 9, 3), np.uint8)
    images[:, 3, 2] = (1, 2, 3)
    data = TrainingSet.on(CPU, Split(images, np.zeros(200, np.int64)), 1)
    torch.manual_seed(0)
    batch, _ = next(data.batches(200, Augmentation(shift=1, mirror=mirror)))
    places = {(row, column) for _, row, column in (batch[..., 2] == 3).nonzero().tolist()}
    columns = (1, 2, 3, 5, 6, 7) if mirror else (1, 2, 3)
    assert places == {(row, column) for row in (2, 3, 4) for column in columns}


def test_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.choice([0, 1, 3], 300, p=[0.8, 0.15, 0.05])
    predicted = np.where(rng.random(300) < 0.6, truth, rng.integers(0, 5, 300))
    present = {"labels": [0, 1, 3], "average": "macro"}
    for metric, expected in {
        "accuracy": reference.accuracy_score(truth, predicted),
        "mean-recall": reference.recall_score(truth, predicted, **present),
        "macro-f1": reference.f1_score(truth, predicted, **present),
    }.items():
        assert score(metric, truth, predicted) == pytest.approx(expected)
