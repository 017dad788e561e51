"""`wattnas data`, `search` and `train`. An option that is named after a setting sets it."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import wattnas
from wattnas.cli import display
from wattnas.cli.options import AsJson, Plugins
from wattnas.cli.progress import progress_shown
from wattnas.errors import UserError

if TYPE_CHECKING:
    from wattnas.budget.clock import Progress
    from wattnas.runs.run import RunRecord

_INTERRUPTED = 130


def _option(text: str, metavar: str, *names: str, panel: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


_hardware = partial(_option, panel="Hardware")
_limit = partial(_option, panel="Limits on each model")
_method = partial(_option, panel="How to search")

_IMAGES = (
    "digits, fashion-mnist, mnist, cifar10 or cifar100; a folder with a subfolder for each class; "
    "a table of paths and labels; a zip or tar archive; Parquet; an .npz; a folder of IDX files"
)
Budget = Annotated[
    str | None, _option("Wall-clock time, such as 90s or 2h; 10m by default.", "TIME")
]
Seed = Annotated[int | None, _option("Decides the splits and every draw; 0 by default.", "N")]
Metric = Annotated[
    str | None,
    _option("What counts as accuracy: mean-recall (the default), accuracy or macro-f1.", "NAME"),
]
Size = Annotated[
    str | None,
    _option("Every model's input: the longer side, or HxW. A search chooses by default.", "PX"),
]
Device = Annotated[
    str | None, _hardware("auto (every GPU, or else the CPU), cpu or cuda:N.", "NAME")
]
Workers = Annotated[
    int | None, _hardware("Networks trained at once on a machine; by default, all that fit.", "N")
]
Scheduler = Annotated[str | None, _hardware("Use the workers of this Dask scheduler.", "ADDRESS")]
MeasureOn = Annotated[str | None, _hardware("The hardware to measure on, if it is mixed.", "NAME")]
Config = Annotated[
    Path | None, _option("Settings as JSON: ours, or Fast-DENSER's.", "FILE", "--config", "-c")
]
Assignments = Annotated[
    list[str] | None,
    _option("Change any setting of docs/settings.md. Repeatable.", "KEY=VALUE", "--set"),
]


def data(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="DATA", help=f"{_IMAGES}.")],
    seed: Seed = None,
    size: Size = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Show how a search would read and split the images, and name the files that need a look."""
    images = wattnas.load_data(source, config=config, **_given_settings(context))
    if as_json:
        display.print_json(images.summary())
    else:
        typer.echo(images.report(files=True))


def search(
    context: typer.Context,
    data: Annotated[
        str | None, typer.Argument(metavar="DATA", help=f"{_IMAGES}; or a table of architectures.")
    ] = None,
    dataset: Annotated[
        str | None, _option("DATA, as Fast-DENSER takes it.", "NAME", "--dataset", "-d")
    ] = None,
    out: Annotated[Path | None, _option("The run's folder; runs/DATA by default.", "DIR")] = None,
    budget: Budget = None,
    evaluations: Annotated[
        int | None, _option("Try this many networks, with no budget.", "N")
    ] = None,
    seed: Seed = None,
    runs: Annotated[
        int | None, _option("Search N times, in DIR/run_0, DIR/run_1, ...", "N")
    ] = None,
    run: Annotated[int | None, _option("Do only DIR/run_K.", "K", "--run", "-r")] = None,
    strategy: Annotated[
        str | None,
        _method("guided (the default), denser, pareto, evolution, top-k or random.", "NAME"),
    ] = None,
    preset: Annotated[
        str | None, _method("denser-baseline, denser-power or denser-skip.", "NAME")
    ] = None,
    backbones: Annotated[
        str | None,
        _method(
            "Pretrained networks to try: auto (the default), none, or names with commas.", "NAMES"
        ),
    ] = None,
    grammar: Annotated[
        Path | None, _method("Your own search space.", "FILE", "--grammar", "-g")
    ] = None,
    start_from: Annotated[
        str | None, _method("The start model: an ONNX file, a run, RUN:ID or a phenotype.", "MODEL")
    ] = None,
    start_weights: Annotated[
        Path | None, _method("Safetensors for --start-from's phenotype.", "FILE", "--weights")
    ] = None,
    cost: Annotated[
        str | None,
        _option("What to save: energy (the default), time, macs, parameters or none.", "NAME"),
    ] = None,
    metric: Metric = None,
    target: Annotated[
        str | None, _option("A table's accuracy column; valid_accuracy by default.", "COLUMN")
    ] = None,
    size: Size = None,
    max_macs: Annotated[
        str | None, _limit("Multiply-accumulates an image, such as 2M.", "N")
    ] = None,
    max_parameters: Annotated[str | None, _limit("Weights, such as 100k.", "N")] = None,
    max_joules: Annotated[str | None, _limit("Energy an image, such as 200uJ.", "J")] = None,
    max_latency: Annotated[str | None, _limit("Time an image, such as 5ms.", "TIME")] = None,
    device: Device = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    measure_on: MeasureOn = None,
    config: Config = None,
    assignments: Assignments = None,
    plugins: Plugins = None,
) -> None:
    """Find the accuracy-energy front. The same command again resumes; a larger budget extends."""
    if (data is None) == (dataset is None):
        raise UserError("Name the data once, as in: wattnas search digits")
    data = dataset if data is None else data
    settings = _given_settings(context)
    numbers = _run_numbers(runs, run)
    with _stoppable() as on_progress:
        arguments = {"out": out, "config": config, "on_progress": on_progress, **settings}
        if numbers is None:
            done = [wattnas.search(data, **arguments)]
        else:
            done = wattnas.experiment(data, runs=numbers, **arguments)
    for each in done:
        _conclude(each.record)
    if len(done) > 1:
        typer.echo(
            f"\nTo sum up the runs: wattnas report {shlex.quote(str(done[0].folder.parent))}"
        )


