"""Searches of photo sets beside the usual ways, judged from the exported files on `test/`.

    python benchmarks/photos.py run runs/photos --data flowers trash [--methods guided random usual]
    python benchmarks/photos.py report runs/photos [--plot front.html]

`usual` is a plain loop that fine-tunes all of MobileNetV3-Small at 224 pixels for the whole budget.
`frozen` gives each whole backbone at 224 pixels a ridge head. Time is in U, that of the whole
MobileNetV3-Small at 224 pixels, measured in turns with the models.
"""

import argparse
import json
import os
import random
import shutil
import sys
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import moocore
import numpy as np
import plotly.graph_objects as go
import torch
from sklearn.metrics import balanced_accuracy_score
from watching import watched

import wattnas
from wattnas.architecture.backbones import BACKBONES
from wattnas.architecture.network import Architecture
from wattnas.data.augmentation import Augmentation
from wattnas.data.pixels.image_files import find_images
from wattnas.data.pixels.resize import ResizeRule, read_images
from wattnas.deploy.onnx_writer import to_onnx
from wattnas.energy.meter import Meter
from wattnas.inference.card import ModelCard
from wattnas.inference.model import OnnxModel
from wattnas.settings.model import Settings
from wattnas.training.batches import TrainingSet
from wattnas.training.linear_probe import Sample, fit_heads
from wattnas.training.pretrained import pretrained
from wattnas.training.weights import load_network, save_weights

LIGHT = 0.7, 1.3
TIMES = 0.5, 0.3, 0.06, 0.05
WORST = 5, 0.5  # The hypervolume's reference point: so many U, and this error.
STYLES = {
    "guided": ("wattnas", "#1c7ed6"),
    "random": ("random search", "#adb5bd"),
    "usual": ("MobileNetV3-Small, fine-tuned whole", "#e8590c"),
    "frozen": ("frozen backbones with a ridge head", "#2f9e44"),
}


def whole(name, rule, classes):
    """Return a backbone as it was published, under a new output layer."""
    text, weights = pretrained(name, rule.shape, len(classes))
    architecture = Architecture.parse(text, rule.shape, len(classes))
    return architecture, load_network(architecture, weights)


def as_file(architecture, network, rule, classes):
    return to_onnx(architecture, save_weights(network), ModelCard(classes, rule))


def plain_loop(network, images, seconds):
    optimiser, start = torch.optim.AdamW(network.train().parameters()), time.monotonic()
    for batch, rows in images.batches(32, Augmentation(mirror=True, crop=0.35)):
        if (progress := (time.monotonic() - start) / seconds) >= 1:
            return
        optimiser.param_groups[0]["lr"] = 0.0005 * min(progress / 0.05, (1 - progress) / 0.95)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(batch), images.labels[rows]).backward()
        optimiser.step()


def usual_files(method, source, budget, seed):
    torch.manual_seed(seed)
    data = wattnas.load_data(source, size="224x224", seed=seed)
    images = TrainingSet.on(torch.device("cpu"), data.train, balancing=1)
    for name in BACKBONES if method == "frozen" else ["mobilenetv3-small"]:
        architecture, network = whole(name, data.resize, data.classes)
        if method == "frozen":
            fit_heads(network, Sample.of(images, len(images)), torch.float32)
        else:
            plain_loop(network, images, Settings(budget=budget).budget)
        yield as_file(architecture, network, data.resize, data.classes)


def few_of(source, count, seed, out):
    """Return a copy of `source` with only `count` training photos of each class."""
    copy = out / f"sets-{seed}" / f"{source.name}-{count}"
    shutil.copytree(source / "test", copy / "test", dirs_exist_ok=True)
    for folder in (source / "train").iterdir():
        (home := copy / "train" / folder.name).mkdir(parents=True, exist_ok=True)
        for photo in random.Random(seed).sample(find_images(folder), count):
            shutil.copy(photo, home)
    return copy


def run(arguments):
    cases = [(s, m, d) for s in arguments.seeds for m in arguments.methods for d in arguments.data]
    for seed, method, source in cases:
        if arguments.per_class:
            source = few_of(source, arguments.per_class, seed, arguments.out)
        folder = arguments.out / f"{source.name} {arguments.budget} {method} {seed}"
        if (folder / "outside.json").exists():
            continue
        seconds = peak = float("nan")
        if method in ("usual", "frozen"):
            files = [*usual_files(method, source, arguments.budget, seed)]
        else:
            command = ["search", source, "--budget", arguments.budget, "--seed", str(seed)]
            command += ["--out", folder / "run", "--strategy", method]
            with TemporaryDirectory() as cache:  # An empty cache makes decoding count.
                command = [sys.executable, "-m", "wattnas", *command]
                seconds, peak = watched(command, every=2, env=os.environ | {"WATTNAS_CACHE": cache})
            files = [pick.onnx() for pick in wattnas.open(folder / "run").front]
        folder.mkdir(parents=True, exist_ok=True)
        for number, file in enumerate(files):
            (folder / f"{number}.onnx").write_bytes(file)
        outside = {"data": str(source.resolve()), "seconds": seconds, "peak_bytes": peak}
        (folder / "outside.json").write_text(json.dumps(outside))


