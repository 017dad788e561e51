"""One run, step by step: by generation where it has them, and always by evaluation."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import pandas as pd

from wattnas.analysis.applied import applied_settings
from wattnas.analysis.rows import rows_of, stacked
from wattnas.analysis.wording import UNKNOWN, counted
from wattnas.energy.power import PowerModel
from wattnas.inference.part import PartName
from wattnas.runs.generations import generations
from wattnas.runs.mutation_yields import Yield, mutation_yields
from wattnas.runs.records import Candidate
from wattnas.runs.remarks import remarks, texts_of
from wattnas.runs.run import RunRecord

Axis = Literal["generation", "evaluation"]


@dataclass(frozen=True)
class RunStatus:
    """How far a run got. `share` is of its goal, where that is known."""

    candidates: int
    failed: int
    generations: int
    finished: bool
    share: float | None

    def __str__(self) -> str:
        parts = [counted(self.generations, "generation")] if self.generations else []
        parts.append(counted(self.candidates, "candidate"))
        return ", ".join(parts + [f"{self.failed:,} failed"] * bool(self.failed))


@dataclass(frozen=True, eq=False)
class RunHistory:
    """Run `number` of `experiment`. Its frames are made once, and must not be changed."""

    run: RunRecord
    experiment: str
    number: int = 0

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The settings that had an effect on this run."""
        return applied_settings(self.run)

    @property
    def power(self) -> PowerModel:
        """The assumptions behind this run's estimates of energy and power."""
        return self.run.ledger.power or PowerModel()

    @cached_property
    def generations(self) -> dict[int, list[Candidate]]:
        return generations(self.run.candidates)

    @cached_property
    def yields(self) -> dict[str, Yield]:
        return mutation_yields(self.run.candidates, self.run.header.cost)

    @cached_property
    def progress(self) -> RunStatus:
        run = self.run
        goal = next((each for each in reversed(run.ledger.rounds) if each.candidate is None), None)
        pairs = (
            (run.spent.seconds, goal and goal.budget),
            (len(run.candidates), goal and goal.evaluations),
            (len(self.generations), run.header.settings.get("generations")),
        )
        shares = [min(done / most, 1.0) for done, most in pairs if most]
        return RunStatus(
            candidates=len(run.candidates),
            failed=sum(bool(each.failure and not each.final) for each in run.candidates),
            generations=len(self.generations),
            finished=run.finished,
            share=1.0 if run.finished else max(shares, default=None),
        )

    def span(self, axis: Axis) -> tuple[int, int]:
        """The first and the last step."""
        if axis == "generation":
            return min(self.generations, default=0), max(self.generations, default=0)
        return 1, max(len(self.run.candidates), 1)

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """Each candidate as it stands now, which for a finalist is trained out."""
        rows = self._rows(list(self.run.candidates))
        at_chance = filter(self.run.is_at_chance, self.run.finalists)
        return rows.assign(
            on_front=rows["id"].isin([each.id for each in self.run.front]),
            finalist_at_chance=rows["id"].isin([each.id for each in at_chance]),
        )

    @cached_property
    def best(self) -> Candidate | None:
        """The front's most accurate model. If all finalists are at chance, the best of those."""
        return next(reversed(self.run.front or self._ranked_finalists), None)

    def score_texts(self, number: int, part: PartName = "full") -> tuple[str, str]:
        """A candidate's validation and test score, with their intervals and any mark of doubt."""
        candidate = self.run.candidates[number]
        stage, final = candidate.latest_stage, candidate.final
        if stage and part == "full":
            scores = stage.valid_accuracy, final.test_accuracy if final else None
        elif stage and (own := stage.parts.get(part)):
            scores = own.valid_accuracy, own.test_accuracy
        else:
            return UNKNOWN, UNKNOWN
        return texts_of(self.run, candidate, *map(_finite, scores))

    def valid_text(self, candidate: Candidate, score: float) -> str:
        """The validation score of any stage of `candidate`, in the form of `score_texts`."""
        return texts_of(self.run, candidate, _finite(score), None)[0]

    @cached_property
    def all_score_texts(self) -> list[tuple[str, str, str]]:
        """Each candidate's `score_texts`, and then its early partition's validation score."""
        ids = range(len(self.run.candidates))
        return [(*self.score_texts(at), self.score_texts(at, "early")[0]) for at in ids]

    @cached_property
    def doubts(self) -> dict[int, str]:
        """By id, why a candidate's scores may be too high. Candidates without doubt are absent."""
        return {each.id: doubt for each in self.run.candidates if (doubt := self.run.doubt(each))}

    @cached_property
    def doubt_remarks(self) -> list[str]:
        """The sentences that explain the mark of doubt, for whichever candidates carry it."""
        examples = {doubt: self.run.candidates[number] for number, doubt in self.doubts.items()}
        return [next(remarks(self.run, [each])) for each in examples.values()]

    @cached_property
    def finalist_remarks(self) -> list[str]:
        """Why no finalist beats guessing, or which finalists were still improving."""
        found = remarks(self.run, self._ranked_finalists)
        return [each for each in found if each not in self.doubt_remarks]

    @property
    def _ranked_finalists(self) -> list[Candidate]:
        """The finalists that have a score, with the most accurate last."""
        rows = self.candidates[self.candidates["finalist"]].dropna(subset="valid_accuracy")
        return [self.run.candidates[at] for at in rows.sort_values("valid_accuracy")["id"]]

    def course(self, axis: Axis, best_only: bool) -> pd.DataFrame:
        """The members of each `step` as they stood then, or only its best.

        A generation's best is its fittest. An evaluation's one member is the new candidate after
        its first stage, since later stages do not compare, and its best the most accurate so far.
        """
        if not self.run.candidates:
            return stacked([])
        if axis == "generation":
            return self._fittest if best_only else self._members
        return self._leaders if best_only else self._newcomers

    @cached_property
    def _members(self) -> pd.DataFrame:
        members = [(step, each) for step, group in self.generations.items() for each in group]
        return self._rows([each for _, each in members]).assign(step=[at for at, _ in members])

    @cached_property
    def _fittest(self) -> pd.DataFrame:
        scored = self._members[self._members["status"] == "ok"].dropna(subset="valid_accuracy")
        order = ["step", "fitness", "valid_accuracy"]
        return scored.sort_values(order, ascending=[True, False, False]).drop_duplicates("step")

    @cached_property
    def _newcomers(self) -> pd.DataFrame:
        firsts = [replace(each, stages=each.stages[:1], final=None) for each in self.run.candidates]
        rows = self._rows(firsts)
        return rows.assign(step=rows["evaluation"])

    @cached_property
    def _leaders(self) -> pd.DataFrame:
        rows = self._newcomers
        accuracy = rows["valid_accuracy"]
        leads = accuracy > accuracy.cummax().ffill().shift().fillna(-1)
        leader = rows["id"].where(leads).ffill().dropna().astype(int)
        return rows.iloc[leader.to_numpy()].assign(step=leader.index + 1).reset_index(drop=True)

    def _rows(self, candidates: list[Candidate]) -> pd.DataFrame:
        rows, estimator = rows_of(candidates, self.run.header.data.source), self.run.estimator
        return rows.assign(
            experiment=self.experiment,
            run=self.number,
            metric=estimator.metric_name,
            valid_decimals=estimator.decimals,
            test_decimals=estimator.test(0).decimals,
            doubted=rows["id"].isin(list(self.doubts)),
        )


def _finite(score: float | None) -> float | None:
    return score if score is not None and math.isfinite(score) else None
