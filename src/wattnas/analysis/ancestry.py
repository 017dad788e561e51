"""Where a candidate came from, and what each mutation on the way changed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher

from wattnas.architecture.phenotype import LayerText, Phenotype
from wattnas.errors import UserError
from wattnas.runs.records import Candidate


def lineage(candidates: Sequence[Candidate], number: int) -> list[Candidate]:
    """The candidate, its parent, and so on back to one that has none."""
    line = {number: candidates[number]}
    while (parent := candidates[number].parent) is not None and parent not in line:
        line[parent], number = candidates[parent], parent
    return list(line.values())


def changes(parent: str, child: str) -> list[str]:
    """How the architecture `child` differs from `parent`, in a line for each change."""
    try:
        before, after = Phenotype.parse(parent), Phenotype.parse(child)
    except UserError:  # cells, in either spelling
        return list(_changed_words(*(re.findall(r"[^\s|+:]+", text) for text in (parent, child))))
    found = list(_changed_layers(before.layers, after.layers))
    return found + _changed_options(before.settings, after.settings)


def _changed_layers(before: Sequence[LayerText], after: Sequence[LayerText]) -> Iterator[str]:
    pairs = dict(_counterparts(before, after))
    for old, layer in enumerate(before):
        if old not in pairs.values():
            yield f"removed layer {old}: {_spelled(layer)}"
    for new, layer in enumerate(after):
        if new not in pairs:
            yield f"added layer {new}: {_spelled(layer)}"
            continue
        old = pairs[new]
        found = _changed_options(before[old].options, layer.options)
        if _reach(before[old], old) != _reach(layer, new):
            found.append(f"now reads {', '.join(map(str, layer.inputs))}")
        if found:
            yield f"layer {new} ({layer.kind}): {', '.join(found)}"


def _counterparts(
    before: Sequence[LayerText], after: Sequence[LayerText]
) -> Iterator[tuple[int, int]]:
    """(new, old) positions: of the layers that are unchanged, and between them of like kinds."""
    whole = SequenceMatcher(None, [*map(_spelled, before)], [*map(_spelled, after)], autojunk=False)
    for _, start, end, new_start, new_end in whole.get_opcodes():
        old_kinds = [layer.kind for layer in before[start:end]]
        new_kinds = [layer.kind for layer in after[new_start:new_end]]
        matcher = SequenceMatcher(None, old_kinds, new_kinds, autojunk=False)
        for old, new, size in matcher.get_matching_blocks():
            yield from ((new_start + new + at, start + old + at) for at in range(size))


def _changed_options(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    return [
        f"{key} {before.get(key, 'none')} → {after.get(key, 'none')}"
        for key in {**before, **after}
        if before.get(key) != after.get(key)
    ]


def _changed_words(before: list[str], after: list[str]) -> Iterator[str]:
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        old, new = " ".join(before[start:end]), " ".join(after[new_start:new_end])
        lines = {"replace": f"{old} → {new}", "delete": f"removed {old}", "insert": f"added {new}"}
        if tag in lines:
            yield lines[tag]


def _spelled(layer: LayerText) -> str:
    """Without its inputs, which any insertion renumbers."""
    return " ".join([layer.kind, *(f"{key}:{value}" for key, value in layer.options.items())])


def _reach(layer: LayerText, position: int) -> set[int]:
    return {position - source for source in layer.inputs}
