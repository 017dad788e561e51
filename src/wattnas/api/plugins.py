"""A user's own layers, mutations, strategies and predictors, which register as they are defined."""

import importlib
import sys
from collections.abc import Iterable
from pathlib import Path

from wattnas.errors import UserError


def load_plugins(plugins: Iterable[str]) -> None:
    """Import each one: a `.py` file, or a module that is installed or in the working folder."""
    for plugin in plugins:
        path = Path(plugin)
        folder, module = (path.parent, path.stem) if path.suffix == ".py" else (Path(), plugin)
        if str(folder.resolve()) not in sys.path:
            sys.path.append(str(folder.resolve()))  # workers inherit it
        try:
            loaded = importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise UserError(f"Cannot load the plugin {plugin}: {error}.") from None
        if path.suffix == ".py" and Path(loaded.__file__ or "").resolve() != path.resolve():
            raise UserError(f"The plugin {plugin} has the name of another module. Rename it.")
