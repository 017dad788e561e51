from itertools import islice

import numpy as np
import pytest
import torch

from wattnas.data.augmentation import Augmentation
from wattnas.data.images import Split
from wattnas.training.batches import TrainingSet


def batch_of(image, size=400, **augmentation):
    torch.manual_seed(0)
    split = Split(np.tile(np.uint8(image), (400, 1, 1, 1)), np.zeros(400, np.int64))
    data = TrainingSet.on(torch.device("cpu"), split, balancing=0)
    batches = islice(data.batches(size, Augmentation(**augmentation)), 400 // size)
    return torch.cat([images for images, _ in batches]).numpy()


def spread(values):
    return values.min(), values.max()


def test_each_change_of_light_covers_its_range_and_changes_nothing_else():
    image = [[[60, 100, 140], [160, 200, 240]]]
    brighter = batch_of(np.array(image) // 2, brightness=0.4) / (np.array(image) // 2)
    assert spread(brighter) == pytest.approx((0.6, 1.4), abs=0.02)
    assert np.ptp(brighter, axis=(1, 2, 3)).max() < 1e-5

    harder = batch_of(image, contrast=0.1)
    assert spread(np.ptp(harder, axis=(1, 2, 3))) == pytest.approx((162, 198), abs=1)
    assert harder.mean((1, 2, 3)) == pytest.approx(150)

    paler = batch_of(image, colour=0.25)
    assert spread(np.ptp(paler, axis=3)) == pytest.approx((60, 100), abs=1)
    assert paler.mean(3).reshape(-1, 2) == pytest.approx(np.tile([100, 200], (400, 1)))


def test_a_crop_stays_inside_the_image_and_keeps_the_rest_of_its_width():
    ramp = np.tile(np.arange(200)[None, :, None], (20, 1, 1))
    left, right = batch_of(ramp, 2, crop=0.3)[:, 0, [0, -1], 0].T.astype(int)
    assert spread(right - left) == pytest.approx((139, 199), abs=5)
    assert (left.min(), right.max()) == pytest.approx((0, 199), abs=1)
    assert left.max() > 40
