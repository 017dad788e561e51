"""The error that a user sees."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake that the user can mend: one or two lines with the place, problem and next step."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence to put after an unknown `word`: its nearest match, or else the choices."""
    choices = list(known)
    if close := get_close_matches(word, choices, n=1):
        return f"Did you mean {close[0]}?"
    return f"Choose from {', '.join(choices)}."
