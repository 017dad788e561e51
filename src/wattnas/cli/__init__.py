"""The command line. Commands import what they need when they run, so that `--help` is instant."""

import io
import sys
from contextlib import suppress
from typing import Annotated

import typer

from wattnas.api.plugins import blaming_plugins
from wattnas.cli import predictor
from wattnas.cli.doctor import doctor
from wattnas.cli.importing import import_
from wattnas.cli.predict import predict
from wattnas.cli.progress import show_messages
from wattnas.cli.report import report, view
from wattnas.cli.results import export, measure, show
from wattnas.cli.score import score
from wattnas.cli.search import data, search, train
from wattnas.errors import UserError

app = typer.Typer(
    help="Find the accuracy-energy trade-off for your images, and export models to deploy.",
    epilog="To begin: wattnas search digits --budget 1m",
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (data, search, train, show, view, report, export, predict, measure, score, doctor):
    app.command()(command)
app.add_typer(predictor.app, name="predictor")
app.command("import")(import_)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"wattnas {version('wattnas')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option("--version", metavar="", callback=_print_version, help="Print the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run a command; a user's mistake becomes a short message and a non-zero exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Labels and file names need not fit the locale's encoding. Lines go out at once, so that a
        # closed pipe or a full disk shows during the command, and not as Python exits.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", line_buffering=True)
    show_messages()
    arguments = sys.argv[1:]
    if {"-d", "--dataset"} & {*arguments} and arguments[0].startswith("-"):
        arguments.insert(0, "search")  # Fast-DENSER has these flags and no commands.
    try:
        with blaming_plugins():
            sys.exit(app(arguments, prog_name="wattnas", standalone_mode=False))
    except typer.TyperException as error:  # a mistyped command or option
        if message := error.format_message():  # none where the help has been shown
            context = getattr(error, "ctx", None)
            command = context.command_path if context else "wattnas"
            typer.echo(f"{message}\nSee: {command} --help", err=True)
        sys.exit(error.exit_code)
    except UserError as error:
        sys.exit(str(error))
    except ModuleNotFoundError as error:
        sys.exit(
            f"This needs {error.name}, which the small install lacks. "
            "For all commands, run in the clone: pip install ."
        )
    except OSError as error:  # such as a full disk
        with suppress(OSError):
            sys.stdout.close()  # or Python would try again what could not be written
        sys.exit(f"{error.filename or 'wattnas'}: {error.strerror or error}.")
