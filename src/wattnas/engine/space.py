"""The search space that a run's settings describe."""

from dataclasses import replace

from wattnas.data.images import ImageData
from wattnas.engine.settings import Settings
from wattnas.spaces.genotype import Structure
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.grammar_space import (
    DEFAULT_GRAMMAR,
    DENSER_GRAMMAR,
    GrammarSpace,
    default_structure,
)
from wattnas.spaces.space import Design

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
    """`text` is the grammar. `origin` is the seed model, if there is one."""
    grammar, shape = Grammar.parse(text, grammar_name(settings)), data.resize.shape
    structure = settings.structure or default_structure(grammar, shape)
    if _CUT not in grammar.rules:
        grammar = Grammar.parse(f"{text}\n{_ANY_HIDDEN_LAYER}", grammar.name)
    return GrammarSpace(grammar, _adjusted(structure, settings), shape, len(data.classes), origin)


def _adjusted(structure: Structure, settings: Settings) -> Structure:
    if settings.partition is not None and settings.partition != (_CUT in structure.macros):
        others = tuple(rule for rule in structure.macros if rule != _CUT)
        structure = replace(structure, macros=others + (_CUT,) * settings.partition)
    if levels_back := settings.levels_back:
        modules = tuple(replace(plan, levels_back=levels_back) for plan in structure.modules)
        structure = replace(structure, modules=modules)
    return replace(structure, reuse=settings.mutations.get("reuse_layer", structure.reuse))
