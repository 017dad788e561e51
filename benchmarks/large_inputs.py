"""Made-up inputs of any size for commands.py. Each function fills one folder."""

import json
import sys
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
from PIL import Image

import wattnas
from wattnas.data.load import load_images
from wattnas.predictors import SavedPredictor, make_predictor

sys.path.append(str(Path(__file__).parents[1]))
from tests.analysis.synthetic import HEAD, LAYERS, evolve
from tests.importers.test_nasbench import record

NETWORK = "layer:conv-block num-filters:16 down:pool layer:conv-block down:pool layer:fc"
OPERATIONS = np.array(["conv3x3", "conv1x1", "maxpool3x3", "avgpool3x3", "dilated", "separable"])
SKIPS = [f" {a}>{b}" for a in range(7) for b in range(a + 2, 7)]


def images(folder, count):
    """Shifted copies of Fashion-MNIST, a thirtieth of them as files too, and a trained network."""
    source, rng = load_images("fashion-mnist").train, np.random.default_rng(0)
    chosen = np.arange(count) % len(source)
    x = source.images[chosen]
    for copy, start in enumerate(range(0, count, len(source))):
        part = slice(start, start + len(source))
        x[part] = np.roll(x[part], (copy % 4, copy // 4), axis=(1, 2))
    np.savez(folder / "images.npz", x=x, y=source.labels[chosen])
    (folder / "files").mkdir()
    for at in rng.choice(count, count // 30, replace=False):
        Image.fromarray(x[at, ..., 0]).save(folder / "files" / f"{at}.png")
    wattnas.train(folder / "images.npz", NETWORK, out=folder / "run", budget="10s")
    wattnas.open(folder / "run").best().export(folder / "model.onnx")


def candidates(folder, count):
    """A run, its networks as a table, and as many in Fast-DENSER's own files."""
    evolve(folder / "run", count, seed=0, thrift=300)
    wattnas.open(folder / "run").record.table().to_csv(folder / "networks.csv", index=False)
    (results := folder / "denser" / "run_0").mkdir(parents=True)
    rng = Random(0)
    for generation in range(count // 5):
        members = [
            {
                "id": slot,
                "phenotype": " ".join([*rng.choices(LAYERS, k=6), HEAD]),
                "fitness": (accuracy := rng.random()),
                "metrics": {"accuracy_test": accuracy},
                "trainable_parameters": 1000,
                "num_epochs": 3,
                "time": 2.0,
            }
            for slot in range(5)
        ]
        (results / f"gen_{generation}.csv").write_text(json.dumps(members))
    table(folder, 40_000)


def table(folder, count):
    """Distinct graphs of 7 vertices, as CSV and Parquet, and a predictor for them."""
    rng, choices = np.random.default_rng(0), len(OPERATIONS) ** 5
    wiring, kinds = np.divmod(rng.choice(choices << len(SKIPS), count, replace=False), choices)
    kinds = np.stack(np.unravel_index(kinds, (len(OPERATIONS),) * 5), axis=1)
    edges = [
        "0>1 1>2 2>3 3>4 4>5 5>6" + "".join(s for at, s in enumerate(SKIPS) if bits >> at & 1)
        for bits in range(1 << len(SKIPS))
    ]
    names = OPERATIONS[kinds].tolist()
    texts = [f"input {' '.join(n)} output : {edges[w]}" for n, w in zip(names, wiring, strict=True)]
    merit = 0.94 - 0.002 * kinds.sum(1) + 0.001 * np.bitwise_count(wiring)
    frame = pd.DataFrame(
        {
            "architecture": texts,
            "valid_accuracy": (merit + rng.normal(0, 0.002, count)).round(5),
            "joules_per_image": (1e-3 * (26 - kinds.sum(1)) * rng.uniform(1, 1.1, count)).round(6),
        }
    )
    frame.to_csv(folder / "table.csv", index=False)
    frame.to_parquet(folder / "table.parquet")
    predictor = make_predictor("gp").fit(texts[:172], frame["valid_accuracy"][:172].to_numpy())
    SavedPredictor(predictor, "valid_accuracy").save(folder / "accuracy.predictor")


def records(folder, count):
    """In NAS-Bench-101's format, with three runs of each cell."""
    with (folder / "cells.tfrecord").open("wb") as file:
        file.writelines(record(f"{at // 3:032x}", 108, 0.9) for at in range(count))
