"""The `key:value` options of a layer or a recipe, checked and typed."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from wattnas.errors import UserError


class Options(BaseModel):
    """A frozen record that is read from, and spelled as, phenotype tokens."""

    model_config = ConfigDict(
        frozen=True, populate_by_name=True, allow_inf_nan=False, defer_build=True
    )

    @classmethod
    def read(cls, tokens: Mapping[str, str], place: str) -> Self:
        """Check `tokens`; `place` starts the message if they are wrong."""
        try:
            return cls.model_validate(tokens)
        except ValidationError as error:
            problem = error.errors()[0]
            key = problem["loc"][0]
            if problem["type"] == "missing":
                raise UserError(f"{place} needs {key}:VALUE.") from None
            raise UserError(f"{place} has {key}:{problem['input']}. {problem['msg']}.") from None

    def tokens(self) -> dict[str, str]:
        values = self.model_dump(by_alias=True, exclude_none=True)
        return {key: str(value) for key, value in values.items()}

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)
