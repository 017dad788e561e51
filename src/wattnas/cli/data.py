"""`wattnas data`."""

from typing import Annotated

import typer

from wattnas.cli import display
from wattnas.cli.options import AsJson
from wattnas.cli.search import IMAGES, Assignments, Config, Seed, Size, given_settings


def data(
    source: Annotated[str, typer.Argument(metavar="DATA", help=f"{IMAGES}.")],
    seed: Seed = None,
    size: Size = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Show how a search would read and split the images, and name the files that need a look."""
    import wattnas

    settings = given_settings(assignments, seed=seed, size=size)
    images = wattnas.load_data(source, config=config, **settings)
    if as_json:
        display.print_json(images.summary())
    else:
        typer.echo(images.report(files=True))
