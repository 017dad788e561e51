"""Fast-DENSER's (1+λ) evolution strategy, with the additions of the Cortês thesis."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from wattnas.engine.evaluator import START_MODEL_ID
from wattnas.engine.fitness import fitness_function
from wattnas.engine.module_archive import ModuleArchive
from wattnas.engine.objective import Points, points_at
from wattnas.engine.situation import Situation
from wattnas.engine.strategies.base import Proposal, Strategy
from wattnas.errors import UserError, suggest
from wattnas.runs.generations import generations
from wattnas.runs.records import Candidate
from wattnas.settings.model import Settings
from wattnas.spaces.breeding import RATES, Offspring
from wattnas.spaces.grammar_space import GrammarSpace, genotype_of
from wattnas.spaces.mutations import MUTATIONS
from wattnas.spaces.space import Design

_MOST_CHALLENGERS = 2


class Denser(Strategy):
    """A generation trains λ offspring of one parent, and then the best as long as the leader.

    The parent keeps its score, and one of the λ may be the parent itself, trained for longer.
    """

    name = "denser"
    equal_stages = True
    inherits = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._fitness = fitness_function(settings)
        self._rates = RATES | settings.mutations
        for name in sorted(self._rates.keys() - (known := RATES | MUTATIONS)):
            raise UserError(f"There is no mutation named {name}. {suggest(name, known)}")

    def propose(self, situation: Situation) -> Proposal | Candidate | None:
        history = generations(situation.candidates)
        everyone = (*situation.candidates, *situation.running)
        now = max((each.generation or 0 for each in everyone), default=0)
        start_models = [situation.candidates[START_MODEL_ID]] if self.settings.start_from else []
        parent = self._survivor(history.get(now - 1, start_models), situation)
        return (
            self._offspring(now, parent, situation)
            or self._challenger(now, history.get(now, ()), situation)
            or self._start_next(now, history.get(now, ()), situation)
        )

    def fitness(self, candidate: Candidate) -> float:
        return self._fitness(candidate.summary())

    def projections(self, situation: Situation) -> Points:
        return points_at(-1, situation.scored, situation.cost)

    def finalists(self, situation: Situation, count: int) -> list[Candidate]:
        """Return the fittest candidate, followed by candidates of the front."""
        fittest = max(situation.scored, key=_latest_fitness)
        others = super().finalists(situation, count)
        return [fittest, *(each for each in others if each is not fittest)][:count]

    def needs_weights_of(self, situation: Situation) -> Iterable[Candidate]:
        history = generations(situation.candidates)
        for number in sorted(history)[-2:]:
            yield from (situation.candidates[member.id] for member in history[number])
        if situation.scored:
            yield max(situation.scored, key=_latest_fitness)

    def _survivor(self, members: Sequence[Candidate], situation: Situation) -> Candidate | None:
        """Return the current record of the fittest member. The oldest member wins a tie."""
        scored = replace(situation, candidates=members).scored
        return situation.candidates[max(scored, key=_latest_fitness).id] if scored else None

    def _offspring(
        self, generation: int, parent: Candidate | None, situation: Situation
    ) -> Proposal | Candidate | None:
        born = sum(each.born == generation for each in situation.candidates)
        born += sum(not each.stages for each in situation.running)
        trained_longer = parent is not None and (
            parent.generation == generation
            or any(each.id == parent.id for each in situation.running)
        )
        if born + trained_longer >= self.settings.offspring:
            return None
        is_due = not trained_longer and self._trains_longer(generation)
        if is_due and parent and situation.can_continue(parent):
            return replace(parent, generation=generation)
        design = (parent and self._mutant(parent, situation)) or situation.sample()
        return Proposal(design, parent, generation=generation) if design else None

    def _trains_longer(self, generation: int) -> bool:
        """Return whether any offspring draws `train_longer`. The parent trains on only once."""
        rng, rate = Random(f"{self.settings.seed}/{generation}"), self._rates["train_longer"]
        return any(rng.random() < rate for _ in range(self.settings.offspring))

    def _mutant(self, parent: Candidate, situation: Situation) -> Design | None:
        space, rng = situation.space, situation.rng
        if not isinstance(space, GrammarSpace):
            return situation.mutant(parent)
        from_archive = partial(ModuleArchive(situation.candidates).draw, rng)

        def mutated() -> Design:
            child = Offspring(genotype_of(parent.design), space.grammar, self._rates, rng)
            if self.settings.module_archive:
                child.mutate_modules(from_archive)
            child.mutate_layers()
            return replace(space.design(child.genotype), mutations=tuple(child.mutations))

        return situation.first_admitted(mutated)

    def _challenger(
        self, generation: int, members: Sequence[Candidate], situation: Situation
    ) -> Candidate | None:
        """Return one of the best offspring that has had less training than the leader."""
        offspring = [each for each in members if each.born == generation and each.stages]
        leader = self._survivor(members, situation)
        if not leader or any(each.born != generation for each in situation.running):
            return None
        offspring.sort(key=lambda each: each.stages[0].fitness or 0, reverse=True)
        for each in offspring[: min(situation.evaluator.capacity, _MOST_CHALLENGERS)]:
            if len(each.stages) < len(leader.stages) and situation.can_continue(each):
                return each
        return None

    def _start_next(
        self, generation: int, members: Sequence[Candidate], situation: Situation
    ) -> Proposal | Candidate | None:
        settings = self.settings
        epochs = sum(each.stages[-1].epochs or 0 for each in situation.candidates if each.stages)
        if (
            situation.running
            or generation + 1 >= (settings.generations or float("inf"))
            or epochs >= (settings.max_epochs or float("inf"))
        ):
            return None
        return self._offspring(generation + 1, self._survivor(members, situation), situation)


def _latest_fitness(candidate: Candidate) -> float:
    return candidate.stages[-1].fitness or 0.0
