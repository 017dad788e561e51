"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The --out folder of a search.")]
AsJson = Annotated[bool, typer.Option("--json", metavar="", help="Print JSON instead of text.")]
Plugins = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin",
        metavar="MODULE",
        help="A module or .py file with your own layers, mutations, strategies or predictors.",
    ),
]
