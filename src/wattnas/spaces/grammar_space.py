"""The networks that a grammar can produce for one kind of image."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from random import Random

from pydantic import TypeAdapter

from wattnas.architecture.network import Architecture
from wattnas.architecture.operations import Shape
from wattnas.architecture.phenotype import Phenotype
from wattnas.errors import UserError
from wattnas.spaces.genotype import Genotype, ModulePlan, Structure
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.mutations import MUTATIONS
from wattnas.spaces.space import Design

DEFAULT_GRAMMAR = Path(__file__).with_name("frugal.grammar")
DENSER_GRAMMAR = Path(__file__).with_name("denser.grammar")

_GENOTYPE = TypeAdapter(Genotype)
_CHANCE_OF_ANOTHER_MUTATION = 0.4
_SHARE_FROM_THE_ORIGIN = 0.5
_NARROWEST = 1 / 6


def default_structure(grammar: Grammar, image_shape: Shape) -> Structure:
    """Fast-DENSER's entry rules, or with a `<stem>` rule a depth that follows the image size."""
    macros = tuple(rule for rule in ("learning", "middle_point") if rule in grammar.rules)
    if "stem" not in grammar.rules:
        features = ModulePlan("features", 1, 30, initial=(2, 3, 4))
        return Structure((features, ModulePlan("classification", 1, 10, (1,))), macros=macros)
    halvings = max(int(math.log2(max(image_shape[:2]) / 3)), 2)
    depths = tuple(range(max(halvings - 2, 1), halvings + 2))
    modules = (
        ModulePlan("stem", 1, 1, initial=(1,)),
        ModulePlan("features", 0, 4 * halvings, initial=depths),
        ModulePlan("classification", 0, 1, initial=(0, 1, 1)),
    )
    return Structure(modules, macros=macros)


def describe(architecture: Architecture) -> Design:
    """The design of a network that has no genotype."""
    return Design(
        str(architecture),
        macs=architecture.macs,
        parameters=architecture.parameters,
        effort=architecture.effort,
        depth=architecture.depth,
        remarks=architecture.notes,
        middle_point=architecture.middle_point,
    )


@dataclass(frozen=True)
class GrammarSpace:
    """With an `origin`, some of the designs at random are narrower versions of that one."""

    grammar: Grammar
    structure: Structure
    image_shape: Shape
    classes: int
    origin: Design | None = None

    size = None

    def __post_init__(self) -> None:
        structure = self.structure
        for rule in (
            *(plan.rule for plan in structure.modules),
            structure.output,
            *structure.macros,
        ):
            self.grammar.require(rule)

    def sample(self, rng: Random) -> Design:
        if self.origin and rng.random() < _SHARE_FROM_THE_ORIGIN:
            narrowed = genotype_of(self.origin).narrowed(_NARROWEST ** rng.random(), self.grammar)
            return self._mutated(narrowed, ["narrow"], rng)
        return self.design(Genotype.draw(self.structure, self.grammar, rng))

    def sample_many(self, count: int, rng: Random) -> list[Design]:
        return [self.sample(rng) for _ in range(count)]

    def identity(self, design: Design) -> str:
        return design.architecture

    def mutate(self, parent: Design, rng: Random) -> Design:
        """One mutation, or now and then several."""
        return self._mutated(genotype_of(parent), [], rng)

    def modules(self, design: Design) -> list[tuple[str, str]]:
        """The rule and the layers of each module."""
        genotype, modules = genotype_of(design), []
        for module in genotype.modules:
            alone = replace(genotype, modules=(module,), macros=()).phenotype(self.grammar)
            output = replace(genotype, modules=(), macros=()).phenotype(self.grammar)
            layers = Phenotype.parse(alone).layers[: -len(Phenotype.parse(output).layers)]
            modules.append((module.plan.rule, str(Phenotype(layers, {}))))
        return modules

    def _mutated(self, genotype: Genotype, applied: list[str], rng: Random) -> Design:
        while not applied or rng.random() < _CHANCE_OF_ANOTHER_MUTATION:
            options = [(m, sites) for m in MUTATIONS.values() if (sites := m.sites(genotype))]
            if not options:
                break
            [(mutation, sites)] = rng.choices(options, [option.weight for option, _ in options])
            changed = mutation.apply(genotype, rng.choice(sites), self.grammar, rng)
            if changed == genotype:
                break
            genotype = changed
            applied.append(mutation.name)
        return replace(self.design(genotype), mutations=tuple(applied))

    def design(self, genotype: Genotype) -> Design:
        phenotype = genotype.phenotype(self.grammar)
        try:
            architecture = Architecture.parse(phenotype, self.image_shape, self.classes)
        except UserError as error:
            raise UserError(f"{self.grammar.name} can spell a faulty network: {error}") from None
        return replace(describe(architecture), genotype=_GENOTYPE.dump_json(genotype).decode())


def genotype_of(design: Design) -> Genotype:
    assert design.genotype
    return _read_genotype(design.genotype)


@lru_cache(maxsize=64)
def _read_genotype(text: str) -> Genotype:
    return _GENOTYPE.validate_json(text)
