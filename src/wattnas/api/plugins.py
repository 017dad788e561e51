"""A user's own layers, mutations, strategies and predictors, which register as they are defined."""

import importlib.util
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from traceback import walk_tb
from typing import TYPE_CHECKING

from wattnas.errors import UserError

if TYPE_CHECKING:
    from wattnas.spaces.mutations import Mutation

_SLIPS = (
    *(ArithmeticError, AssertionError, AttributeError, ImportError, LookupError, NameError),
    *(OSError, RuntimeError, SyntaxError, TypeError, ValueError),
)

_MUTATIONS_OF: dict[Path, dict[str, type["Mutation"]]] = {}
"""For the file of every plugin so far, the mutations that it defines."""


def load_plugins(plugins: Sequence[str]) -> None:
    """Import each one: a `.py` file, or a module that is installed or in the working folder.

    The mutations of earlier plugins are withdrawn. They act without being named, and so would
    slip into a baseline that runs next.
    """
    if not (plugins or _MUTATIONS_OF):
        return
    from wattnas.spaces.mutations import MUTATIONS

    for earlier in _MUTATIONS_OF.values():
        for name, _ in earlier.items() & MUTATIONS.items():
            del MUTATIONS[name]
    for plugin in plugins:
        module, file = _find(plugin)
        own, before = _MUTATIONS_OF.setdefault(file, {}), set(MUTATIONS)
        try:
            with blaming_plugins((*_SLIPS, UserError)):
                importlib.import_module(module)
        finally:
            own |= {name: each for name, each in MUTATIONS.items() if name not in before}
        MUTATIONS.update(own)


@contextmanager
def blaming_plugins(errors: tuple[type[Exception], ...] = _SLIPS) -> Iterator[None]:
    """An error that comes out of a plugin's code becomes a `UserError` with its file and line."""
    try:
        yield
    except errors as error:
        places = [(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)]
        problem = str(error).partition("\n")[0]
        if isinstance(error, SyntaxError) and error.filename:
            places.append((error.filename, error.lineno or 1))
            problem = error.msg
        if not isinstance(error, UserError):
            problem = f"{type(error).__name__}: {problem}"
        for file, line in reversed(places):
            if Path(file).resolve() in _MUTATIONS_OF:
                raise UserError(f"{Path(file).name}:{line}: {problem}") from error
        raise


def _find(plugin: str) -> tuple[str, Path]:
    """The name to import, and the file that it stands for."""
    path = Path(plugin).expanduser()
    is_file = path.suffix == ".py"
    folder, module = (path.parent, path.stem) if is_file else (Path(), plugin)
    if is_file and not path.is_file():
        raise UserError(f"Cannot load the plugin {plugin}: there is no such file.")
    if is_file and "." in module:
        raise UserError(f"Python cannot import {plugin}, for the dot in its name. Rename it.")
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))  # workers inherit it
    importlib.invalidate_caches()  # A notebook may have written the file a moment ago.
    try:
        found = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        found = None
    if not (found and found.origin):
        raise UserError(f"Cannot find the plugin {plugin}. Give a .py file or a module's name.")
    if is_file and Path(found.origin).resolve() != path.resolve():
        raise UserError(f"The plugin {plugin} has the name of another module. Rename it.")
    return module, Path(found.origin).resolve()
