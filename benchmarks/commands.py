"""The time and peak memory of every command and its Python call, on a usual and a tenfold input.

    python benchmarks/commands.py [--only images candidates table records] [--jobs rank ...]
                                  [--inputs FOLDER] [--shrink 10]

Each job is a fresh process, so its figures include the imports. `--inputs` keeps the made-up inputs
for the next time, and `--shrink` divides their sizes, for a quick look.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import large_inputs
from large_inputs import NETWORK
from watching import watched

IMPORTS = "import sys, wattnas; OUT = sys.argv[1]; "
PREDICTOR = "from wattnas.api import predictor; predictor."
SIZES = {"images": 60_000, "candidates": 1_000, "table": 400_000, "records": 120_000}

# For each kind of input: {job: (the command, its Python call if it has one)}.
JOBS = {
    "images": {
        "search, 20 s": (
            "search images.npz --budget 20s --out OUT",
            "wattnas.search('images.npz', budget='20s', out=OUT)",
        ),
        "train, 10 s": (
            f"train images.npz --architecture '{NETWORK}' --budget 10s --out OUT",
            f"wattnas.train('images.npz', '{NETWORK}', budget='10s', out=OUT)",
        ),
        "export": ("export run OUT.onnx", "wattnas.open('run').best().export(OUT + '.onnx')"),
        "export --int8": (
            "export run OUT.onnx --int8",
            "wattnas.open('run').best().export(OUT + '.onnx', int8=True)",
        ),
        "predict, a thirtieth as files": (
            "predict model.onnx files",
            "list(wattnas.predict('model.onnx', ['files']))",
        ),
        "measure --images": (
            "measure model.onnx --images files",
            "wattnas.measure('model.onnx', images='files')",
        ),
        "doctor": ("doctor", None),
    },
    "candidates": {
        "search a table, at random": (
            "search table.parquet --strategy random --evaluations COUNT --out OUT",
            "wattnas.search('table.parquet', strategy='random', evaluations=COUNT, out=OUT)",
        ),
        "show": ("show run", "wattnas.open('run').front"),
        "show --json": ("show run --json", "wattnas.open('run').frame()"),
        "report": ("report run --out OUT.html", "wattnas.report('run', out=OUT + '.html')"),
        "score": (
            "score digits networks.csv --out OUT.csv",
            "wattnas.score('digits', 'networks.csv')",
        ),
        "predictor fit, every row": (
            "predictor fit run --out OUT",
            PREDICTOR + "fit('run').save(OUT)",
        ),
        "import, Fast-DENSER": ("import denser OUT", "wattnas.import_results('denser', OUT)"),
    },
    "table": {
        "search, Parquet": (
            "search table.parquet --out OUT",
            "wattnas.search('table.parquet', out=OUT)",
        ),
        "predictor fit, 172 rows": (
            "predictor fit table.parquet --train-size 172 --out OUT",
            PREDICTOR + "fit('table.parquet', train_size=172).save(OUT)",
        ),
        "predictor rank, CSV": (
            "predictor rank accuracy.predictor table.csv --out OUT.csv",
            PREDICTOR + "rank('accuracy.predictor', 'table.csv')",
        ),
        "predictor compare": (
            "predictor compare table.parquet --model gp --splits 2",
            PREDICTOR + "compare('table.parquet', models=['gp'], splits=2)",
        ),
        "predictor tune": (
            "predictor tune table.parquet --train-size 172 --trials 5",
            PREDICTOR + "tune('table.parquet', train_size=172, trials=5)",
        ),
        "predictor features": (
            "predictor features table.parquet",
            PREDICTOR + "features('table.parquet')",
        ),
    },
    "records": {
        "import, NAS-Bench": (
            "import cells.tfrecord OUT.parquet",
            "wattnas.import_results('cells.tfrecord', OUT + '.parquet')",
        )
    },
}


def inputs_for(kind, count, home):
    folder = home / f"{kind}-{count}"
    if not (complete := folder / "complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        getattr(large_inputs, kind)(folder, count)
        complete.touch()
    return folder


def cell(words, folder, count):
    with TemporaryDirectory() as scratch:
        out = str(Path(scratch, "out"))
        words = [each.replace("COUNT", str(count)) for each in words]
        words = [each.replace("OUT", out) if each.startswith("OUT") else each for each in words]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        seconds, peak = watched([sys.executable, *words], every=0.1, cwd=folder, **quiet)
    return f"{seconds:.1f} s, {peak / 1e9:.2f} GB"


def time_all(kind, counts, wanted, home):
    columns = [f"{face}, {count:,}" for face in ("Command", "Python") for count in counts]
    print(f"\n| {kind.capitalize()} | {' | '.join(columns)} |\n{'|---' * 5}|", flush=True)
    folders = {count: inputs_for(kind, count, home) for count in counts}
    for job, (command, call) in JOBS[kind].items():
        if wanted and not any(word in job for word in wanted):
            continue
        faces = ["-m", "wattnas", *shlex.split(command)], call and ["-c", IMPORTS + call, "OUT"]
        cells = [cell(face, folders[n], n) if face else "" for face in faces for n in counts]
        print(f"| {job} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--jobs", nargs="+", help="words from the names of the jobs to time")
    parser.add_argument("--inputs", type=Path)
    parser.add_argument("--shrink", type=int, default=1)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        (home := (arguments.inputs or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        for kind in arguments.only:
            usual = SIZES[kind] // arguments.shrink
            time_all(kind, (usual, 10 * usual), arguments.jobs, home)


if __name__ == "__main__":
    main()
