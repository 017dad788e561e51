import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from wattnas.architecture.network import Architecture
from wattnas.data.images import Split
from wattnas.training.batches import TrainingSet
from wattnas.training.linear_probe import Sample, fit_heads
from wattnas.training.modules import Network


def blobs(count, features, seed):
    """Three classes that overlap, of which the first is four times as common as each other."""
    rng, labels = np.random.default_rng(seed), np.resize([0, 0, 0, 0, 1, 2], count)
    centres = np.random.default_rng(0).normal(0, 40 / features**0.5, (3, features))
    pixels = 128 + centres[labels] + rng.normal(0, 25, (count, features))
    return Split(pixels.clip(0, 255).astype(np.uint8).reshape(count, 1, features, 1), labels)


@pytest.mark.parametrize("features", [20, 700])
def test_a_head_is_a_balanced_ridge_whose_own_score_holds_on_new_images(features):
    known, new = blobs(600, features, seed=1), blobs(3000, features, seed=2)
    network = Network(Architecture.parse("layer:fc", (1, features, 1), 3))
    data = TrainingSet.on(torch.device("cpu"), known, balancing=1)
    promised = fit_heads(network, Sample.of(data, 600), torch.float32)
    answers = network(torch.from_numpy(new.images)).argmax(1).numpy()
    recall = np.mean([np.mean(answers[new.labels == label] == label) for label in range(3)])
    assert promised == pytest.approx(recall, abs=0.05)

    values, fresh = (each.images.reshape(-1, features) for each in (known, new))
    scale = values.std(0) + values.std(0).mean() / 10
    ridge = Ridge(features).fit(values / scale, np.eye(3)[known.labels], data.shares.numpy())
    assert np.mean(ridge.predict(fresh / scale).argmax(1) == answers) > 0.995
