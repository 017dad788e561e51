"""Real searches beside their controls, judged from the exported files.

    python benchmarks/image_search.py run OUT [--data DATA] [--budget 10m] [--seeds 201 202 203]
                                              [--methods guided random fixed]
    python benchmarks/image_search.py report OUT [--plot front.html]

`run` skips what is done, so it can be stopped and repeated. `fixed` is no search: it trains the
networks of networks.py with the same trainer, for the same time. `report` tests nothing anew, but
measures every model again, in turns with the reference network.
"""

import argparse
import json
import sys
from collections import defaultdict
from pathlib import Path

import moocore
import numpy as np
import plotly.graph_objects as go
import psutil
from networks import FIXED, REFERENCE, hidden_layers
from watching import watched

import wattnas
from wattnas.architecture.network import Architecture
from wattnas.deploy.onnx_writer import to_onnx
from wattnas.energy.meter import Meter
from wattnas.inference.model import OnnxModel
from wattnas.training.modules import Network
from wattnas.training.weights import save_weights

FIXED_GRAMMAR = f"""
<features> ::= {" | ".join(map(hidden_layers, FIXED))}
<softmax> ::= layer:fc
"""
ONE_OF_THEM = {
    "modules": [{"rule": "features", "fewest": 1, "most": 1, "initial": [1]}],
    "macros": [],
}
WORST_ERROR = 0.2
ACCURACIES = 0.91, 0.918
COLOURS = {"guided": "#0b7a5b", "random": "#d98324", "fixed": "#5566cc", "pareto": "#aa4499"}


def options_for(method, out):
    if method != "fixed":
        return ["--strategy", method]
    (grammar := out / "fixed.grammar").write_text(FIXED_GRAMMAR)
    settings = {"structure": ONE_OF_THEM, "finishing_share": 0.95, "strategy": "random"}
    return ["--grammar", grammar, *(f"--set={k}={json.dumps(v)}" for k, v in settings.items())]


def run(arguments):
    arguments.out.mkdir(parents=True, exist_ok=True)
    for seed in arguments.seeds:
        for method in arguments.methods:
            folder = (
                arguments.out / f"{Path(arguments.data).name} {arguments.budget} {method} {seed}"
            )
            if (folder / "outside.json").exists():
                continue
            command = ["search", arguments.data, "--budget", arguments.budget, "--seed", str(seed)]
            command += ["--out", folder, *options_for(method, arguments.out)]
            seconds, peak = watched([sys.executable, "-m", "wattnas", *command], every=2)
            figures = {"seconds": seconds, "peak_bytes": peak}
            (folder / "outside.json").write_text(json.dumps(figures))


def front_beside_reference(run):
    """[model, (energy as a share of the reference network's, test error)], cheapest first."""
    models = [OnnxModel(pick.onnx()) for pick in run.front]
    card = models[0].card
    reference = Architecture.parse(REFERENCE, card.resize.shape, len(card.classes))
    models.append(OnnxModel(to_onnx(reference, save_weights(Network(reference)), card)))
    *joules, whole = (r.joules_per_image for r in Meter().measure([m.workload() for m in models]))
    return np.c_[np.array(joules) / whole, [1 - pick.test_accuracy for pick in run.front]]


def figures_of(folder):
    run = wattnas.open(folder)
    front, outside = front_beside_reference(run), json.loads((folder / "outside.json").read_text())
    figures = {
        "test accuracy, %": 100 * run.best().test_accuracy,
        "hypervolume": moocore.hypervolume(np.log(front), ref=np.log([1, WORST_ERROR])),
        **{
            f"times less energy at {accuracy:.1%}": max(
                1 / front[1 - front[:, 1] >= accuracy, 0], default=0
            )
            for accuracy in ACCURACIES
        },
        "candidates": len(run.candidates),
        "seconds": outside["seconds"],
        "training, %": 100
        * run.record.training_seconds
        / psutil.cpu_count(False)
        / outside["seconds"],
        "peak GB": outside["peak_bytes"] / 1e9,
    }
    return figures, front


def report(arguments):
    groups = defaultdict(list)
    for done in sorted(arguments.out.glob("*/outside.json")):
        groups[tuple(done.parent.name.rsplit(" ", 3)[:3])].append(figures_of(done.parent))
    plot = go.Figure()
    for number, (group, results) in enumerate(groups.items()):
        names = list(results[0][0])
        if not number:
            print(f"| data | budget | method | seeds | {' | '.join(names)} |")
        columns = np.array([list(figures.values()) for figures, _ in results]).T
        cells = [
            f"{np.median(c):.4g}" + f" ({c.min():.4g} to {c.max():.4g})" * (len(c) > 1)
            for c in columns
        ]
        print(f"| {' | '.join([*group, str(len(results)), *cells])} |")
        for seed, (_, front) in enumerate(results if group[:2] == ("fashion-mnist", "10m") else ()):
            line = {"color": COLOURS.get(group[2]), "width": 1.5}
            name = {"guided": "wattnas", "fixed": "fixed networks"}.get(group[2], group[2])
            plot.add_scatter(
                x=front[:, 0], y=1 - front[:, 1], name=name, line=line, showlegend=not seed
            )
    if arguments.plot:
        plot.add_scatter(
            x=[1], y=[0.916], name="reference network", mode="markers", marker_color="black"
        )
        label = "energy per image" + " (estimated)" * (Meter().source == "estimate")
        plot.update_traces(marker_size=8).update_layout(
            title="Fashion-MNIST, 10 minutes on two cores; one line for each seed",
            xaxis={"type": "log", "title": f"{label}, as a share of the reference network's"},
            yaxis={"title": "test accuracy", "tickformat": ".0%"},
            template="plotly_white",
        ).write_html(arguments.plot)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["run", "report"])
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", default="fashion-mnist")
    parser.add_argument("--budget", default="10m")
    # No setting was chosen on these seeds.
    parser.add_argument("--seeds", type=int, nargs="+", default=[201, 202, 203])
    parser.add_argument("--methods", nargs="+", default=["guided", "random", "fixed"])
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    {"run": run, "report": report}[arguments.step](arguments)


if __name__ == "__main__":
    main()
