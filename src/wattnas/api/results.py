"""A run and its models, as a user holds them."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from wattnas.data.cache import write_output
from wattnas.errors import UserError, suggest
from wattnas.inference.part import PartName
from wattnas.runs import folder as files
from wattnas.runs.choosing import first_assured, valid_accuracy
from wattnas.runs.records import Candidate
from wattnas.runs.remarks import why_at_chance
from wattnas.runs.run import RunRecord

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go
    from torch import nn

    from wattnas.api.quantising import Quantisation
    from wattnas.architecture.network import Architecture
    from wattnas.inference.card import ModelCard

logger = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Pick:
    """One candidate. Its attributes are the keys of `wattnas show --json`, such as `macs`.

    `min_accuracy` is what it was chosen for: 0 by `best`, and None if it was named by its id.
    """

    record: Candidate
    source: RunRecord
    min_accuracy: float | None = field(default=None, compare=False)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in (details := self.source.details(self.record)):
            raise AttributeError(f"A candidate has no {name!r}")
        return details[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.source.details(self.record)]

    def __repr__(self) -> str:
        keys = ("id", "valid_accuracy", "test_accuracy", "joules_per_image", "energy_source")
        return f"Pick({', '.join(f'{key}={getattr(self, key)!r}' for key in keys)})"

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        part: PartName = "full",
        int8: bool = False,
        data: Any = None,
    ) -> Path:
        """Write an ONNX file from uint8 images [N, H, W, C] to probabilities [N, classes].

        A partitioned network has an `early` and a `cascade` `part` besides the full one.
        With `int8` it is the model of `fit_for_int8`, whose figures and drawbacks are logged.
        """
        path = onnx_path(path)
        if not int8:
            model = self.onnx(part)
            if (accuracy := valid_accuracy(self.record, part)) < (self.min_accuracy or 0):
                raise UserError(
                    f"The {part} part of {self.id} has only {accuracy:.4f} on validation. "
                    f"Choose it with cheapest({self.min_accuracy:g}, part={part!r})."
                )
            return write_model(model, path)
        _, result = self.fit_for_int8(data, part)
        logger.info("float32: %s\nint8: %s", result.float32, result.int8)
        for drawback in result.drawbacks:
            logger.warning(drawback)
        return write_model(result.int8.onnx, path)

    def quantised(self, data: Any = None, part: PartName = "full") -> "Quantisation":
        """The model in int8, calibrated on training data, and measured beside the float model.

        `data` is the run's data, needed only if it has moved or was in memory.
        """
        from wattnas.api.quantising import Quantiser

        return Quantiser(self.source, data, part)(self)

    def fit_for_int8(
        self, data: Any = None, part: PartName = "full"
    ) -> tuple["Pick", "Quantisation"]:
        """This model in int8, or else the next one that meets what this one was chosen for.

        The int8 file must keep to the run's limits and have `min_accuracy`, or `UserError` is
        raised. A model that was named by its id is taken as it is.
        """
        from wattnas.api.quantising import Quantiser, first_fit

        quantise = Quantiser(self.source, data, part)
        if self.min_accuracy is None:
            return self, quantise(self)
        return first_fit(self, Run(self.source).front, self.min_accuracy, quantise)

    def onnx(self, part: PartName = "full") -> bytes:
        """What `export` writes. For a finalist, it is the very file that was tested."""
        card = self._card()
        self._check(part)
        if final := self.record.final:
            return self._read(files.finalist_file(self.record.id, final.round, "onnx", part))
        from wattnas.deploy.onnx_writer import to_onnx

        weights, threshold = self._weights(), self.record.summary().get("cascade_threshold")
        return to_onnx(self._architecture(), weights, card, part, threshold)

    def module(self, part: PartName = "full") -> "nn.Module":
        """The network in evaluation mode, from images [N, H, W, C] of 0 to 255 to logits."""
        from wattnas.training.partition import partition
        from wattnas.training.weights import load_network

        self._check(part)
        if part == "cascade":
            raise UserError("A cascade exists only as an ONNX file. Export it.")
        parts = partition(self._architecture(), self._weights(), early=part == "early")
        return load_network(*parts)

    def _check(self, part: str) -> None:
        if part not in (names := get_args(PartName)):
            raise UserError(f"There is no part named {part}. {suggest(part, names)}")
        if part != "full" and self.record.design.middle_point is None:
            raise UserError(
                f"Candidate {self.record.id} has no early output. Search with --set partition=true."
            )

    def _card(self) -> "ModelCard":
        from wattnas.data.pixels.resize import ResizeRule
        from wattnas.inference.card import ModelCard

        data = self.source.header.data
        if tool := self.source.header.environment.get("imported_from"):
            raise UserError(
                f"{self.source.folder} came from {tool} without weights. To train a candidate: "
                f"wattnas search DATA --start-from {self.source.folder}:{self.record.id}"
            )
        if data.resize is None:
            raise UserError(f"{self.source.folder} searched a table, so it has no trained models.")
        return ModelCard(data.classes, ResizeRule.from_json(data.resize))

    def _architecture(self) -> "Architecture":
        from wattnas.architecture.network import Architecture

        card, text = self._card(), self.record.design.architecture
        return Architecture.parse(text, card.resize.shape, len(card.classes))

    def _weights(self) -> bytes:
        return self._read(files.latest_weights(self.record))

    def _read(self, name: str) -> bytes:
        folder, candidate = self.source.folder, self.record
        if content := files.read_file(folder, name, self.source.ledger):
            return content
        if candidate.final:
            raise UserError(f"{folder / name} is missing. Copy the whole run again.")
        reason = f"it failed ({candidate.failure})" if candidate.failure else "they were not kept"
        raise UserError(
            f"Candidate {candidate.id} has no weights: {reason}. To train it: "
            f"wattnas train DATA --out {folder} --id {candidate.id} --budget 2m"
        )


@dataclass(frozen=True, repr=False)
class Run:
    """A run as it stood when it was opened. `run[7]` is the candidate with id 7."""

    record: RunRecord

    def __repr__(self) -> str:
        front = "front" if self.finished else "provisional front"
        counts = f"{len(self.candidates)} candidates, {len(self.front)} on the {front}"
        return f"Run({str(self.folder)!r}: {counts})"

    def __getitem__(self, number: int) -> Pick:
        return Pick(self.record.candidate(number), self.record)

    def __iter__(self) -> Iterator[Pick]:
        return iter(self.candidates)

    @property
    def folder(self) -> Path:
        return self.record.folder

    @property
    def finished(self) -> bool:
        return self.record.finished

    @property
    def candidates(self) -> list[Pick]:
        """Every candidate, in the order evaluated."""
        return [Pick(candidate, self.record) for candidate in self.record.candidates]

    @property
    def front(self) -> list[Pick]:
        """The models on the front, cheapest first and so the most accurate last."""
        return [Pick(candidate, self.record) for candidate in self.record.front]

    def best(self) -> Pick:
        """The most accurate model of the front. Test data has no say."""
        run = self.record
        if not run.front:
            unfinished = f"{self.folder} has no model within its limits yet. Search for longer."
            raise UserError((run.finished and why_at_chance(run, run.finalists)) or unfinished)
        return Pick(run.front[-1], run, min_accuracy=0.0)

    def fittest(self) -> Pick:
        """The candidate with the highest fitness, where the strategy goes by one."""
        if not (candidate := self.record.fittest):
            raise UserError(f"{self.folder} has no fitness on record. Use best() or cheapest().")
        return Pick(candidate, self.record)

    def cheapest(self, min_accuracy: float = 0.0, part: PartName = "full") -> Pick:
        """The cheapest model whose `part` is assured of the fraction `min_accuracy` on new images.

        If none is, but one has that much on validation, it is the most accurate, with a warning.
        """
        if not 0 <= min_accuracy <= 1:
            raise UserError(f"An accuracy of {min_accuracy:g} is no fraction. Write 91% as 0.91.")
        self.best()  # which refuses an empty front
        run = self.record
        scored = [(each, valid_accuracy(each, part)) for each in run.front]
        if not (chosen := first_assured(run, scored, min_accuracy)):
            best = max(accuracy for _, accuracy in scored)
            raise UserError(
                f"No model of {self.folder} reaches {min_accuracy:g}: the best has "
                f"{best:.4f} on validation. Ask for less, or raise the budget."
            )
        if min_accuracy and (doubt := run.doubt(chosen)):
            logger.warning(f"Candidate {chosen.id} may fall short of {min_accuracy:g}. {doubt}")
        return Pick(chosen, run, min_accuracy)

    def frame(self) -> "pd.DataFrame":
        """One row for each candidate."""
        return self.record.frame()

    def plot(self) -> "go.Figure":
        """Accuracy against cost: every candidate, and the front."""
        from wattnas.figures.front import front_figure

        return front_figure(self.record)


def open(folder: str | os.PathLike[str]) -> Run:
    """Read a run, finished or not. This never changes it."""
    return Run(RunRecord.open(Path(folder).expanduser()))


def onnx_path(name: str | os.PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if path.suffix.lower() != ".onnx":
        raise UserError(f"{path} is not the name of an ONNX file. End it with .onnx.")
    return path


def write_model(model: bytes, path: Path) -> Path:
    with write_output(path) as stream:
        stream.write(model)
    return path
