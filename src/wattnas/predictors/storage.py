"""A fitted predictor as one safetensors file: numbers and JSON, and so no code."""

import json
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError, numpy, safe_open

from wattnas.data.cache import write_output
from wattnas.errors import UserError
from wattnas.predictors.base import Examples, Predictor, one_thread
from wattnas.predictors.catalogue import make_predictor

FORMAT_VERSION = 1
"""Goes up when a saved state would be read differently, as it is after any change of features."""

_KEY, _STATE = "wattnas.predictor", "state."


@dataclass(frozen=True)
class SavedPredictor:
    predictor: Predictor
    target: str | None = None
    """The name of the column that it predicts, which says whether more is better."""
    features: tuple[str, ...] = ()
    """The names of the columns that it takes as `extras`, in order."""

    def save(self, path: str | PathLike[str]) -> None:
        predictor, examples = self.predictor, self.predictor.examples
        header = {
            "version": FORMAT_VERSION,
            "model": predictor.name,
            "settings": {field.name: getattr(predictor, field.name) for field in fields(predictor)},
            "target": self.target,
            "features": self.features,
        }
        arrays = {
            "architectures": np.frombuffer(json.dumps(examples.architectures).encode(), np.uint8),
            "targets": examples.targets,
            "extras": examples.extras,
            **{_STATE + name: array for name, array in predictor.state().items()},
        }
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        with write_output(Path(path)) as stream:
            stream.write(numpy.save(contiguous, {_KEY: json.dumps(header)}))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        if not (path := Path(path).expanduser()).is_file():
            raise UserError(f"There is no file {path}. Make one with wattnas predictor fit.")
        try:
            with safe_open(path, "numpy") as file:
                header = json.loads((file.metadata() or {})[_KEY])
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if header["version"] != FORMAT_VERSION:
                raise UserError(
                    f"{path} has format {header['version']}, and this wattnas reads format "
                    f"{FORMAT_VERSION}. Fit the predictor again."
                )
            features = tuple(map(str, header.get("features", ())))
            predictor = make_predictor(header["model"], **header["settings"])
            architectures = json.loads(arrays.pop("architectures").tobytes())
            examples = Examples(architectures, arrays.pop("targets"), arrays.pop("extras"))
            state = {name.removeprefix(_STATE): array for name, array in arrays.items()}
            with one_thread():
                predictor.restore(examples, state)
            predictor.examples_ = examples
            return cls(predictor, header["target"], features)
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror or error}.") from error
        except (SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
            raise UserError(
                f"{path} is damaged or not a predictor. Make one with wattnas predictor fit."
            ) from error
