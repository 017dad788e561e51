"""The ways in which a genotype changes. A new one is one subclass of `Mutation`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from random import Random
from typing import ClassVar, TypeVar

from wattnas.architecture.registry import register
from wattnas.errors import UserError, suggest
from wattnas.spaces.genotype import STORED_GENOTYPE, Genotype, Module
from wattnas.spaces.grammar import Grammar

Site = tuple[int, ...]
"""Where in a genotype a mutation acts, in that mutation's own terms."""

MUTATIONS: dict[str, type["Mutation"]] = {}
"""Every mutation, by name."""


class Mutation(ABC):
    """Setting `name` registers the class. `weight` is how often it is chosen, beside the others."""

    name: ClassVar[str]
    weight: ClassVar[float] = 1.0

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            return
        if "-" in cls.name:  # It becomes part of a setting's name, where - stands for _.
            raise UserError(f"{cls.__name__} is named {cls.name!r}. Write _ for -.")
        if not isinstance(cls.weight, int | float) or not 0 <= cls.weight < math.inf:
            raise UserError(f"{cls.__name__} has the weight {cls.weight!r}. Give 0 or more.")
        register(MUTATIONS, cls.name, cls)

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__ == __name__

    @abstractmethod
    def sites(self, genotype: Genotype) -> list[Site]:
        """Everywhere that this mutation can act."""

    @abstractmethod
    def apply(self, genotype: Genotype, site: Site, grammar: Grammar, rng: Random) -> Genotype:
        """`genotype`, changed at one of its sites."""

    def child(self, genotype: Genotype, site: Site, grammar: Grammar, rng: Random) -> Genotype:
        """`apply`, with a user's result checked. One that outgrows its structure is no change."""
        changed = self.apply(genotype, site, grammar, rng)
        if self.is_built_in():
            return changed
        try:
            # As it would be recorded and read again, which also turns lists into tuples.
            stored = STORED_GENOTYPE.dump_json(changed, warnings=False)
            changed = STORED_GENOTYPE.validate_json(stored)
            changed = replace(changed, modules=tuple(each.tidied() for each in changed.modules))
            changed.phenotype(grammar)
        except (ValueError, LookupError, RuntimeError):
            raise UserError(
                f"The mutation {self.name} returned something that spells no network. Return a "
                "changed copy of the module or genotype that it is given."
            ) from None
        fits = all(m.plan.fewest <= len(m.slots) <= m.plan.most for m in changed.modules)
        return changed if fits else genotype


def check_names(names: Iterable[str]) -> None:
    for name in names:
        if name not in MUTATIONS:
            raise UserError(
                f"There is no mutation named {name}. {suggest(name, MUTATIONS)}\n"
                "One of your own needs --plugin."
            )


class ModuleMutation(Mutation):
    """A mutation of one position in one module."""

    @abstractmethod
    def positions(self, module: Module) -> Sequence[int]:
        """The positions in `module` at which it can act."""

    @abstractmethod
    def change(self, module: Module, position: int, grammar: Grammar, rng: Random) -> Module:
        """`module`, changed at one of those positions."""

    def sites(self, genotype: Genotype) -> list[Site]:
        sites: list[Site] = []
        for index, module in enumerate(genotype.modules):
            if not isinstance(positions := self.positions(module), Iterable):
                raise UserError(
                    f"The mutation {self.name} has the positions {positions!r}. Return a list."
                )
            sites += ((index, at) for at in positions)
        return sites

    def apply(self, genotype: Genotype, site: Site, grammar: Grammar, rng: Random) -> Genotype:
        index, position = site
        module = self.change(genotype.modules[index], position, grammar, rng)
        return replace(genotype, modules=_with(genotype.modules, index, module))


class AddLayer(ModuleMutation):
    name = "add_layer"

    def positions(self, module: Module) -> Sequence[int]:
        return range(len(module.slots) + 1) if len(module.slots) < module.plan.most else ()

    def change(self, module: Module, position: int, grammar: Grammar, rng: Random) -> Module:
        return module.with_layer(position, False, grammar, rng)


class ReuseLayer(AddLayer):
    """Repeat a layer of the module. A later change to either then changes both."""

    name = "reuse_layer"
    weight = 0.25

    def positions(self, module: Module) -> Sequence[int]:
        return super().positions(module) if module.slots else ()

    def change(self, module: Module, position: int, grammar: Grammar, rng: Random) -> Module:
        return module.with_layer(position, True, grammar, rng)


class RemoveLayer(ModuleMutation):
    name = "remove_layer"

    def positions(self, module: Module) -> Sequence[int]:
        return range(len(module.slots)) if len(module.slots) > module.plan.fewest else ()

    def change(self, module: Module, position: int, grammar: Grammar, rng: Random) -> Module:
        return module.without_layer(position)


class _ToggleConnection(ModuleMutation):
    weight = 0.5

    @abstractmethod
    def sources(self, module: Module, position: int) -> Sequence[int]:
        """The skips to `position` that may be switched."""

    def positions(self, module: Module) -> Sequence[int]:
        return [at for at in range(len(module.slots)) if self.sources(module, at)]

    def change(self, module: Module, position: int, grammar: Grammar, rng: Random) -> Module:
        slot = module.slots[position]
        skips = set(slot.skips) ^ {rng.choice(self.sources(module, position))}
        slots = _with(module.slots, position, replace(slot, skips=tuple(sorted(skips))))
        return replace(module, slots=slots)


class AddConnection(_ToggleConnection):
    name = "add_connection"

    def sources(self, module: Module, position: int) -> Sequence[int]:
        present = module.slots[position].skips
        return [source for source in module.plan.skips_open_to(position) if source not in present]


class RemoveConnection(_ToggleConnection):
    name = "remove_connection"

    def sources(self, module: Module, position: int) -> Sequence[int]:
        return module.slots[position].skips


class ChangeGene(ModuleMutation):
    name = "dsge_layer"
    weight = 4.0

    def positions(self, module: Module) -> Sequence[int]:
        return range(len(module.slots))

    def change(self, module: Module, position: int, grammar: Grammar, rng: Random) -> Module:
        index = module.slots[position].genes
        changed = module.genes[index].mutated(grammar, rng)
        return replace(module, genes=_with(module.genes, index, changed))


class ChangeMacroBlock(Mutation):
    name = "macro_layer"

    def sites(self, genotype: Genotype) -> list[Site]:
        return [(index,) for index in range(len(genotype.macros))]

    def apply(self, genotype: Genotype, site: Site, grammar: Grammar, rng: Random) -> Genotype:
        changed = genotype.macros[site[0]].mutated(grammar, rng)
        return replace(genotype, macros=_with(genotype.macros, site[0], changed))


_Item = TypeVar("_Item")


def _with(items: tuple[_Item, ...], index: int, item: _Item) -> tuple[_Item, ...]:
    return (*items[:index], item, *items[index + 1 :])
