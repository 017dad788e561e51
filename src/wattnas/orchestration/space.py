"""The search space that a run's settings describe."""

import logging
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from wattnas.architecture.backbones import backbone_of
from wattnas.architecture.network import UNUSED_KEY
from wattnas.architecture.operations import Shape
from wattnas.architecture.phenotype import Phenotype
from wattnas.data.images import ImageData, abridged
from wattnas.orchestration.scope import has_default_space
from wattnas.settings.model import Settings
from wattnas.spaces.genotype import Structure
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.grammar_space import (
    DEFAULT_GRAMMAR,
    DENSER_GRAMMAR,
    GrammarSpace,
    default_structure,
)
from wattnas.spaces.input_sizes import (
    SIDES_FROM_SCRATCH,
    SIZE_RULE,
    USUAL_SIDE,
    backbone_sizes,
    size_rule,
    size_token,
    with_longer_side,
)
from wattnas.spaces.mutations import MUTATIONS
from wattnas.spaces.space import Design

logger = logging.getLogger(__name__)

_TRIAL_DRAWS = 30
_SIDE_TO_FINE_TUNE = 160
_CUT = "middle_point"
_ANY_HIDDEN_LAYER = f"<{_CUT}> ::= [{_CUT},int,1,0,x]"


def has_own_grammar(settings: Settings) -> bool:
    return settings.grammar not in (None, DENSER_GRAMMAR)


def grammar_name(settings: Settings) -> str:
    path = settings.grammar or DEFAULT_GRAMMAR
    return str(path) if has_own_grammar(settings) else path.name


def build_space(
    text: str, settings: Settings, data: ImageData, origin: Design | None = None
) -> GrammarSpace:
    """Return the space of the grammar `text`. `origin` is the start model, if there is one."""
    grammar, shape = Grammar.parse(text, grammar_name(settings)), data.resize.shape
    structure = settings.structure or default_structure(grammar, shape)
    if _CUT not in grammar.rules:
        grammar = Grammar.parse(f"{text}\n{_ANY_HIDDEN_LAYER}", grammar.name)
    if SIZE_RULE in grammar.rules and SIZE_RULE not in structure.macros:
        structure = replace(structure, macros=(*structure.macros, SIZE_RULE))
    structure, classes = _adjusted(structure, settings), len(data.classes)
    space = GrammarSpace(grammar, structure, shape, classes, origin, settings.mutation_weights)
    if has_own_grammar(settings):
        for warning in dict.fromkeys(_warnings(space)):
            logger.warning("%s: %s", grammar.name, warning)
    return space


def with_input_sizes(grammar: str, settings: Settings, shape: Shape) -> str:
    """Add the rule for the input size to a new run's grammar, if its images are large."""
    is_large = max(shape[:2]) > USUAL_SIDE and not settings.size
    if not is_large or SIZE_RULE in Grammar.parse(grammar).rules:
        return grammar
    sides = SIDES_FROM_SCRATCH if has_default_space(settings) else (USUAL_SIDE,)
    return f"{grammar}\n{size_rule(with_longer_side(side, shape) for side in sides)}"


def with_input_size(phenotype: str, settings: Settings, shape: Shape) -> str:
    """Give a user's network the usual input size of its kind, unless a size is given."""
    size = with_longer_side(USUAL_SIDE, shape)
    if backbone_of(phenotype):
        sizes = backbone_sizes(shape, may_enlarge=max(shape[:2]) < USUAL_SIDE)
        size = [size, *(each for each in sizes if math.prod(each) <= _SIDE_TO_FINE_TUNE**2)][-1]
    if settings.size or size == shape[:2] or SIZE_RULE in Phenotype.parse(phenotype).settings:
        return phenotype
    return f"{phenotype} {size_token(size)}"


def with_own_mutations(settings: Settings) -> Settings:
    """Add the user's mutations to the settings, so that a resume without them is noticed."""
    own = {name: float(each.weight) for name, each in MUTATIONS.items() if not each.is_built_in()}
    return settings.model_copy(update={"mutation_weights": own | settings.mutation_weights})


def _warnings(space: GrammarSpace) -> Iterator[str]:
    """Yield a warning for each part of the grammar that has no effect. Fast-DENSER's have some."""
    grammar, rng = space.grammar, Random(0)
    yield from (f"<{rule}> is defined twice, and the last holds." for rule in grammar.redefined)
    used = grammar.reachable([*space.structure.rules, _CUT])
    if unused := [f"<{rule}>" for rule in grammar.rules if rule not in used]:
        yield f"the search never reaches {abridged(unused)}."
    for design in space.sample_many(_TRIAL_DRAWS, rng):
        remarks = (remark for remark in design.remarks if UNUSED_KEY in remark)
        yield from (re.sub(r"^Layer \d+ \((.*?)\)", r"layer:\1", remark) for remark in remarks)


def _adjusted(structure: Structure, settings: Settings) -> Structure:
    if settings.partition is not None and settings.partition != (_CUT in structure.macros):
        others = tuple(rule for rule in structure.macros if rule != _CUT)
        structure = replace(structure, macros=others + (_CUT,) * settings.partition)
    if levels_back := settings.levels_back:
        modules = tuple(replace(plan, levels_back=levels_back) for plan in structure.modules)
        structure = replace(structure, modules=modules)
    return replace(structure, reuse=settings.mutations.get("reuse_layer", structure.reuse))
