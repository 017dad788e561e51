"""Memory and disk over 1,000 candidates that are really trained, if only for one batch each.

OMP_NUM_THREADS=1 python benchmarks/long_search.py
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

import wattnas

MARKS = [100, 250, 500, 750, 1000]
SETTINGS = {"strategy": "random", "workers": 1, "device": "cpu", "augmentation": {"shift": 0}}


def megabytes(paths):
    return sum(path.stat().st_size for path in paths) / 1e6


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    marks, coordinator = [*MARKS], psutil.Process()

    def on_progress(progress):
        if marks and len(progress.run.candidates) >= marks[0]:
            del marks[0]
            run = progress.run
            worker = max(child.memory_info().rss for child in coordinator.children())
            print(
                f"| {len(run.candidates):,} | {coordinator.memory_info().rss / 1e6:.0f} "
                f"| {worker / 1e6:.0f} | {megabytes(run.folder.glob('weights/*')):.1f} "
                f"| {megabytes(run.folder.glob('*.sqlite')):.1f} |",
                flush=True,
            )

    print("| Candidates | Coordinator, MB | Worker, MB | Weights, MB | Records, MB |")
    print("|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        settings = SETTINGS | {"evaluations": MARKS[-1], "first_stage_images": 1, "finalists": 1}
        wattnas.search("digits", out=Path(folder), on_progress=on_progress, **settings)


if __name__ == "__main__":
    main()
