"""A phenotype as goals for a grammar: which tokens would give each part its meaning."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from wattnas.architecture.layers import LAYERS, FullyConnected, Layer
from wattnas.architecture.network import Architecture
from wattnas.architecture.operations import Flatten, MisfitError, Shape
from wattnas.architecture.phenotype import LayerText, Phenotype
from wattnas.architecture.recipe import read_recipe
from wattnas.errors import UserError

Tokens = Mapping[str, str]


@dataclass(frozen=True)
class Goal:
    """A layer or the settings. Two spellings are alike if `meaning` makes the same of them."""

    place: str
    kind: str
    tokens: Tokens
    meaning: Callable[[Tokens], object]
    aliases: Tokens = field(default_factory=dict)
    """The usual key for each of its other spellings."""
    implied: Tokens = field(default_factory=dict)
    """Values that follow from `tokens`, for a grammar that spells them out."""

    def value(self, key: str) -> str:
        return self.tokens.get(key) or self.implied.get(key, "")

    def settled_by(self, key: str) -> set[str]:
        """The keys that no longer matter once `key` is given: itself, and what it overrides."""
        overrides = key in self.implied and key not in self.tokens
        return {key, *(self.tokens.keys() - self.implied.keys() if overrides else ())}

    def accepts(self, key: str, value: str | None) -> bool:
        """Whether the meaning stays if `key` has `value`, or is left out."""
        tokens = {k: v for k, v in {**self.tokens, key: value}.items() if v is not None}
        try:
            return self.meaning(tokens) == self._meant
        except UserError:
            return False

    def numbers(self, key: str) -> list[float]:
        """The value of `key` as a parameter would give it; empty if there is no such value."""
        text = self.value(key)
        try:
            return list(map(float, {"False": "0", "True": "1"}.get(text, text).split(",")))
        except ValueError:
            return []

    @cached_property
    def required(self) -> frozenset[str]:
        """The keys that cannot be left out."""
        return frozenset(key for key in self.tokens if not self.accepts(key, None))

    @cached_property
    def _meant(self) -> object:
        return self.meaning(self.tokens)


def layer_goals(layers: Sequence[LayerText], image_shape: Shape | None) -> list[Goal]:
    """With an `image_shape`, layers are alike if they are built alike on their inputs."""
    *hidden, last = layers
    goals = []
    for position, text in enumerate(hidden):
        adapts = LAYERS[text.kind].fitted is not Layer.fitted
        source = _source(layers, position, image_shape) if adapts and image_shape else None
        goals.append(_layer_goal(position, text, source, {}))
    return [*goals, _layer_goal(len(hidden), last, None, {"act": "softmax", "num-units": "1"})]


def settings_goal(settings: Tokens, last_hidden: int) -> Goal:
    """The recipe and the middle point. Where `settings` lack one, any will do."""
    stated = read_recipe(settings)
    recipe = stated.tokens() if settings.keys() - {"middle_point"} else {}

    def cut(tokens: Tokens) -> dict[str, str]:
        if "middle_point" not in settings or not tokens.get("middle_point", "").isdecimal():
            return {}
        return {"middle_point": str(min(int(tokens["middle_point"]), max(last_hidden, 0)))}

    def meaning(tokens: Tokens) -> object:
        return recipe and read_recipe(tokens), cut(tokens)

    return Goal("the settings", "", recipe | cut(settings), meaning, stated.usual_keys())


def _layer_goal(position: int, text: LayerText, source: Shape | None, fixed: Tokens) -> Goal:
    kind, place = LAYERS[text.kind], f"layer {position} ({text.kind})"

    def meaning(tokens: Tokens) -> Layer:
        layer = kind.read({**tokens, **fixed}, place)
        with suppress(MisfitError):
            return layer.fitted(source) if source else layer
        return layer

    layer = meaning(text.options)
    tokens = layer.tokens()
    if source and "widen" in kind.model_fields and "num-filters" in tokens:
        # A block is recorded with its width, but a grammar may know it only by its `widen`.
        relative = dict(tokens)
        relative["widen"] = str(int(relative.pop("num-filters")) / source[-1])
        with suppress(UserError):
            tokens = relative if meaning(relative) == layer else tokens
    return Goal(place, text.kind, tokens, meaning, kind.usual_keys(), layer.tokens())


def _source(layers: Sequence[LayerText], position: int, image_shape: Shape) -> Shape:
    """The shape that a layer reads, which is what an output layer in its place would flatten."""
    output = replace(layers[position], kind=FullyConnected.kind, options={})
    cut_short = Phenotype((*layers[:position], output), {})
    [source] = Architecture.parse(str(cut_short), image_shape, 1).nodes[-1].inputs
    return (source.inputs[0] if isinstance(source.operation, Flatten) else source).shape
