"""What an exported file says about itself, in its ONNX metadata."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from wattnas.data.pixels.resize import ResizeRule
from wattnas.errors import UserError

FORMAT_VERSION = 2
"""The newest format. A file has it only if its resize rule has a field that format 1 lacks."""
CASCADE_KEY = "cascade_threshold"
_VERSION_KEY = "wattnas_format"


@dataclass(frozen=True)
class ModelCard:
    """The way from an image file to the model's input, and from its output back to a label."""

    classes: tuple[str | int, ...]
    resize: ResizeRule
    details: Mapping[str, str] = field(default_factory=dict)

    def to_metadata(self) -> dict[str, str]:
        return {
            **self.details,
            "classes": json.dumps(self.classes, ensure_ascii=False),
            "resize": self.resize.to_json(),
            # An older wattnas would pass over the new fields, and predict from wrong pixels.
            _VERSION_KEY: str(FORMAT_VERSION if self.resize.options else 1),
        }

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], name: str = "The model") -> Self:
        """The card in `metadata`; `name` is what a message calls the model."""
        details = dict(metadata)
        version = details.pop(_VERSION_KEY, None)
        if version is None:
            raise UserError(
                f"{name} was not exported by wattnas, so its labels and resize rule are unknown. "
                "Use a file from `wattnas export`. Without --images, `measure` takes any model."
            )
        if version not in map(str, range(1, FORMAT_VERSION + 1)):
            raise UserError(
                f"{name} has format {version[:20]!r}, and this wattnas reads formats up to "
                f"{FORMAT_VERSION}. Upgrade wattnas."
            )
        try:
            classes = json.loads(details.pop("classes", ""))
        except (ValueError, RecursionError):
            classes = None
        is_list = classes and isinstance(classes, list)
        if not (is_list and all(isinstance(label, str | int) for label in classes)):
            raise UserError(f"{name} has a damaged list of classes. Export it again.")
        try:
            rule = ResizeRule.from_json(details.pop("resize", ""))
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
        return cls(tuple(classes), rule, details)
