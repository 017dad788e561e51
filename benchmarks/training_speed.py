"""Training images a second on Fashion-MNIST: our workers together, beside a plain PyTorch loop.

    python benchmarks/training_speed.py [--device cuda:0] [--workers 4] [--seconds 4]

The plain loop has a DataLoader, float32, torch's own modules and AdamW, and all cores.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import torch
from networks import FIXED, REFERENCE, blocks, hidden_layers
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from wattnas.data.augmentation import Augmentation
from wattnas.data.load import load_images
from wattnas.settings.model import Settings
from wattnas.training.device import fastest_dtype
from wattnas.training.trainer import TrainBudget
from wattnas.workers.config import WorkerConfig
from wattnas.workers.launch import launch_workers
from wattnas.workers.train_worker import TrainJob

LARGE = "c64p c128 c128p c256"


def plain_network(shorthand):
    layers, inputs = [], 1
    for kind, channels, down in blocks(shorthand):
        stride = 2 if down == "stride" else 1
        if kind == "separable":
            layers.append(nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs, bias=False))
            layers.append(nn.Conv2d(inputs, channels, 1, bias=False))
        else:
            layers.append(nn.Conv2d(inputs, channels, 3, stride, 1, bias=False))
        layers += [nn.BatchNorm2d(channels), nn.ReLU(), *[nn.MaxPool2d(2)] * (down == "pool")]
        inputs = channels
    return nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(10))


def plain_reference():
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(3136, 1024), nn.ReLU(), nn.Dropout(0.4), nn.Linear(1024, 10)),
    )


def plain_speed(network, loader, device, seconds):
    network.to(device)(torch.zeros(2, 1, 28, 28, device=device))
    optimiser = torch.optim.AdamW(network.parameters())
    for step, (images, labels) in enumerate(chain.from_iterable(repeat(loader)), -2):
        loss = nn.functional.cross_entropy(network(images.to(device)), labels.to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()
        if step <= 0:
            start = time.perf_counter()
        elif (elapsed := time.perf_counter() - start) > seconds:
            return step * loader.batch_size / elapsed
    return None


def our_speed(workers, architecture, augmentation, seconds):
    job = TrainJob(architecture, TrainBudget(seconds=seconds), 0, augmentation, then="pause")
    call = partial(workers.call, seconds=600)
    with ThreadPoolExecutor(workers.capacity) as threads:
        outcomes = threads.map(call, [job] * workers.capacity)
        return sum(outcome.training.images / outcome.training.seconds for outcome in outcomes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--workers", type=int, help="by default one a core, or one a GPU")
    parser.add_argument("--seconds", default=4.0, type=float)
    arguments = parser.parse_args()
    settings, seconds = (
        Settings(device=arguments.device, workers=arguments.workers),
        arguments.seconds,
    )

    data = load_images("fashion-mnist")
    images = torch.from_numpy(data.train.images).view(-1, 1, 28, 28) / 255
    loader = DataLoader(TensorDataset(images, torch.from_numpy(data.train.labels)), 128, True)
    contenders = {
        name: (plain_network(name), f"{hidden_layers(name)} layer:fc") for name in (*FIXED, LARGE)
    }
    contenders["reference"] = plain_reference(), REFERENCE

    ratios = []
    with TemporaryDirectory() as folder, launch_workers(settings, Path(folder)) as (workers, _):
        data.save(Path(folder))
        workers.config = WorkerConfig(
            Path(folder), "accuracy", settings.power, workers.measuring_slot
        )
        workers.start(workers.capacity)
        device = workers.measuring_slot.device
        print(f"{device}, {fastest_dtype(device)}, {workers.capacity} workers\n")
        print(
            "| Network | Plain loop | Ours, AdamW | Ratio | Ours, Muon and augmentation | Ratio |"
        )
        for name, (network, text) in contenders.items():
            plain = plain_speed(network, loader, device, seconds)
            same = our_speed(workers, f"{text} learning:adamw", Augmentation(), seconds)
            default = our_speed(workers, text, Augmentation(1, True), seconds)
            ratios.append((same / plain, default / plain))
            cells = (f"{speed:,.0f} | {speed / plain:.2f}" for speed in (same, default))
            print(f"| `{name}` | {plain:,.0f} | {' | '.join(cells)} |", flush=True)
    means = (f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))
    print(f"| geometric mean | | | {' | | '.join(means)} |")


if __name__ == "__main__":
    main()
