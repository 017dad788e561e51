"""`wattnas predict`."""

import sys
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer


def predict(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL.onnx", help="An ONNX file from `wattnas export`.")
    ],
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH", readable=False, help="Images, or folders of them at any depth."
        ),
    ],
) -> None:
    """Label images with an exported model. Prints CSV: path, label, probability."""
    from wattnas.inference import predict as inference
    from wattnas.tabular import write_csv

    predictions = inference.predict(model, paths, lambda line: typer.echo(line, err=True))
    rows = ((each.path, each.label, f"{each.probability:.6f}") for each in predictions)
    first = next(rows)  # An error that comes before any row leaves the output empty.
    write_csv(chain([("path", "label", "probability"), first], rows), sys.stdout)
