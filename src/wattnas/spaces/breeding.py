"""Fast-DENSER's way of making an offspring: every mutation has a chance at every place."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from random import Random

from wattnas.spaces.genotype import Genotype, Module
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.mutations import MUTATIONS

RATES = {
    "add_layer": 0.25,
    "reuse_layer": 0.15,
    "remove_layer": 0.25,
    "add_connection": 0.0,
    "remove_connection": 0.0,
    "dsge_layer": 0.15,
    "macro_layer": 0.3,
    "train_longer": 0.2,
    "reuse_module": 0.15,
    "remove_module": 0.25,
}
"""Those of the thesis's Table 4.1, and for modules those of its author's later release."""

MOST_MODULES = 16


@dataclass
class Offspring:
    """A genotype while it mutates, and the names of the `mutations` that have changed it."""

    genotype: Genotype
    grammar: Grammar
    rates: Mapping[str, float]
    rng: Random
    mutations: list[str] = field(default_factory=list)

    def mutate_modules(self, from_archive: Callable[[], Module | None]) -> None:
        """Insert an archived module anywhere, and remove any one but the only one."""
        modules = list(self.genotype.modules)
        has_room = len(modules) < MOST_MODULES
        if self._happens("reuse_module") and has_room and (module := from_archive()):
            modules.insert(self.rng.randint(0, len(modules)), module)
            self.mutations.append("reuse_module")
        if self._happens("remove_module") and len(modules) > 1:
            del modules[self.rng.randrange(len(modules))]
            self.mutations.append("remove_module")
        self.genotype = replace(self.genotype, modules=tuple(modules))

    def mutate_layers(self) -> None:
        """Module by module, then the macro blocks, then a user's own mutations once each."""
        for module in range(len(self.genotype.modules)):
            for _ in range(self.rng.randint(1, 2)):
                if self._happens("add_layer"):
                    self._apply(
                        "reuse_layer" if self._happens("reuse_layer") else "add_layer", module
                    )
            for _ in range(self.rng.randint(1, 2)):
                self._try("remove_layer", module)
            for position in range(len(self.genotype.modules[module].slots)):
                for name in ("dsge_layer", "add_connection", "remove_connection"):
                    self._try(name, module, position)
        for macro in range(len(self.genotype.macros)):
            self._try("macro_layer", macro)
        for name in sorted(self.rates.keys() - RATES.keys()):
            self._try(name)

    def _happens(self, name: str) -> bool:
        return self.rng.random() < self.rates[name]

    def _try(self, name: str, *within: int) -> None:
        if self._happens(name):
            self._apply(name, *within)

    def _apply(self, name: str, *within: int) -> None:
        """At one of the mutation's sites that start with `within`, if it has any."""
        mutation, before = MUTATIONS[name](), self.genotype
        sites = [at for at in mutation.sites(before) if at[: len(within)] == within]
        if sites:
            self.genotype = mutation.child(before, self.rng.choice(sites), self.grammar, self.rng)
        if self.genotype != before:
            self.mutations.append(name)