def scores(model, source):
    """Return the mean recall on the test files as they are, and in each changed light."""
    decoded = read_images(find_images(Path(source, "test")), model.card.resize)
    truth = [model.card.classes.index(path.parent.name) for path in decoded.paths]
    relit = ((decoded.images * np.float32(by)).clip(0, 255).astype("uint8") for by in (1, *LIGHT))
    return [balanced_accuracy_score(truth, model.probabilities(each).argmax(1)) for each in relit]


def front_of(folder):
    """Return [model, (time in U, test score, the most that a change of light costs)]."""
    if not (saved := folder / "front.json").exists():
        source = json.loads((folder / "outside.json").read_text())["data"]
        models = [OnnxModel(file) for file in sorted(folder.glob("*.onnx"))]
        rule, classes = ResizeRule(224, 224, 3), models[0].card.classes
        unit = OnnxModel(as_file(*whole("mobilenetv3-small", rule, classes), rule, classes))
        readings = Meter().measure([each.workload() for each in (*models, unit)])
        *times, one = (each.seconds_per_image for each in readings)
        results = np.array([scores(model, source) for model in models])
        front = np.c_[np.array(times) / one, results[:, 0], results[:, 0] - results.min(1)]
        saved.write_text(json.dumps(front.tolist()))
    return np.array(json.loads(saved.read_text()))


def figures_of(folder):
    front, outside = front_of(folder), json.loads((folder / "outside.json").read_text())
    times, accuracies, losses = front.T

    def best(most):
        """A front is in the order of its validation scores, which make the choice."""
        return 100 * accuracies[times <= most][-1] if (times <= most).any() else 0

    points = np.log(np.c_[times, 1.002 - accuracies])
    return {
        "best, %": best(np.inf),
        "its time, U": times[-1],
        **{f"at {most} U, %": best(most) for most in TIMES},
        "most lost to light, points": 100 * losses.max(),
        "hypervolume": moocore.hypervolume(points, ref=np.log(WORST)),
        "seconds": outside["seconds"],
        "peak GB": outside["peak_bytes"] / 1e9,
    }


def report(arguments):
    groups = defaultdict(list)
    for done in sorted(arguments.out.glob("*/outside.json")):
        groups[tuple(done.parent.name.rsplit(" ", 3)[:3])].append(done.parent)
    for number, (group, folders) in enumerate(groups.items()):
        results = [*map(figures_of, folders)]
        if not number:
            print(f"| data | budget | method | seeds | {' | '.join(results[0])} |")
        cells = [
            f"{np.median(c):.3g}" + f" ({c.min():.3g} to {c.max():.3g})" * (len(c) > 1)
            for c in np.array([[*each.values()] for each in results]).T
        ]
        print(f"| {' | '.join([*group, str(len(results)), *cells])} |", flush=True)
    if arguments.plot:
        shown = {key[2]: own for key, own in groups.items() if key[:2] == ("flowers", "5m")}
        plot(shown).write_html(arguments.plot)


def plot(groups):
    figure = go.Figure()
    for method, (name, colour) in STYLES.items():
        for number, folder in enumerate(groups.get(method, ())):
            times, accuracies, _ = front_of(folder).T
            mode = "lines+markers" if (folder / "run").exists() else "markers"
            style = {"mode": mode, "marker": {"color": colour, "size": 9}, "line_width": 1.5}
            figure.add_scatter(x=times, y=accuracies, name=name, showlegend=not number, **style)
    return figure.update_layout(
        title="2,751 photos of flowers, 5 minutes on two cores; one line for each seed",
        xaxis={"type": "log", "title": "time per image, as a share of MobileNetV3-Small's"},
        yaxis={"title": "test mean recall", "tickformat": ".0%"},
        legend={"x": 0.99, "y": 0.02, "xanchor": "right"},
        template="plotly_white",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["run", "report"])
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, nargs="+", default=[], help="With train/ and test/.")
    parser.add_argument("--budget", default="5m")
    parser.add_argument("--per-class", type=int, help="Keep only so many training photos.")
    # No setting was chosen on these seeds.
    parser.add_argument("--seeds", type=int, nargs="+", default=[201, 202, 203])
    parser.add_argument("--methods", nargs="+", default=["guided"], choices=STYLES)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    {"run": run, "report": report}[arguments.step](arguments)
