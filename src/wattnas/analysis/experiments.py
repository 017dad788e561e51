"""Repeated runs of one search, and the part of them that a figure shows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from wattnas.analysis.differences import mismatches
from wattnas.analysis.history import Axis, RunHistory
from wattnas.analysis.metrics import COSTS, Metric
from wattnas.analysis.rows import stacked
from wattnas.analysis.wording import counted, quantity
from wattnas.energy.reading import ESTIMATE
from wattnas.runs.remarks import legend


@dataclass(frozen=True)
class Experiment:
    """`runs` could be read. For each that could not, `damaged` has the reason."""

    title: str
    runs: Sequence[RunHistory]
    damaged: Mapping[int, str] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that applied to its first run."""
        return self.runs[0].settings if self.runs else {}

    def named(self, title: str) -> "Experiment":
        runs = [replace(run, experiment=title) for run in self.runs]
        return Experiment(title, runs, self.damaged)

    def span(self, axis: Axis) -> tuple[int, int]:
        """The first and the last step of any run."""
        spans = [each.span(axis) for each in self.runs if each.run.candidates] or [(0, 0)]
        return min(first for first, _ in spans), max(last for _, last in spans)

    def messages(self) -> Iterator[str]:
        """What a reader has to know before trusting its figures."""
        for number, reason in self.damaged.items():
            yield f"Run {number} of {self.title} cannot be read. {reason}"
        unfinished = []
        for each in self.runs:
            name, progress = f"Run {each.number} of {self.title}", each.progress
            if not progress.candidates:
                yield f"{name} has no candidates yet."
            elif progress.failed == progress.candidates:
                last = each.run.candidates[-1].failure
                yield f"{name} has only failed candidates. The last failed so: {last}"
            elif not progress.finished:
                unfinished.append(str(each.number))
            elif not each.run.front:
                yield from (f"{name} has an empty front. {why}" for why in each.finalist_remarks)
        if len(unfinished) == 1:
            yield f"Run {unfinished[0]} of {self.title} is unfinished, so its front is provisional."
        elif unfinished:
            numbers = ", ".join(unfinished)
            yield f"Runs {numbers} of {self.title} are unfinished, so their fronts are provisional."
        yield from dict.fromkeys(remark for each in self.runs for remark in each.doubt_remarks)
        yield from dict.fromkeys(
            f"The search skipped {counted(data.skipped_files, 'file')} of {data.source}. "
            "`wattnas data` names each."
            for data in (each.run.header.data for each in self.runs)
            if data.skipped_files
        )


def common_axis(experiments: Sequence[Experiment]) -> Axis:
    """Return generations if every run that has begun has them, and else evaluations."""
    begun = [run for each in experiments for run in each.runs if run.run.candidates]
    return "generation" if begun and all(run.generations for run in begun) else "evaluation"


def common_cost(runs: Sequence[RunHistory]) -> Metric | None:
    """What the runs were to keep low, or else the first cost that they all have on record."""
    scored = [each for each in runs if each.best]
    sought = dict.fromkeys(COSTS.get(each.run.header.cost) for each in scored)
    for metric in filter(None, (*sought, *COSTS.values())):
        if all((each.candidates[metric.key] > 0).any() for each in scored):
            return metric
    return None


def messages(experiments: Sequence[Experiment]) -> list[str]:
    """Return each experiment's messages, and what stands in the way of comparing their runs."""
    own = dict.fromkeys(message for each in experiments for message in each.messages())
    return [*own, *mismatches({each.title: each.runs for each in experiments})]


def power_legend(runs: Sequence[RunHistory]) -> str:
    """Return what these runs' estimated watts assume, or nothing if they have none."""
    estimated = (each for each in runs if each.candidates["energy_source"].eq(ESTIMATE).any())
    machines = dict.fromkeys(
        f"idles at {quantity(each.power.idle_watts, 'W')} and serves "
        f"{each.power.images_per_second:,g} images a second"
        for each in estimated
    )
    if not machines:
        return ""
    return (
        f"Estimated power is that of a machine that {', or '.join(machines)}, "
        "so it is not energy divided by time."
    )


def legends(runs: Sequence[RunHistory]) -> str:
    """What the scores of these runs are: once if they agree, and else for each experiment."""
    found = dict.fromkeys(
        (each.experiment, legend(each.run)) for each in runs if each.run.candidates
    )
    if len(texts := {text for _, text in found}) == 1:
        return texts.pop()
    return " ".join(f"{title}: {text}" for title, text in found)


def front_remarks(runs: Sequence[RunHistory]) -> list[str]:
    """The remarks on these runs' finalists. Those on an empty front are among the `messages`."""
    return [
        f"Run {each.number} of {each.experiment}: {remark}"
        for each in runs
        if each.run.front
        for remark in each.finalist_remarks
    ]


@dataclass(frozen=True)
class Selection:
    """Some runs and steps of an experiment. None stands for all."""

    experiment: Experiment
    axis: Axis
    best_only: bool = True
    numbers: Collection[int] | None = None
    span: tuple[int, int] | None = None

    @property
    def title(self) -> str:
        return self.experiment.title

    @property
    def runs(self) -> list[RunHistory]:
        chosen = self.numbers
        return [each for each in self.experiment.runs if chosen is None or each.number in chosen]

    @cached_property
    def course(self) -> pd.DataFrame:
        """The members of each step, as in `RunHistory.course`."""
        rows = stacked(map(self._course_of, self.runs))
        return rows[rows["step"].between(*self.span)] if self.span else rows

    @property
    def carries_runs(self) -> bool:
        """Whether some run ends before the others, and is carried forward in `course`."""
        ends = {each.span(self.axis)[1] for each in self.runs if each.run.candidates}
        # One new candidate says too little about a run to stand for it.
        return len(ends) > 1 and (self.best_only or self.axis == "generation")

    def _course_of(self, history: RunHistory) -> pd.DataFrame:
        """Repeat a shorter run's last step, or the mean would jump wherever a run ends."""
        rows = history.course(self.axis, self.best_only)
        if rows.empty or not self.carries_runs:
            return rows
        last, end = rows["step"].max(), max(each.span(self.axis)[1] for each in self.runs)
        later = pd.DataFrame({"step": range(last + 1, end + 1)})
        members = rows[rows["step"] == last].drop(columns="step")
        return stacked([rows, later.merge(members, how="cross")])

    @cached_property
    def all_candidates(self) -> pd.DataFrame:
        """The candidates of the chosen runs, whatever their step."""
        return stacked(each.candidates for each in self.runs)

    @property
    def candidates(self) -> pd.DataFrame:
        """The candidates that were born in the chosen steps, as they stand now."""
        rows = self.all_candidates
        return rows[rows[self.axis].between(*self.span)] if self.span else rows

    @property
    def members(self) -> str:
        """What `course` holds, in words."""
        if self.axis == "generation":
            return "each generation's fittest" if self.best_only else "all individuals"
        who = "the most accurate so far" if self.best_only else "each new candidate"
        trained = any(each.run.header.data.resize or each.generations for each in self.runs)
        return who + ", after the first stage of training" * trained
