"""The Cortês thesis, scaled down, and what wattnas adds to it. Each part skips what is done.

    python benchmarks/thesis.py experiments OUT [--budget 2m] [--runs 3]
    python benchmarks/thesis.py cascade OUT [--budget 2m]
    python benchmarks/thesis.py seed OUT [--budget 3m]

Models are chosen on validation data or by fitness, and are measured again in turns.
"""

import argparse
from pathlib import Path

import numpy as np
from networks import FIXED, REFERENCE, hidden_layers

import wattnas
from wattnas.data.load import load_images
from wattnas.energy.meter import Meter
from wattnas.inference.model import OnnxModel

PRESETS = "denser-baseline", "denser-power", "denser-skip"
SECONDS_TO_TRAIN_THE_SEED = 90


def measured(files, arguments):
    """On test images, since what a cascade costs depends on them."""
    images = load_images(arguments.data).test.images
    return Meter().measure([OnnxModel(file).workload(images) for file in files])


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |")


def spread(values, digits):
    low, median, high = (f"{each:.{digits}f}" for each in np.quantile(values, [0, 0.5, 1]))
    return median if len(values) == 1 else f"{median} ({low} to {high})"


def experiments(arguments):
    """The fittest network of each run, as the thesis takes it."""
    rows = []
    for preset in arguments.presets:
        settings = {"preset": preset, "budget": arguments.budget or "2m", "seed": arguments.seed}
        out = arguments.out / preset
        for run in wattnas.experiment(arguments.data, runs=arguments.runs, out=out, **settings):
            pick = run.fittest()
            rows.append((preset, "full", run, pick.test_accuracy, pick.onnx()))
            if pick.record.design.middle_point is not None:
                rows.append((preset, "early", run, pick.early_test_accuracy, pick.onnx("early")))
    readings = measured([row[-1] for row in rows], arguments)
    print(f"Energy source: {readings[0].source}")
    print_row("preset", "part", "test accuracy, %", "µJ", "W", "networks", "generations")
    for group in dict.fromkeys(row[:2] for row in rows):
        figures = [
            (
                100 * accuracy,
                1e6 * reading.joules_per_image,
                reading.watts,
                len(run.candidates),
                max(pick.generation for pick in run) + 1,
            )
            for (*key, run, accuracy, _), reading in zip(rows, readings, strict=True)
            if tuple(key) == group
        ]
        print_row(*group, *map(spread, np.transpose(figures), (2, 0, 1, 0, 0)))


def cascade(arguments):
    """The largest of the fixed networks, with an early output after its first block."""
    network = f"{hidden_layers(FIXED[-1])} layer:fc middle_point:0"
    settings = {"budget": arguments.budget or "2m", "seed": arguments.seed}
    pick = wattnas.train(arguments.data, network, out=arguments.out / "cascade", **settings)
    parts = {"full": "", "early": "early_", "cascade": "cascade_"}
    readings = measured([pick.onnx(part) for part in parts], arguments)
    print(f"Energy source: {readings[0].source}")
    print(f"Threshold {pick.cascade_threshold:.3f}; {pick.cascade_early_share:.1%} answered early.")
    print_row("part", "multiply-accumulates", "test accuracy, %", "share of the full energy")
    for (part, prefix), reading in zip(parts.items(), readings, strict=True):
        share = reading.joules_per_image / readings[0].joules_per_image
        macs, accuracy = (getattr(pick, prefix + key) for key in ("macs", "test_accuracy"))
        print_row(part, f"{macs:,}", f"{100 * accuracy:.2f}", f"{share:.2f}")


def seed(arguments):
    """From the trained reference network, beside the same command without it."""
    out, data = arguments.out, arguments.data
    training = {"budget": SECONDS_TO_TRAIN_THE_SEED, "seed": arguments.seed}
    reference = wattnas.train(data, REFERENCE, out=out / "reference", **training)
    print(
        f"The reference: {reference.valid_accuracy:.2%} valid, {reference.test_accuracy:.2%} test"
    )
    print_row("search", "id", "validation, %", "test, %", "share of the reference's energy")
    for name, start_from in (("seeded", out / "reference"), ("scratch", None)):
        settings = {"budget": arguments.budget or "3m", "seed": arguments.seed}
        front = wattnas.search(data, out=out / name, start_from=start_from, **settings).front
        whole, *readings = measured([pick.onnx() for pick in (reference, *front)], arguments)
        for pick, reading in zip(front, readings, strict=True):
            accuracies = (f"{100 * each:.2f}" for each in (pick.valid_accuracy, pick.test_accuracy))
            share = reading.joules_per_image / whole.joules_per_image
            print_row(name, pick.id, *accuracies, f"{share:.3f}")


def main():
    parts = {each.__name__: each for each in (experiments, cascade, seed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", default="fashion-mnist")
    parser.add_argument("--budget")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--presets", nargs="+", default=PRESETS)
    # No setting was chosen on this seed or those that follow it.
    parser.add_argument("--seed", type=int, default=101)
    arguments = parser.parse_args()
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
