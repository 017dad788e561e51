"""The command line. Commands import what they need when they run, so that `--help` is instant."""

import sys

import typer

from wattnas.cli import predictor
from wattnas.cli.importing import import_
from wattnas.cli.predict import predict
from wattnas.errors import UserError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(predict)
app.add_typer(predictor.app, name="predictor")
app.command("import")(import_)


@app.callback()
def _root() -> None:
    """Find the accuracy-energy trade-off for your images, and export models to deploy."""


def main() -> None:
    """Run a command; a user's mistake becomes a short message and a non-zero exit."""
    try:
        app(prog_name="wattnas")
    except UserError as error:
        sys.exit(str(error))