def train(
    context: typer.Context,
    data: Annotated[str, typer.Argument(metavar="DATA", help=f"{_IMAGES}.")],
    out: Annotated[Path, _option("A new folder, or a run to add to.", "DIR")],
    architecture: Annotated[
        str | None,
        _option('Layers ("layer:conv-block layer:fc") or a backbone (mobilenetv3-small).', "TEXT"),
    ] = None,
    number: Annotated[int | None, _option("A candidate of DIR to continue.", "N", "--id")] = None,
    budget: Budget = None,
    seed: Seed = None,
    metric: Metric = None,
    size: Size = None,
    device: Device = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    measure_on: MeasureOn = None,
    config: Config = None,
    assignments: Assignments = None,
    plugins: Plugins = None,
) -> None:
    """Train one network, or train a candidate of a run further."""
    network = number if architecture is None else architecture
    if network is None or None not in (architecture, number):
        raise UserError("Say what to train with either --architecture or --id.")
    settings = _given_settings(context)
    with _stoppable() as on_progress:
        pick = wattnas.train(
            data, network, out=out, config=config, on_progress=on_progress, **settings
        )
    typer.echo(f"\n{display.explained_table(pick.source, [pick.record], with_chance=False)}")
    typer.echo(f"\nNext: wattnas export {shlex.quote(str(out))} model.onnx --id {pick.id}")


def _given_settings(context: typer.Context) -> dict[str, Any]:
    """Return the settings that the command's options name, overridden by its `--set`."""
    from wattnas.settings.files import read_assignment
    from wattnas.settings.model import Settings

    options = {key: value for key, value in context.params.items() if value not in (None, ())}
    given = {key: value for key, value in options.items() if key in Settings.model_fields}
    assigned = dict(map(read_assignment, options.get("assignments", ())))
    if assigned.keys() & {"budget", "evaluations"}:
        given |= {"budget": None, "evaluations": None}
    return given | assigned


def _run_numbers(runs: int | None, run: int | None) -> range | None:
    if run is None:
        return None if runs is None else range(runs)
    if run < 0 or (runs is not None and run >= runs):
        raise UserError(f"There is no run {run}. Runs count from 0, and end below --runs.")
    return range(run, run + 1)


@contextmanager
def _stoppable() -> Iterator[Callable[["Progress"], None]]:
    """Show progress; and after Ctrl-C or SIGTERM, what there is so far."""
    latest: RunRecord | None = None
    try:
        with progress_shown() as show:

            def on_progress(progress: "Progress") -> None:
                nonlocal latest
                latest = progress.run
                show(progress)

            yield on_progress
    except KeyboardInterrupt:
        if latest:
            _conclude(latest)
        typer.echo("Stopped. The same command resumes.", err=True)
        raise typer.Exit(_INTERRUPTED) from None


def _conclude(run: "RunRecord") -> None:
    typer.echo(f"\n{display.describe(run, with_chance=False)}")
    if run.front and run.header.data.resize:
        typer.echo(f"\nNext: wattnas export {shlex.quote(str(run.folder))} model.onnx")
        typer.echo(
            "That takes the most accurate; --min-accuracy A takes the cheapest assured of A."
        )
