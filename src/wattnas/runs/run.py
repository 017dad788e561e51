"""A run, read back."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from wattnas.energy.reading import ESTIMATE, Spending
from wattnas.errors import UserError
from wattnas.runs.folder import read_run
from wattnas.runs.front import front_of
from wattnas.runs.ledger import Header, Ledger
from wattnas.runs.mutation_yields import mutation_yields
from wattnas.runs.records import Candidate, Limits

if TYPE_CHECKING:
    import pandas as pd

_TABLE_COLUMNS = (
    "joules_per_image",
    "seconds_per_image",
    "watts",
    "macs",
    "parameters",
    "train_seconds",
)


@dataclass(frozen=True)
class Run:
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
        """Until then the front is provisional."""
        rounds = self.ledger.rounds
        searches = [each for each in rounds if each.subject is None]
        return searches[-1].finished if searches else any(each.finished for each in rounds)

    @cached_property
    def front(self) -> list[Candidate]:
        finalists = [candidate for candidate in self.candidates if candidate.final]
        cost, limits = self.header.cost, self.header.limits
        if not (self.finished and finalists):
            return front_of(self.candidates, cost, limits)
        # Every finalist was within the limits when it was chosen. If a later timing puts all of
        # them over, they are still the closest there is.
        return front_of(finalists, cost, limits) or front_of(finalists, cost, Limits())

    @property
    def fittest(self) -> Candidate | None:
        """Within the limits, where the strategy goes by a fitness. It need not be on the front."""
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
        """What all commands together have spent on the run."""
        rounds = self.ledger.rounds
        sources = {each.energy_source for each in rounds}
        return Spending(
            joules=sum(each.joules for each in rounds),
            seconds=sum(each.seconds for each in rounds),
            source=sources.pop() if len(sources) == 1 else ESTIMATE,
        )

    @property
    def training_seconds(self) -> float:
        """Summed over workers; in a table search, over the rows that state it."""
        return sum(each.training_seconds for each in self.ledger.rounds)

    def summary(self) -> dict[str, Any]:
        """All that `wattnas show --json` prints."""
        header, spent = self.header, self.spent
        return {
            "provisional": not self.finished,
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
            "table": self.ledger.verdict and asdict(self.ledger.verdict),
            "mutations": {
                name: asdict(each)
                for name, each in mutation_yields(self.candidates, header.cost).items()
            },
            "settings": header.settings,
            "environment": header.environment,
        }

    def frame(self) -> "pd.DataFrame":
        """One row for each candidate, at its latest stage."""
        import pandas as pd

        on_front = {candidate.id for candidate in self.front}
        return pd.DataFrame({**c.summary(), "on_front": c.id in on_front} for c in self.candidates)

    def table(self) -> "pd.DataFrame":
        """The run as a table of architectures, with the accuracies of the first stage."""
        import pandas as pd

        rows = [
            {
                "architecture": candidate.design.architecture,
                "valid_accuracy": candidate.stages[0].valid_accuracy,
                "joules_per_image": candidate.energy and candidate.energy.joules_per_image,
                "seconds_per_image": candidate.energy and candidate.energy.seconds_per_image,
                "watts": candidate.energy and candidate.energy.watts,
                "macs": candidate.design.macs,
                "parameters": candidate.design.parameters,
                "train_seconds": candidate.stages[0].seconds,
            }
            for candidate in self.candidates
            if candidate.stages
        ]
        table = pd.DataFrame(rows, columns=["architecture", "valid_accuracy", *_TABLE_COLUMNS])
        return table.astype(dict.fromkeys(_TABLE_COLUMNS, float))

    def details(self, candidate: Candidate) -> dict[str, Any]:
        """One item of `wattnas show --json`."""
        energy, classes = candidate.latest_energy, self.header.data.classes
        recalls = candidate.final.recalls() if candidate.final else {}
        return {
            **candidate.summary(),
            "stages": [asdict(stage) for stage in candidate.stages],
            "modules": [asdict(module) for module in candidate.modules],
            "reading": energy and asdict(energy),
            "test_recall": {str(classes[index]): share for index, share in recalls.items()} or None,
        }
