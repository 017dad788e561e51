"""Reading a run back from its folder."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from wattnas.energy.reading import ESTIMATE, Spending
from wattnas.errors import UserError
from wattnas.runs.folder import read_run
from wattnas.runs.front import front_of
from wattnas.runs.ledger import Header, Ledger
from wattnas.runs.mutation_yields import mutation_yields
from wattnas.runs.records import READING_FIELDS, Candidate, Limits
from wattnas.runs.scores import AccuracyEstimator

if TYPE_CHECKING:
    import pandas as pd

_DOUBT_OF_FORMAT_1 = (
    "This run started from weights, and did not record which images those were trained on."
)
_TABLE_COLUMNS = (*READING_FIELDS, "macs", "parameters", "train_seconds")


@dataclass(frozen=True)
class RunRecord:
    """A run as it stood at one moment. Candidates are in the order evaluated, which is by id."""

    folder: Path
    header: Header
    ledger: Ledger
    candidates: Sequence[Candidate]

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(folder, *read_run(folder))

    @property
    def finished(self) -> bool:
        """Whether the search has ended. Until then, the front is provisional."""
        rounds = self.ledger.rounds
        searches = [each for each in rounds if each.candidate is None]
        return searches[-1].finished if searches else any(each.finished for each in rounds)

    @cached_property
    def front(self) -> list[Candidate]:
        """The front, cheapest first. Once finished, it holds only finalists that beat guessing."""
        cost, limits = self.header.cost, self.header.limits
        if not (self.finished and self.finalists):
            return front_of(self.candidates, cost, limits)
        useful = [each for each in self.finalists if not self.is_at_chance(each)]
        # Every finalist was within the limits when it was chosen. If a later timing puts all of
        # them over, they are still the closest there is.
        images = self.estimator.valid_images or math.inf
        return front_of(useful, cost, limits, images) or front_of(useful, cost, Limits(), images)

    @cached_property
    def finalists(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.final]

    @cached_property
    def estimator(self) -> AccuracyEstimator:
        """The estimator that turns this run's scores into what to expect on new images."""
        data, metric = self.header.data, self.header.settings.get("metric", "accuracy")
        if not data.resize:
            return AccuracyEstimator()
        compared = sum(bool(each.latest_stage) for each in self.candidates)
        if sizes := data.splits:
            valid, test, chance = sizes.effective_valid, sizes.effective_test, sizes.chance
            return AccuracyEstimator(metric, valid, test, chance, compared)
        return AccuracyEstimator(metric, *self._sizes_of_format_1(metric), compared)

    def _sizes_of_format_1(self, metric: str) -> tuple[float | None, float | None, float]:
        """Return the effective sizes of validation (estimated) and test, and the chance score."""
        from wattnas.data.splitting.splits import usual_held_out

        support: Counter[int] = Counter()
        for final in filter(None, (each.final for each in self.finalists[:1])):
            for truth, _, count in final.confusion:
                support[truth] += count
        test, chance = float(support.total()), 1 / len(self.header.data.classes)
        if support and metric == "accuracy":
            chance = max(support.values()) / test
        elif support:
            test = len(support) ** 2 / sum(1 / count for count in support.values())
        train, share = self.training_images or 0, self.header.settings.get("valid_fraction")
        # A test split of about the usual size was most likely cut, as the validation split was.
        valid = usual_held_out(train + 2 * support.total())
        if not 0.9 * valid < support.total() < 1.1 * valid:
            valid = usual_held_out(train)
        valid = train * share / (1 - share) if share else valid
        return valid or None, test or None, chance

    @cached_property
    def training_images(self) -> int | None:
        if self.header.data.splits:
            return self.header.data.splits.train
        stages = (each.latest_stage for each in (*self.finalists, *self.candidates))
        return next(
            (round(s.images / s.epochs) for s in stages if s and s.images and s.epochs), None
        )

    def is_at_chance(self, candidate: Candidate) -> bool:
        stage = candidate.latest_stage
        return stage is not None and self.estimator.is_at_chance(stage.valid_accuracy)

    def doubt(self, candidate: Candidate) -> str | None:
        """Return why the candidate's scores may be too high, perhaps through inherited weights."""
        if self.ledger.doubt or candidate.id not in self._inheriting_ids:
            return self.ledger.doubt
        return _DOUBT_OF_FORMAT_1 if self.header.data.is_format_1 else self.header.inherited_doubt

    @cached_property
    def _inheriting_ids(self) -> set[int]:
        """The ids of a start model with weights, and of the candidates that inherit from it."""
        ids = {
            each.id for each in self.candidates[:1] if each.stages and each.stages[0].images == 0
        }
        if ids and self.header.settings.get("inherit") is not False:
            for each in self.candidates:
                if each.parent in ids:
                    ids.add(each.id)
        return ids

    @property
    def fittest(self) -> Candidate | None:
        """The fittest candidate within the limits, if any has a fitness. It may be dominated."""
        judged = [
            (fitness, -each.id)
            for each in self.candidates
            if each.stages and not each.failure and (fitness := each.stages[-1].fitness) is not None
            if self.header.limits.usage(each.design, each.energy) <= 1
        ]
        return self.candidates[-max(judged)[1]] if judged else None

    def candidate(self, number: int) -> Candidate:
        if not 0 <= number < len(self.candidates):
            raise UserError(
                f"{self.folder} has no candidate {number}. `wattnas show` lists the front's ids."
            )
        return self.candidates[number]

    @property
    def spent(self) -> Spending:
        """The time and energy that all commands together have spent on the run."""
        rounds = self.ledger.rounds
        sources = {each.energy_source for each in rounds}
        return Spending(
            joules=sum(each.joules for each in rounds),
            seconds=sum(each.seconds for each in rounds),
            source=sources.pop() if len(sources) == 1 else ESTIMATE,
        )

    @property
    def training_seconds(self) -> float:
        """The training time, summed over workers, or in a table search over rows that state it."""
        return sum(each.training_seconds for each in self.ledger.rounds)

    def summary(self) -> dict[str, Any]:
        """Return all that `wattnas show --json` prints."""
        header, spent = self.header, self.spent
        return {
            "provisional": not self.finished,
            "metric": self.estimator.metric,
            "chance": self.estimator.chance,
            "front": [self.details(candidate) for candidate in self.front],
            "candidates": [self.details(candidate) for candidate in self.candidates],
            "fittest": self.fittest and self.fittest.id,
            "spent": {
                **asdict(spent),
                "joules": spent.joules or None,
                "training_seconds": self.training_seconds,
            },
            "data": asdict(header.data),
            "augmentation": self.ledger.augmentation and asdict(self.ledger.augmentation),
            "target": self.ledger.target and asdict(self.ledger.target),
            "table": self.ledger.verdict and asdict(self.ledger.verdict),
            "mutations": {
                name: asdict(each)
                for name, each in mutation_yields(self.candidates, header.cost).items()
            },
            "settings": header.settings,
            "environment": header.environment,
        }

    def frame(self) -> "pd.DataFrame":
        """Return one row for each candidate, at its latest stage."""
        import pandas as pd

        on_front = {candidate.id for candidate in self.front}
        return pd.DataFrame(
            {**each.summary(), **self.reliability(each), "on_front": each.id in on_front}
            for each in self.candidates
        )

    def table(self) -> "pd.DataFrame":
        """Return the run as a table of architectures, with the accuracies of the first stage."""
        import pandas as pd

        rows = [
            replace(each, stages=each.stages[:1], final=None, notes={}).summary()
            | {"train_seconds": each.stages[0].seconds}
            for each in self.candidates
            if each.stages
        ]
        table = pd.DataFrame(rows, columns=["architecture", "valid_accuracy", *_TABLE_COLUMNS])
        return table.astype(dict.fromkeys(_TABLE_COLUMNS, float))

    def reliability(self, candidate: Candidate) -> dict[str, Any]:
        """Return how far the scores in `candidate.summary()` can be trusted, as one flat row."""
        stage, final, estimator = candidate.latest_stage, candidate.final, self.estimator
        valid = stage.valid_accuracy if stage else None
        test = final.test_accuracy if final else None
        return {
            "valid_interval": None if valid is None else estimator.valid(valid).interval,
            "test_interval": None if test is None else estimator.test(test).interval,
            "assured_accuracy": None if valid is None else estimator.assured(valid),
            "at_chance": self.is_at_chance(candidate),
            "doubt": self.doubt(candidate),
        }

    def details(self, candidate: Candidate) -> dict[str, Any]:
        """Return one item of `wattnas show --json`."""
        energy, classes = candidate.latest_energy, self.header.data.classes
        recalls = candidate.final.recalls() if candidate.final else {}
        return {
            **candidate.summary(),
            **self.reliability(candidate),
            "stages": [asdict(stage) for stage in candidate.stages],
            "modules": [asdict(module) for module in candidate.modules],
            "reading": energy and asdict(energy),
            "other_readings": {
                model: [*map(asdict, each)] for model, each in candidate.other_readings.items()
            },
            "test_recall": {str(classes[index]): share for index, share in recalls.items()} or None,
        }
