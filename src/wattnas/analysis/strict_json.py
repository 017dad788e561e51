"""JSON that any parser takes."""

from pydantic_core import to_json


def strict_json(value: object) -> str:
    """NaN and the infinities become null."""
    return to_json(value, inf_nan_mode="null").decode()
