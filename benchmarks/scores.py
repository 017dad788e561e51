"""Whether printed scores hold on new images, and whether `--min-accuracy` keeps its promise.

`run` searches each photo set with several seeds, and `report` judges any finished runs.
"""

import argparse
import logging
from pathlib import Path
from statistics import mean

import wattnas

THRESHOLDS = [percent / 100 for percent in range(1, 100)]
BELOW_THE_CHEAPEST = 0.02


def run(arguments):
    for seed in arguments.seeds:
        for data in arguments.data:
            out = arguments.out / f"{data.name}-{seed}"
            wattnas.search(data, out=out, budget=arguments.budget, seed=seed)


def report(arguments):
    logging.disable()
    runs = [wattnas.open(path.parent) for path in sorted(arguments.out.glob("*/run.sqlite"))]
    runs = [each for each in runs if each.finished]
    models = [pick for each in runs for pick in each.front]
    gap = mean(pick.valid_accuracy - pick.test_accuracy for pick in models)
    held = mean(p.valid_interval[0] <= p.test_accuracy <= p.valid_interval[1] for p in models)
    print(f"{len(runs)} runs, {len(models)} front models: validation is {100 * gap:+.1f} points")
    print(f"above test, and its interval holds the test score for {held:.0%}.")
    for name, key in (("assured", "assured_accuracy"), ("validation alone", "valid_accuracy")):
        excess = [each for one in runs for each in excesses(one, key)]
        print(
            f"By {name}: {len(excess)} pairs, {mean(each >= 0 for each in excess):.0%} kept, "
            f"{100 * mean(excess):+.1f} points on average."
        )


def excesses(searched, key):
    """Test accuracy less each whole percentage that a model of the front clears by `key`.

    Thresholds far below the cheapest model are left out: any rule returns that model for them.
    """
    figures = [getattr(pick, key) for pick in searched.front]
    for wanted in THRESHOLDS:
        if figures[0] - BELOW_THE_CHEAPEST <= wanted <= figures[-1]:
            by_hand = next(pick for pick in searched.front if getattr(pick, key) >= wanted)
            pick = searched.cheapest(wanted) if key == "assured_accuracy" else by_hand
            yield pick.test_accuracy - wanted


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["run", "report"])
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, nargs="+", default=[])
    parser.add_argument("--seeds", type=int, nargs="+", default=[105, 106, 107])
    parser.add_argument("--budget", default="2m")
    arguments = parser.parse_args()
    {"run": run, "report": report}[arguments.action](arguments)
