"""The command line. Commands import what they need when they run, so that `--help` is instant."""

import io
import sys

import typer

from wattnas.cli import predictor
from wattnas.cli.doctor import doctor
from wattnas.cli.importing import import_
from wattnas.cli.predict import predict
from wattnas.cli.progress import show_messages
from wattnas.cli.report import report
from wattnas.cli.results import export, measure, show
from wattnas.cli.score import score
from wattnas.cli.search import search, train
from wattnas.cli.view import view
from wattnas.errors import UserError

app = typer.Typer(
    help="Find the accuracy-energy trade-off for your images, and export models to deploy.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (search, train, show, view, report, export, predict, measure, score, doctor):
    app.command()(command)
app.add_typer(predictor.app, name="predictor")
app.command("import")(import_)


def main() -> None:
    """Run a command; a user's mistake becomes a short message and a non-zero exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Labels and file names need not fit the locale's encoding.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    show_messages()
    arguments = sys.argv[1:]
    if {"-d", "--dataset"} & {*arguments} and arguments[0].startswith("-"):
        arguments.insert(0, "search")  # Fast-DENSER has these flags and no commands.
    try:
        sys.exit(app(arguments, prog_name="wattnas", standalone_mode=False))
    except typer.TyperException as error:  # a mistyped command or option, as one line
        typer.echo(error.format_message(), err=True)
        sys.exit(error.exit_code)
    except UserError as error:
        sys.exit(str(error))
    except ModuleNotFoundError as error:
        sys.exit(
            f"This needs {error.name}, which the small install lacks. Install wattnas in full."
        )
    except OSError as error:  # such as a full disk
        sys.exit(f"{error.filename or 'wattnas'}: {error.strerror or error}.")
