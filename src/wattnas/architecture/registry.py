"""Classes that register under a name when they are defined, ours and a user's alike."""

import re
from collections.abc import MutableMapping
from typing import TypeVar

from wattnas.errors import UserError

_Class = TypeVar("_Class", bound=type)


def register(registry: MutableMapping[str, _Class], name: str, cls: _Class) -> None:
    """Only the same class, defined again as in a notebook, may take a name over.

    A run records names and no code, so any other would change what its records mean.
    """
    if not re.fullmatch("[a-z0-9][a-z0-9_-]*", str(name)):
        raise UserError(f"{cls.__name__} is named {name!r}. Use lower case, digits, - and _.")
    if (holder := registry.get(name)) and _title(holder) != _title(cls):
        raise UserError(f"The name {name} is taken by {_title(holder)}. Choose another.")
    for base in cls.__bases__:
        for method in sorted(getattr(base, "__abstractmethods__", ())):
            if getattr(getattr(cls, method), "__isabstractmethod__", False):
                raise UserError(f"{cls.__name__} lacks the method {method}. Define it.")
    registry[name] = cls


def _title(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
