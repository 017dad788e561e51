"""The genes with which a rule meets a series of goals.

This is an Earley parser, so recursion and empty alternatives need no special care. Keys come in
any order, so its place in the input is not a token but a goal and the keys that are still wrong.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from wattnas.errors import UserError
from wattnas.spaces.derivation.goals import Goal
from wattnas.spaces.derivation.obstacles import Obstacles, Offer
from wattnas.spaces.genes import Gene, Genes
from wattnas.spaces.grammar import Grammar, Reference
from wattnas.spaces.parameter import Parameter

MAX_STEPS = 1_000_000
"""For one phenotype. A layer of an ordinary grammar takes about a hundred."""


class PartialMatch(NamedTuple):
    """The goal that is being spelled, and its keys that are wrong or missing so far."""

    position: int
    wrong: frozenset[str] = frozenset()


_Trail = tuple[tuple[str, Gene], ...]
"""Rules with their genes, in the order of expansion."""


@dataclass(frozen=True)
class _Item:
    """An alternative that began at `start`, and has come to `now` with `done` of its symbols."""

    rule: str
    choice: int
    done: int
    start: PartialMatch
    now: PartialMatch
    values: tuple[tuple[float, ...], ...] = field(default=(), compare=False)
    trail: _Trail = field(default=(), compare=False)

    def advanced(
        self, now: PartialMatch, values: tuple[float, ...] = (), trail: _Trail = ()
    ) -> "_Item":
        numbers = (*self.values, values) if values else self.values
        done = self.done + 1
        return _Item(self.rule, self.choice, done, self.start, now, numbers, self.trail + trail)


class StepCounter:
    """Counts the steps of one derivation, and ends it when there are too many."""

    def __init__(self, grammar: Grammar) -> None:
        self._name, self._steps = grammar.name, 0

    def count_step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise UserError(
                f"{self._name} has too many ways to begin this network to try them all. "
                "Give it rules that spell one layer each."
            )


@dataclass
class Matcher:
    """Matches `goals` from `first` on. `last_layer` is what the bound `x` stands for."""

    grammar: Grammar
    goals: Sequence[Goal]
    first: int
    last_layer: int
    rng: Random
    counter: StepCounter
    obstacles: Obstacles

    def __post_init__(self) -> None:
        self._offers: defaultdict[int, dict[str, list[Offer]]] = defaultdict(dict)
        self._misses: dict[PartialMatch, None] = {}

    def match(self, rules: Sequence[str], start: PartialMatch) -> dict[int, tuple[Genes, ...]]:
        """Genes for each of `rules` in turn, by the position of the last goal that they meet."""
        reached: dict[PartialMatch, tuple[Genes, ...]] = {start: ()}
        for rule in rules:
            reached = {
                end: (*earlier, _genes(rule, trail))
                for now, earlier in reached.items()
                for end, trail in self._expansions(rule, now).items()
            }
        self._misses.update(dict.fromkeys(end for end in reached if end.wrong))
        for at, keys in self._misses:
            self.obstacles.wrong_keys(at, self.goals[at - self.first], keys, self._offers[at])
        return {end.position: genes for end, genes in reached.items() if not end.wrong}

    def _expansions(self, rule: str, start: PartialMatch) -> dict[PartialMatch, _Trail]:
        """Everywhere that `rule` can lead, each with one way to get there."""
        waiting: dict[tuple[str, PartialMatch], list[_Item]] = {(rule, start): []}
        ends: defaultdict[tuple[str, PartialMatch], dict[PartialMatch, _Trail]] = defaultdict(dict)
        agenda, seen = deque(self._alternatives(rule, start)), set[_Item]()
        while agenda:
            self.counter.count_step()
            if (item := agenda.popleft()) in seen:
                continue
            seen.add(item)
            symbols = self.grammar.rules[item.rule][item.choice]
            if item.done == len(symbols):
                call = (item.rule, item.start)
                trail = ((item.rule, Gene(item.choice, item.values)), *item.trail)
                if ends[call].setdefault(item.now, trail) is trail:
                    agenda += (caller.advanced(item.now, trail=trail) for caller in waiting[call])
            elif isinstance(symbol := symbols[item.done], Reference):
                call = (symbol.rule, item.now)
                if call not in waiting:
                    agenda += self._alternatives(*call)
                waiting.setdefault(call, []).append(item)
                agenda += (item.advanced(end, trail=trail) for end, trail in ends[call].items())
            else:
                agenda += self._read(item, symbol)
        return ends[rule, start]

    def _alternatives(self, rule: str, start: PartialMatch) -> Iterator[_Item]:
        choices = range(len(self.grammar.rules[rule]))
        return (_Item(rule, choice, 0, start, start) for choice in choices)

    def _read(self, item: _Item, symbol: Parameter | str) -> Iterator[_Item]:
        """`item` after one more token, unless that is a dead end."""
        position, wrong = item.now
        if isinstance(symbol, str) and symbol.startswith("layer:"):
            yield from map(item.advanced, self._next_layer(item.now, symbol.removeprefix("layer:")))
            return
        if position < self.first:
            return
        goal = self.goals[position - self.first]
        values = self._values(symbol, goal) if isinstance(symbol, Parameter) else ()
        token = symbol if isinstance(symbol, str) else symbol.spell(values, self.last_layer)
        key, _, value = token.partition(":")
        key = goal.aliases.get(key, key)
        offer = value if isinstance(symbol, str) else symbol
        self._offers[position].setdefault(key, []).append(offer)
        wrong -= goal.settled_by(key)
        if goal.accepts(key, value):
            yield item.advanced(PartialMatch(position, wrong), values)
        elif key == "learning":  # another optimiser's ranges would only blur the message
            self._misses[PartialMatch(position, wrong | {key})] = None
        else:
            yield item.advanced(PartialMatch(position, wrong | {key}), values)

    def _next_layer(self, now: PartialMatch, kind: str) -> Iterator[PartialMatch]:
        position = now.position + 1
        if now.wrong:
            self._misses[now] = None
        elif position - self.first < len(self.goals):
            goal = self.goals[position - self.first]
            if kind == goal.kind:
                yield PartialMatch(position, goal.required)
            else:
                self.obstacles.other_kind(position, kind)

    def _values(self, parameter: Parameter, goal: Goal) -> tuple[float, ...]:
        """As near to the goal as the parameter can come; at random if the goal has no value."""
        numbers = goal.numbers(goal.aliases.get(parameter.name, parameter.name))
        if len(numbers) != parameter.count:
            return tuple(parameter.draw(self.rng) for _ in range(parameter.count))
        return tuple(parameter.nearest(number, self.last_layer) for number in numbers)


def _genes(start: str, trail: _Trail) -> Genes:
    table = defaultdict(list)
    for rule, gene in trail:
        table[rule].append(gene)
    return Genes(start, {rule: tuple(genes) for rule, genes in table.items()})
