"""The networks that a grammar can produce for one kind of image."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from random import Random

from wattnas.architecture.network import Architecture
from wattnas.architecture.operations import Shape
from wattnas.architecture.phenotype import Phenotype, TooLongError
from wattnas.errors import UserError
from wattnas.spaces.genotype import STORED_GENOTYPE, Genotype, ModulePlan, Structure
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.input_sizes import SIZE_RULE, USUAL_SIDE
from wattnas.spaces.mutations import MUTATIONS, check_names
from wattnas.spaces.space import Design

DEFAULT_GRAMMAR = Path(__file__).with_name("frugal.grammar")
DENSER_GRAMMAR = Path(__file__).with_name("denser.grammar")

_MOST_DRAWS = 11  # while the networks come out too long
_CHANCE_OF_ANOTHER_MUTATION = 0.4
_SHARE_FROM_THE_ORIGIN = 0.5
_NARROWEST = 1 / 6
_read_genotype = lru_cache(maxsize=64)(STORED_GENOTYPE.validate_json)


def default_structure(grammar: Grammar, image_shape: Shape) -> Structure:
    """Fast-DENSER's entry rules, or with a `<stem>` rule a depth that follows the image size."""
    macros = tuple(rule for rule in ("learning", "middle_point") if rule in grammar.rules)
    if "stem" not in grammar.rules:
        features = ModulePlan("features", 1, 30, initial=(2, 3, 4))
        return Structure((features, ModulePlan("classification", 1, 10, (1,))), macros=macros)
    side = USUAL_SIDE if SIZE_RULE in grammar.rules else max(image_shape[:2])
    halvings = max(int(math.log2(side / 3)), 2)
    depths = tuple(range(max(halvings - 2, 1), halvings + 2))
    modules = (
        ModulePlan("stem", 1, 1, initial=(1,)),
        ModulePlan("features", 0, 4 * halvings, initial=depths),
        ModulePlan("classification", 0, 1, initial=(0, 1, 1)),
    )
    return Structure(modules, macros=macros)


@dataclass(frozen=True)
class GrammarSpace:
    """With an `origin`, some of the designs at random are narrower versions of that one.

    `weights` override those of the mutations, by name.
    """

    grammar: Grammar
    structure: Structure
    image_shape: Shape
    classes: int
    origin: Design | None = None
    weights: Mapping[str, float] = field(default_factory=dict)

    size = None

    def __post_init__(self) -> None:
        self.grammar.require(self.structure.rules)
        check_names(self.weights)

    def sample(self, rng: Random) -> Design:
        return self._short_enough(partial(self._drawn, rng))

    def sample_many(self, count: int, rng: Random) -> list[Design]:
        return [self.sample(rng) for _ in range(count)]

    def identity(self, design: Design) -> str:
        return design.architecture

    def mutate(self, parent: Design, rng: Random) -> Design:
        """Apply one mutation, or sometimes several."""
        return self._short_enough(lambda: self._mutated(genotype_of(parent), [], rng))

    def descends_from_origin(self, design: Design) -> bool:
        return genotype_of(design).from_origin

    def modules(self, design: Design) -> list[tuple[str, str]]:
        """The rule and the layers of each module."""
        genotype, modules = genotype_of(design), []
        for module in genotype.modules:
            alone = replace(genotype, modules=(module,), macros=()).phenotype(self.grammar)
            output = replace(genotype, modules=(), macros=()).phenotype(self.grammar)
            layers = Phenotype.parse(alone).layers[: -len(Phenotype.parse(output).layers)]
            modules.append((module.plan.rule, str(Phenotype(layers, {}))))
        return modules

    def _short_enough(self, draw: Callable[[], Design]) -> Design:
        """Draw again if a network is too long, as happens at times with a recursive grammar."""
        for _ in range(_MOST_DRAWS):
            try:
                return draw()
            except TooLongError as error:
                problem = str(error)
        raise UserError(f"{self.grammar.name} spells networks too long: {problem}")

    def _drawn(self, rng: Random) -> Design:
        if self.origin and rng.random() < _SHARE_FROM_THE_ORIGIN:
            narrowed = genotype_of(self.origin).narrowed(_NARROWEST ** rng.random(), self.grammar)
            return self._mutated(narrowed, ["narrow"], rng)
        return self.design(Genotype.draw(self.structure, self.grammar, rng))

    def _mutated(self, genotype: Genotype, applied: list[str], rng: Random) -> Design:
        weights = {name: each.weight for name, each in MUTATIONS.items()} | dict(self.weights)
        mutations = [MUTATIONS[name]() for name, weight in weights.items() if weight]
        while not applied or rng.random() < _CHANCE_OF_ANOTHER_MUTATION:
            options = [(m, sites) for m in mutations if (sites := m.sites(genotype))]
            if not options:
                break
            [(mutation, sites)] = rng.choices(options, [weights[m.name] for m, _ in options])
            changed = mutation.child(genotype, rng.choice(sites), self.grammar, rng)
            if changed == genotype:
                break
            genotype = changed
            applied.append(mutation.name)
        return replace(self.design(genotype), mutations=tuple(applied))

    def design(self, genotype: Genotype) -> Design:
        phenotype = genotype.phenotype(self.grammar)
        try:
            architecture = Architecture.parse(phenotype, self.image_shape, self.classes)
        except TooLongError:
            raise
        except UserError as error:
            raise UserError(f"{self.grammar.name} can spell a faulty network: {error}") from None
        stored = STORED_GENOTYPE.dump_json(genotype).decode()
        return replace(Design.of(architecture), genotype=stored)


def genotype_of(design: Design) -> Genotype:
    assert design.genotype
    return _read_genotype(design.genotype)
