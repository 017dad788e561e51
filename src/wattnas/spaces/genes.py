"""The inner part of a genotype: dynamic structured grammatical evolution (DSGE)."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import Self

from wattnas.architecture.phenotype import TooLongError
from wattnas.spaces.grammar import MAX_SYMBOLS, Grammar, Reference, Symbol
from wattnas.spaces.parameter import Parameter

MAX_EXPANSION = 5 * MAX_SYMBOLS
"""This exceeds `MAX_SYMBOLS`, since each symbol that is open at that limit must still expand."""

_WIDTHS = ("num-filters", "num-units")


@dataclass(frozen=True)
class Gene:
    """One expansion of a rule: the alternative, and the values of its parameters in order."""

    choice: int
    values: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Genes:
    """All that one expansion of `start` needs: for each rule, a gene each time it is reached.

    Genes that are no longer reached stay, and come back when a mutation reaches them again.
    """

    start: str
    table: dict[str, tuple[Gene, ...]]

    @classmethod
    def draw(cls, start: str, grammar: Grammar, rng: Random) -> Self:
        return cls(start, {})._completed(grammar, rng)

    def spell(self, grammar: Grammar, last_layer: int) -> str:
        """The phenotype tokens. `last_layer` is what the bound `x` stands for."""
        tokens = []
        for symbol, values in _expand(self.start, dict(self.table), grammar):
            if isinstance(symbol, Parameter):
                tokens.append(symbol.spell(values, last_layer))
            elif isinstance(symbol, str):
                tokens.append(symbol)
        return " ".join(tokens)

    def mutated(self, grammar: Grammar, rng: Random) -> Self:
        """One alternative or number changed, in a gene that is in use; unchanged if none can."""
        symbols = (symbol for symbol, _ in _expand(self.start, dict(self.table), grammar))
        reached = Counter(symbol.rule for symbol in symbols if isinstance(symbol, Reference))
        open_to_change = [
            (rule, index)
            for rule, count in reached.items()
            for index, gene in enumerate(self.table[rule][:count])
            if gene.values or len(set(grammar.rules[rule])) > 1
        ]
        if not open_to_change:
            return self
        rule, index = rng.choice(open_to_change)
        genes = list(self.table[rule])
        genes[index] = _mutate(genes[index], rule, grammar, rng)
        return replace(self, table={**self.table, rule: tuple(genes)})._completed(grammar, rng)

    def narrowed(self, factor: float, grammar: Grammar) -> Self:
        """With each number of filters or units as near to `factor` times itself as it can be."""

        def is_width(parameter: Parameter) -> bool:
            return parameter.name.replace("_", "-") in _WIDTHS

        def narrow(gene: Gene, rule: str) -> Gene:
            values = (
                tuple(each.nearest(n * factor) if is_width(each) else n for n in numbers)
                for each, numbers in zip(
                    _parameters(gene.choice, rule, grammar), gene.values, strict=True
                )
            )
            return Gene(gene.choice, tuple(values))

        table = {
            rule: tuple(narrow(each, rule) for each in genes) for rule, genes in self.table.items()
        }
        return replace(self, table=table)

    def _completed(self, grammar: Grammar, rng: Random) -> Self:
        table = dict(self.table)
        for _ in _expand(self.start, table, grammar, rng):
            pass
        return replace(self, table=table)


def _expand(
    start: str, table: dict[str, tuple[Gene, ...]], grammar: Grammar, rng: Random | None = None
) -> Iterator[tuple[Symbol, tuple[float, ...]]]:
    """Every symbol, depth first, with a parameter's values. `rng` adds missing genes to `table`."""
    used: Counter[str] = Counter()
    stack: list[tuple[Symbol, tuple[float, ...]]] = [(Reference(start), ())]
    produced = 0
    while stack:
        yield (entry := stack.pop())
        if not isinstance(entry[0], Reference):
            continue
        rule = entry[0].rule
        genes, index = table.get(rule, ()), used[rule]
        used[rule] += 1
        if rng and index == len(genes):
            runaway = produced > MAX_SYMBOLS
            choice = grammar.shortest[rule] if runaway else rng.randrange(len(grammar.rules[rule]))
            genes = table[rule] = (*genes, _fresh(choice, rule, grammar, rng))
        values = iter(genes[index].values)
        symbols = grammar.rules[rule][genes[index].choice]
        if (produced := produced + len(symbols)) > MAX_EXPANSION:
            raise TooLongError(
                f"<{start}> expands to over {MAX_EXPANSION:,} symbols. Make it recurse less."
            )
        stack += reversed([(s, next(values) if isinstance(s, Parameter) else ()) for s in symbols])


def _parameters(choice: int, rule: str, grammar: Grammar) -> list[Parameter]:
    return [symbol for symbol in grammar.rules[rule][choice] if isinstance(symbol, Parameter)]


def _fresh(choice: int, rule: str, grammar: Grammar, rng: Random, old: Gene | None = None) -> Gene:
    """A gene for `choice`. A parameter that it shares with `old` keeps its values."""
    kept = dict(zip(_parameters(old.choice, rule, grammar), old.values, strict=True)) if old else {}
    values = tuple(
        kept.get(parameter) or tuple(parameter.draw(rng) for _ in range(parameter.count))
        for parameter in _parameters(choice, rule, grammar)
    )
    return Gene(choice, values)


def _mutate(gene: Gene, rule: str, grammar: Grammar, rng: Random) -> Gene:
    alternatives = grammar.rules[rule]
    others = [i for i, symbols in enumerate(alternatives) if symbols != alternatives[gene.choice]]
    if others and (not gene.values or rng.random() < 1 / 3):
        return _fresh(rng.choice(others), rule, grammar, rng, old=gene)
    values = [list(numbers) for numbers in gene.values]
    which = rng.randrange(len(values))
    place = rng.randrange(len(values[which]))
    parameter = _parameters(gene.choice, rule, grammar)[which]
    values[which][place] = parameter.nudge(values[which][place], rng)
    return Gene(gene.choice, tuple(map(tuple, values)))
