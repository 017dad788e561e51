"""The first part of a round: a strategy proposes, and an evaluator scores."""

import logging
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from random import Random

from wattnas.budget.clock import Clock, evaluations_in
from wattnas.engine.evaluator import START_MODEL_ID, Evaluation, Evaluator
from wattnas.engine.families import places_on_the_front, with_the_best_cut
from wattnas.engine.objective import best_first, projected_points
from wattnas.engine.situation import Situation
from wattnas.engine.strategies.base import Proposal, Strategy
from wattnas.errors import UserError
from wattnas.runs.folder import stage_weights
from wattnas.runs.journal import Journal
from wattnas.runs.records import Candidate
from wattnas.spaces.space import Space
from wattnas.workers.loop import Work, drive

logger = logging.getLogger(__name__)

MOST_FAILURES_IN_A_ROW = 10
_WEIGHTS_KEPT = 48
_WORKERS_FOR_EACH_SWEEP = 8  # With more workers, old weights are deleted only every few results.
_UNNUMBERED = -1  # A candidate gets its id with its first result, so that ids have no gaps.


class Exploration:
    def __init__(
        self, journal: Journal, clock: Clock, strategy: Strategy, space: Space, evaluator: Evaluator
    ) -> None:
        self._journal, self._clock, self._strategy = journal, clock, strategy
        self._space, self._evaluator = space, evaluator
        self._running: list[Candidate] = []
        self._candidates: list[Candidate] = []
        self._seen: set[Hashable] = set()
        self._results = self._failures_in_a_row = self._unswept = self._begun = 0

    def begin_with(self, evaluate: Callable[[], Evaluation]) -> None:
        """Evaluate the start model and record it as candidate 0. It may be over the limits."""
        candidate, weights = evaluate()
        if candidate.failure:
            raise UserError(f"The model to start from failed: {candidate.failure}.")
        self._store(candidate, weights)

    def run(self) -> None:
        self._clock.enter("searching")
        if self._clock.round.ready_after is None:
            self._clock.change(ready_after=self._clock.round.seconds)
        # After a move to another target, the candidates' new costs may change their fitness.
        scored = [each for each in self._journal.candidates if each.stages and each.energy]
        self._journal.put(*map(self._with_fitness, scored))
        for candidate in self._journal.candidates:
            self._remember(candidate)
        self._begun = evaluations_in(self._journal)
        drive(self._next_work, lambda: self._evaluator.capacity, self._clock.tick)
        start_models = bool(self._strategy.settings.start_from)
        if not self._journal.snapshot().front and len(self._situation().scored) <= start_models:
            raise self._no_result_error()
        self._warn_if_limits_ended_it()

    def finalists(self, count: int) -> list[Candidate]:
        situation = self._situation()
        finalists = self._strategy.finalists(situation, places_on_the_front(situation, count))
        return with_the_best_cut(situation, finalists)

    def _situation(self) -> Situation:
        return Situation(
            candidates=tuple(self._candidates),
            running=tuple(self._running),
            seen=self._seen,
            rng=Random(f"{self._strategy.settings.seed}:{len(self._running) + self._results}"),
            cost=self._journal.header.cost,
            limits=self._journal.header.limits,
            space=self._space,
            evaluator=self._evaluator,
        )

    def _next_work(self) -> Work[Evaluation] | None:
        situation = self._situation()
        # However late it is, a run has to end with a model.
        if self._evaluator.seconds_left() <= 0 and (situation.scored or situation.running):
            return None
        choice = self._strategy.propose(situation)
        if not isinstance(choice, Proposal | Candidate | None):
            raise UserError(
                f"The strategy {self._strategy.name} proposed a {type(choice).__name__}. "
                "Return Proposal(design), a candidate or None."
            )
        if isinstance(choice, Proposal):
            choice = self._new_candidate(choice, situation)
        if choice is None:
            return None
        self._running.append(choice)
        self._seen.add(self._space.identity(choice.design))
        evaluate = self._evaluator.plan(choice, seed=situation.rng.getrandbits(32))
        return Work(evaluate, partial(self._record, choice))

    def _new_candidate(self, proposal: Proposal, situation: Situation) -> Candidate | None:
        if self._begun >= (self._clock.round.evaluations or float("inf")):
            return None
        if not situation.admits(proposal.design):
            raise UserError(
                f"The strategy {self._strategy.name} proposed a design that is known or too "
                "large. Check each one with situation.admits()."
            )
        self._begun += 1
        parent = proposal.parent.id if proposal.parent else None
        design, generation = proposal.design, proposal.generation
        return Candidate(_UNNUMBERED, design, parent, proposal.notes, generation=generation)

    def _record(self, before: Candidate, evaluation: Evaluation) -> None:
        self._running.remove(before)
        candidate, weights = evaluation
        if candidate.id == _UNNUMBERED:
            candidate = replace(candidate, id=len(self._journal.candidates))
        else:
            candidate = replace(candidate, final=self._journal.candidates[candidate.id].final)
        self._store(*self._no_worse_than(before, candidate, weights))

        self._failures_in_a_row = self._failures_in_a_row + 1 if candidate.failure else 0
        if candidate.failure:
            logger.info("Candidate %d failed (%s).", candidate.id, candidate.failure)
        if self._failures_in_a_row >= MOST_FAILURES_IN_A_ROW:
            raise UserError(
                f"{MOST_FAILURES_IN_A_ROW} candidates in a row failed. The last reason was: "
                f"{candidate.failure}. Check the grammar's sizes and learning rates."
            )

    def _no_worse_than(
        self, before: Candidate, now: Candidate, weights: bytes | None
    ) -> Evaluation:
        """Keep the earlier model if a further stage failed or lowered its fitness."""
        fitness = before.stages[-1].fitness if before.stages else None
        is_worse = fitness is not None and (
            now.failure or (self._with_fitness(now).stages[-1].fitness or 0) < fitness
        )
        if not is_worse or not (earlier := self._journal.read(stage_weights(before))):
            return now, weights
        kept = before.stages[-1]
        spent = replace(kept, seconds=0.0, losses=()) if now.failure else now.stages[-1]
        stage = replace(spent, valid_accuracy=kept.valid_accuracy, parts=kept.parts)
        return replace(before, stages=(*before.stages, stage), final=now.final), earlier

    def _store(self, candidate: Candidate, weights: bytes | None) -> None:
        if not candidate.failure:
            after = len(self._journal.candidates)
            candidate = candidate.restaged(after=after, generation=candidate.generation)
            candidate = self._with_fitness(candidate)
            self._clock.add_training(candidate.stages[-1].seconds or 0.0)
        self._remember(candidate)
        if weights:
            self._journal.write({stage_weights(candidate): weights})
            self._journal.commit(candidate)
            self._unswept += 1
            if self._unswept * _WORKERS_FOR_EACH_SWEEP >= self._evaluator.capacity:
                self._forget_weights()
        else:
            self._journal.put(candidate)  # A look-up is quicker than a write to disk.

    def _remember(self, candidate: Candidate) -> None:
        """Add or replace `candidate` in what strategies see, which excludes its final results."""
        self._seen.add(self._space.identity(candidate.design))
        place = slice(candidate.id, candidate.id + 1)
        self._results += _results(candidate) - sum(map(_results, self._candidates[place]))
        self._candidates[place] = [replace(candidate, final=None) if candidate.final else candidate]

    def _with_fitness(self, candidate: Candidate) -> Candidate:
        return candidate.restaged(fitness=self._strategy.fitness(replace(candidate, final=None)))

    def _forget_weights(self) -> None:
        """Delete the weights of candidates far behind the front, so that disk use stays flat."""
        self._unswept = 0
        situation = self._situation()
        best = best_first(projected_points(situation.scored, situation.cost), _WEIGHTS_KEPT)
        kept = [situation.scored[index] for index in best]
        if self._strategy.settings.start_from:
            kept.append(situation.candidates[START_MODEL_ID])
        self._journal.keep_weights_of([*kept, *self._strategy.needs_weights_of(situation)])

    def _warn_if_limits_ended_it(self) -> None:
        wanted, settings = self._clock.round.evaluations or 0, self._strategy.settings
        has_another_end = self._space.size or settings.generations or settings.max_epochs
        if self._begun < wanted and self._journal.header.limits.given() and not has_another_end:
            logger.warning(
                f"The search ends after {self._begun} of {wanted} evaluations, as it finds no "
                "further network within the limits."
            )

    def _no_result_error(self) -> UserError:
        if failures := [each.failure for each in self._journal.candidates if each.failure]:
            return UserError(f"Every candidate failed. The last reason was: {failures[-1]}.")
        smallest = self._situation().closest_to_admitted()
        return UserError(
            f"No network fits the limits: the smallest that was found has {smallest.macs:,} "
            f"multiply-accumulates and {smallest.parameters:,} parameters, and takes "
            f"{self._evaluator.usage(smallest):.3g} times what is allowed. Raise the limit."
        )


def _results(candidate: Candidate) -> int:
    return len(candidate.stages) + bool(candidate.failure)
