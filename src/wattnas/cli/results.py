"""`wattnas show`, `export` and `measure`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import wattnas
from wattnas.analysis import wording
from wattnas.api.plugins import load_plugins
from wattnas.cli import display
from wattnas.cli.options import AsJson, Plugins, RunFolder
from wattnas.errors import UserError
from wattnas.inference.part import PartName

if TYPE_CHECKING:
    from wattnas.api.quantising import Quantisation


def show(run: RunFolder, as_json: AsJson = False) -> None:
    """Print a run's front; with --json, every candidate too."""
    record = wattnas.open(run).record
    if as_json:
        display.print_json(record.summary())
    else:
        typer.echo(display.describe(record))


def export(
    run: RunFolder,
    file: Annotated[Path, typer.Argument(metavar="FILE.onnx", help="The file to write.")],
    number: Annotated[
        int | None, typer.Option("--id", help="This candidate, by its id in `wattnas show`.")
    ] = None,
    min_accuracy: Annotated[
        float | None, typer.Option(help="The cheapest that is assured of this, as in 0.91.")
    ] = None,
    part: Annotated[
        PartName, typer.Option(help="Which part, after a search with --set partition=true.")
    ] = "full",
    int8: Annotated[
        bool,
        typer.Option(
            "--int8", metavar="", help="Quantise it, and measure it beside the float model."
        ),
    ] = False,
    data: Annotated[
        str | None, typer.Option(help="For --int8: the run's images, if they have moved.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Write a model of a run as an ONNX file: by default, the best on validation data."""
    from wattnas.api.results import onnx_path, write_model

    if number is not None and min_accuracy is not None:
        raise UserError("Choose a model with either --id or --min-accuracy.")
    if data is not None and not int8:
        raise UserError("--data serves only to calibrate --int8. Add --int8, or leave it out.")
    file = onnx_path(file)
    load_plugins(plugins or ())
    opened = wattnas.open(run)
    if number is not None:
        pick = opened[number]
    else:
        pick = opened.best() if min_accuracy is None else opened.cheapest(min_accuracy, part)
    if int8:
        pick, result = pick.fit_for_int8(data, part)
        write_model(result.int8.onnx, file)
        typer.echo(_side_by_side(pick, result))
    else:
        pick.export(file, part=part)
        typer.echo(display.explained_table(pick.source, [pick.record]))
    if not pick.finalist:
        typer.echo("This is no finalist: it has had only a short training, and no test.")
    typer.echo(f"\nWrote {file}. Next: wattnas predict {shlex.quote(str(file))} IMAGE")


def _side_by_side(pick: "wattnas.Pick", result: "Quantisation") -> str:
    from wattnas.runs.remarks import legend, remarks, texts_of

    run = pick.source
    header = [f"id {pick.id}", "validation", "test", "energy/image", "time/image", "file"]
    lines = [
        [
            name,
            *texts_of(run, pick.record, version.valid_accuracy, version.test_accuracy),
            wording.energy(version.energy.joules_per_image, version.energy.source),
            wording.quantity(version.energy.seconds_per_image, "s"),
            wording.quantity(len(version.onnx), "B"),
        ]
        for name, version in (("float32", result.float32), ("int8", result.int8))
    ]
    notes = [
        legend(run),
        *remarks(run, [pick.record]),
        display.conditions(result.int8.energy),
        *result.drawbacks,
    ]
    return "\n".join([display.table(header, lines), "", *notes])


def measure(
    source: Annotated[
        Path, typer.Argument(metavar="MODEL.onnx|RUN", help="A model, or a search's --out.")
    ],
    images: Annotated[
        Path | None, typer.Option(help="A folder of images to run on, instead of noise.")
    ] = None,
    batch_size: Annotated[int, typer.Option(help="Images in each call.")] = 1,
    threads: Annotated[int, typer.Option(help="Cores that the model may use.")] = 1,
    size: Annotated[
        int | None, typer.Option(help="The input's side in pixels, if the model leaves it free.")
    ] = None,
    core_watts: Annotated[
        float | None, typer.Option(help="The draw of a busy core, for an estimate.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure time and energy on this machine: any ONNX image model, or a run's whole front."""
    readings = wattnas.measure(
        source,
        images=images,
        batch_size=batch_size,
        threads=threads,
        size=size,
        core_watts=core_watts,
    )
    key = "id" if source.is_dir() else "model"
    if as_json:
        rows = [
            {key: name, **asdict(reading), "energy_source": reading.source}
            for name, reading in readings.items()
        ]
        display.print_json({"front": rows} if source.is_dir() else rows[0])
        return
    lines = [
        [
            name,
            wording.energy(reading.joules_per_image, reading.source),
            wording.quantity(reading.seconds_per_image, "s"),
            wording.number(reading.spread, ".2%"),
        ]
        for name, reading in readings.items()
    ]
    typer.echo(display.table([key, "energy/image", "time/image", "spread"], lines))
    typer.echo(display.conditions(next(iter(readings.values()))))
