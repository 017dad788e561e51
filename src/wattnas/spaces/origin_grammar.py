"""A grammar made to measure: it spells a given network, and cheaper ones a few mutations away."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from wattnas.architecture.layers import LAYERS, WIDTH_STEP
from wattnas.architecture.network import Architecture
from wattnas.architecture.phenotype import MAX_LAYERS, LayerText
from wattnas.architecture.recipe import Muon
from wattnas.errors import UserError
from wattnas.spaces.genotype import ModulePlan, Structure

_NARROWEST, _WIDEST = 1 / 32, 1.5  # times the origin's narrowest and widest layer
_SPARE_LAYERS = 4
_PREFIX = "seed-"  # Stored genotypes use this prefix.
_BLOCKS = ("conv-block", "separable")
_HEAD = ("fc", "pool-global")


def grammar_around(architecture: Architecture) -> tuple[str, Structure]:
    """The text of a grammar, and a structure, in which `architecture` can be derived.

    Each key that varies has one rule, which all kinds of layer share. So a layer keeps its width
    and its filter when a mutation changes its kind. The rules' names all start with `seed-`, so
    the text can be added to another grammar.
    """
    *hidden, output = architecture.layers
    cut = _start_of_head(hidden)
    body, head = hidden[:cut], hidden[cut:]
    rules = _key_rules(hidden)

    blocks = [f"layer:{kind} <num-filters> <filter-shape> <down> act:relu" for kind in _BLOCKS]
    dense = "layer:fc act:relu <num-units> bias:True"
    recipe = {"learning": "muon"} if architecture.recipe == Muon() else architecture.recipe.tokens()
    entries = {
        "features": [*_spellings(body, rules), *blocks],
        "classification": [*_spellings(head, rules), dense, "layer:pool-global"],
        "softmax": [f"layer:fc act:softmax num-units:classes bias:{output.options['bias']}"],
        "learning": [" ".join(f"{key}:{value}" for key, value in recipe.items())],
    }
    layers = "".join(
        _rule(name, list(dict.fromkeys(alternatives)), f"\n{' ' * (len(_PREFIX + name) + 5)}| ")
        for name, alternatives in entries.items()
    )
    keys = "".join(
        _rule(key, rule.alternatives, " | ") for key, rule in rules.items() if f"<{key}>" in layers
    )
    text = (
        f"# The layers of a start model, and frugal blocks to take their place.\n{layers}\n"
        f"# All layers share these rules, so one that changes its kind keeps its size.\n{keys}"
    ).replace("<", f"<{_PREFIX}")
    features = _plan("features", body, 0, fewest=min(len(body), 1))
    modules = features, _plan("classification", head, cut, fewest=0)
    return text, Structure(modules, f"{_PREFIX}softmax", (f"{_PREFIX}learning",))


@dataclass(frozen=True)
class _KeyRule:
    """The rule for a key that varies, and the `values` that it can give."""

    alternatives: Sequence[str]
    values: Sequence[object]

    @classmethod
    def among(cls, key: str, values: Sequence[object]) -> Self:
        return cls([f"{key}:{value}" for value in values], values)

    @classmethod
    def around(cls, key: str, widths: Sequence[int]) -> Self:
        """From far below `widths` to somewhat above, in the largest steps that meet them all."""
        step = math.gcd(WIDTH_STEP, *widths)
        if step == max(widths):
            step = max(step // 4, 1)
        low = step * math.ceil(min(widths) * _NARROWEST / step)
        high = step * math.ceil(max(widths) * _WIDEST / step)
        return cls([f"[{key},int,1,{low},{high},log,step={step}]"], range(low, high + 1, step))

    def suits(self, layer: LayerText, key: str) -> bool:
        """Whether the layer takes every value: a plugin's may be particular."""
        try:
            for value in self.values:
                LAYERS[layer.kind].read({**layer.options, key: str(value)}, layer.kind)
        except UserError:
            return False
        return True


def _key_rules(layers: Sequence[LayerText]) -> dict[str, _KeyRule]:
    def used(key: str) -> list[int]:
        values = (layer.options.get(key, "") for layer in layers)
        return [int(value) for value in values if value.isdecimal() and int(value)]

    odd_sides = range(1, max([3, *used("filter-shape")]) + 1, 2)
    return {
        "num-filters": _KeyRule.around("num-filters", used("num-filters") or [32]),
        "num-units": _KeyRule.around("num-units", used("num-units") or [128]),
        # A 1x1 filter sees no neighbours, so it should be the rarer step.
        "filter-shape": _KeyRule.among("filter-shape", sorted([3, *odd_sides])),
        "stride": _KeyRule.among("stride", [1, 2]),
        "down": _KeyRule.among("down", ["none", "none", "pool", "stride"]),
    }


def _spellings(layers: Sequence[LayerText], rules: dict[str, _KeyRule]) -> Iterator[str]:
    """Alternatives that give each of `layers`, and its variations."""
    for layer in layers:
        start, options = f"layer:{layer.kind}", layer.options
        if layer.kind == "dropout":
            yield f"{start} [rate,float,1,0,0.5]"
        elif layer.kind in ("pool-max", "pool-avg"):
            # Window and stride grow together, or else pixels would go unseen.
            for more in (0, 1):
                size, stride = (int(options[key]) + more for key in ("kernel-size", "stride"))
                yield f"{start} kernel-size:{size} stride:{stride} padding:{options['padding']}"
        else:
            varied = [key for key in options if key in rules and rules[key].suits(layer, key)]
            in_range = [key for key in varied if options[key] in map(str, rules[key].values)]
            for keys in (in_range, varied):
                tokens = (f"<{key}>" if key in keys else f"{key}:{options[key]}" for key in options)
                yield " ".join([start, *tokens])


def _start_of_head(layers: Sequence[LayerText]) -> int:
    """The first dense or global layer that no skip passes over."""
    for position, layer in enumerate(layers):
        earliest_read = min(source for later in layers[position:] for source in later.inputs)
        if layer.kind in _HEAD and earliest_read == position - 1:
            return position
    return len(layers)


def _plan(rule: str, layers: Sequence[LayerText], first: int, fewest: int) -> ModulePlan:
    reaches = (position - min(layer.inputs) for position, layer in enumerate(layers, first))
    size = len(layers)
    most = min(size + _SPARE_LAYERS, MAX_LAYERS)
    return ModulePlan(_PREFIX + rule, fewest, most, (size,), max(reaches, default=1))


def _rule(name: str, alternatives: Sequence[str], separator: str) -> str:
    return f"<{name}> ::= {separator.join(alternatives)}\n"
