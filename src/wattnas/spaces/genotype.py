"""The outer part of a genotype: modules of layers, then the output and the macro blocks."""

import re
from dataclasses import dataclass, replace
from random import Random
from typing import Annotated, Self

from pydantic import ConfigDict, Field, TypeAdapter

from wattnas.architecture.phenotype import IMAGE, MAX_LAYERS, TooLongError
from wattnas.errors import UserError
from wattnas.spaces.genes import Genes
from wattnas.spaces.grammar import Grammar

_MOST_GENES = 20 * MAX_LAYERS


@dataclass(frozen=True)
class ModulePlan:
    """The rule and size of a module. A layer may read up to `levels_back` layers back."""

    rule: str
    fewest: int
    most: int
    initial: tuple[int, ...]
    levels_back: int = 1

    def __post_init__(self) -> None:
        if not self.initial or not 0 <= self.fewest <= min(self.initial):
            raise ValueError("fewest should be from 0 to the smallest of initial")
        if not max(self.initial) <= self.most <= MAX_LAYERS:
            raise ValueError(f"most should be from the largest of initial to {MAX_LAYERS}")
        if self.levels_back < 1:
            raise ValueError("levels_back should be 1 or more")

    def skips_open_to(self, position: int) -> range:
        """The extra sources that the layer at `position` may read; -1 is the module's input."""
        return range(max(position - self.levels_back, -1), position - 1)

    def draw_skips(self, position: int, rng: Random) -> tuple[int, ...]:
        sources = self.skips_open_to(position)
        return tuple(sorted(rng.sample(sources, rng.randint(0, len(sources)))))


@dataclass(frozen=True)
class Structure:
    """Which rules of a grammar make a network. `reuse` is the chance that a layer is repeated."""

    modules: tuple[ModulePlan, ...]
    output: str = "softmax"
    macros: tuple[str, ...] = ("learning",)
    reuse: float = 0.15

    def __post_init__(self) -> None:
        if sum(max(1, *plan.initial) for plan in self.modules) >= MAX_LAYERS:
            raise ValueError(f"the modules should start with fewer than {MAX_LAYERS} layers in all")
        if not 0 <= self.reuse <= 1:
            raise ValueError("reuse should be from 0 to 1")

    @property
    def rules(self) -> tuple[str, ...]:
        """The rules that expansions start from."""
        return (*(plan.rule for plan in self.modules), self.output, *self.macros)


@dataclass(frozen=True)
class Slot:
    """A position in a module. It reads the one before it, and also `skips`."""

    genes: int
    """An index into the module's genes. Two slots with the same one are a reused layer."""
    skips: tuple[int, ...] = ()


@dataclass(frozen=True)
class Module:
    plan: ModulePlan
    genes: tuple[Genes, ...] = ()
    slots: tuple[Slot, ...] = ()

    def with_layer(self, position: int, reused: bool, grammar: Grammar, rng: Random) -> Self:
        """A layer added at `position`: a fresh one, or one of the module's own if `reused`."""
        if reused and self.slots:
            genes, index = self.genes, rng.choice(self.slots).genes
        else:
            genes, index = (*self.genes, Genes.draw(self.plan.rule, grammar, rng)), len(self.genes)
        later = (
            replace(slot, skips=tuple(skip + (skip >= position - 1) for skip in slot.skips))
            for slot in self.slots[position:]
        )
        added = Slot(index, self.plan.draw_skips(position, rng))
        module = replace(self, genes=genes, slots=(*self.slots[:position], added, *later))
        return module.tidied() if position < len(self.slots) else module

    def without_layer(self, position: int) -> Self:
        slots = tuple(
            replace(slot, skips=tuple(s - (s > position) for s in slot.skips if s != position))
            for index, slot in enumerate(self.slots)
            if index != position
        )
        return replace(self, slots=slots).tidied()

    def tidied(self) -> Self:
        """Return this module without unused genes, and without skips that are out of range."""
        used = {old: new for new, old in enumerate(sorted({slot.genes for slot in self.slots}))}
        slots = tuple(
            Slot(
                used[slot.genes],
                tuple(skip for skip in slot.skips if skip in self.plan.skips_open_to(position)),
            )
            for position, slot in enumerate(self.slots)
        )
        return replace(self, genes=tuple(self.genes[index] for index in used), slots=slots)


@dataclass(frozen=True)
class Genotype:
    """A genotype that is `from_origin` descends from the model that a search starts from."""

    __pydantic_config__ = ConfigDict(serialize_by_alias=True)

    modules: tuple[Module, ...]
    output: Genes
    macros: tuple[Genes, ...]
    from_origin: Annotated[bool, Field(alias="seeded")] = False  # its stored name

    @classmethod
    def draw(cls, structure: Structure, grammar: Grammar, rng: Random) -> Self:
        modules, drawn = [], 0
        for plan in structure.modules:
            module = Module(plan)
            for position in range(rng.choice(plan.initial)):
                module = module.with_layer(position, rng.random() < structure.reuse, grammar, rng)
                drawn += sum(map(len, module.genes[module.slots[-1].genes].table.values()))
                if drawn > _MOST_GENES:
                    raise TooLongError(f"One network expands over {_MOST_GENES:,} rules.")
            modules.append(module)
        macros = tuple(Genes.draw(rule, grammar, rng) for rule in structure.macros)
        return cls(tuple(modules), Genes.draw(structure.output, grammar, rng), macros)

    def narrowed(self, factor: float, grammar: Grammar) -> Self:
        """With every hidden layer about `factor` times as wide."""
        modules = (
            replace(module, genes=tuple(each.narrowed(factor, grammar) for each in module.genes))
            for module in self.modules
        )
        return replace(self, modules=tuple(modules))

    def phenotype(self, grammar: Grammar) -> str:
        """The network as text. A slot whose genes spell several layers is a chain of them."""
        layers: list[str] = []

        def append(genes: Genes, sources: list[int]) -> None:
            before, *spelled = re.split(r"(?<!\S)(?=layer:)", genes.spell(grammar, len(layers) - 1))
            if before:
                raise UserError(
                    f"{grammar.name}: <{genes.start}> can start with {before.split()[0]}. "
                    "Start each layer with layer:TYPE."
                )
            for text in spelled:
                layers.append(f"{text.strip()} input:{','.join(map(str, sources))}")
                sources = [len(layers) - 1]

        for module in self.modules:
            ends = {-1: IMAGE + len(layers)}
            for position, slot in enumerate(module.slots):
                sources = [ends[source] for source in (position - 1, *slot.skips)]
                append(module.genes[slot.genes], list(dict.fromkeys(sources)))
                ends[position] = len(layers) - 1
        last_hidden = len(layers) - 1
        append(self.output, [last_hidden])
        return " ".join([*layers, *(macro.spell(grammar, last_hidden) for macro in self.macros)])


STORED_GENOTYPE = TypeAdapter(Genotype)
"""To and from the JSON that a run records."""
