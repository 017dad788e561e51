"""Fine-tuned backbones on photo sets: their accuracy, in changed light too, and their time.

Time is in U, that of the whole MobileNetV3-Small at 224 pixels, measured in turns with each model.
"""

import argparse
from pathlib import Path

from sklearn.metrics import balanced_accuracy_score

import wattnas
from wattnas.architecture.network import Architecture
from wattnas.data.pixels.resize import ResizeRule
from wattnas.deploy.onnx_writer import to_onnx
from wattnas.energy.meter import Meter
from wattnas.inference.card import ModelCard
from wattnas.inference.model import OnnxModel
from wattnas.training.pretrained import pretrained

LIGHT = 0.7, 1.3
NETWORKS = ["mobilenetv4-small:12@96", "mobilenetv3-small@160", "mobilenetv3-large@160"]


def unit_model(classes):
    text, weights = pretrained("mobilenetv3-small", (224, 224, 3), len(classes))
    architecture = Architecture.parse(text, (224, 224, 3), len(classes))
    return OnnxModel(to_onnx(architecture, weights, ModelCard(classes, ResizeRule(224, 224, 3))))


def row(data, network, size, arguments):
    settings = {"size": size, "seed": arguments.seed}
    out = arguments.out / f"{data.name}-{network.replace(':', '-')}-{size}-{arguments.seed}"
    pick = wattnas.train(data, network, out=out, budget=arguments.budget, **settings)
    model, test = OnnxModel(pick.onnx()), wattnas.load_data(data, **settings).test
    ours, unit = Meter().measure([model.workload(), unit_model(model.card.classes).workload()])
    relit = ((test.images * factor).clip(0, 255).astype("uint8") for factor in LIGHT)
    scores = [balanced_accuracy_score(test.labels, model.probabilities(x).argmax(1)) for x in relit]
    cells = [f"{each:.1%}" for each in (pick.test_accuracy, *scores)]
    time = f"{ours.seconds_per_image / unit.seconds_per_image:.2f}"
    return " | ".join(["", data.name, network, str(size), time, *cells, ""]).strip()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--networks", nargs="+", default=NETWORKS, help="Each as NAME@SIZE.")
    parser.add_argument("--budget", default="1m")
    parser.add_argument("--seed", type=int, default=101)
    arguments = parser.parse_args()
    print("| Set | Network | Size | Time, U | Test | Pixels times 0.7 | Times 1.3 |")
    for data in arguments.data:
        for network, _, size in (each.partition("@") for each in arguments.networks):
            print(row(data, network, int(size), arguments), flush=True)
