"""Sharing the layers of a phenotype out among the modules and slots of a structure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from wattnas.architecture.layers import LAYERS, FullyConnected
from wattnas.architecture.network import Architecture
from wattnas.architecture.operations import Shape
from wattnas.architecture.phenotype import IMAGE, LayerText, Phenotype
from wattnas.errors import UserError
from wattnas.spaces.derivation.goals import Goal, layer_goals, settings_goal
from wattnas.spaces.derivation.matching import Matcher, PartialMatch, StepCounter
from wattnas.spaces.derivation.obstacles import Obstacles
from wattnas.spaces.genes import Genes
from wattnas.spaces.genotype import Genotype, Module, ModulePlan, Slot, Structure
from wattnas.spaces.grammar import Grammar, Reference


def derive(
    phenotype: str,
    grammar: Grammar,
    structure: Structure,
    rng: Random,
    image_shape: Shape | None = None,
) -> Genotype:
    """A genotype that builds the same network as `phenotype`, or a `UserError` with the reason.

    What the phenotype leaves open, such as its recipe, is drawn with `rng`. A `middle_point` is
    left out if no macro block spells one. With the `image_shape`, layers are compared as they are
    built, so that a recorded `num-filters` can be spelled with `widen`.
    """
    Architecture.parse(phenotype, image_shape or (1, 1, 1), 1)  # its own mistakes come first
    grammar.require(structure.rules)
    text = Phenotype.parse(phenotype)
    goals = layer_goals(text.layers, image_shape)
    return _Derivation(text, goals, grammar, structure, rng).genotype()


@dataclass(frozen=True)
class _Draft:
    """The modules so far. Module `index` is still open, and has `size` slots.

    Drafts are equal if they can go on in the same ways.
    """

    index: int
    size: int
    reach: tuple[int, ...]
    """The layers that the next slot can read: the last of each slot, or the module's input."""
    modules: tuple[Module, ...] = field(compare=False)

    @property
    def position(self) -> int:
        """The position of the next layer."""
        return self.reach[-1] + 1

    def with_slot(self, genes: Genes, skips: tuple[int, ...], end: int) -> "_Draft":
        *closed, module = self.modules
        slots = (*module.slots, Slot(self.size, skips))
        module = replace(module, genes=(*module.genes, genes), slots=slots)
        reach = (*self.reach, end)[-module.plan.levels_back :]
        return _Draft(self.index, self.size + 1, reach, (*closed, module))


@dataclass
class _Derivation:
    """A depth-first search for a way to share the layers out among the slots of the modules."""

    text: Phenotype
    goals: Sequence[Goal]
    grammar: Grammar
    structure: Structure
    rng: Random

    def __post_init__(self) -> None:
        self._counter, self._obstacles = StepCounter(self.grammar), Obstacles()
        self._last = len(self.goals) - 1
        self._known: dict[tuple[str, int, int, bool], dict[int, Genes]] = {}

    def genotype(self) -> Genotype:
        stack, seen = [self._opened(0, IMAGE, ())], set[_Draft]()
        while stack:
            self._counter.count_step()
            if (draft := stack.pop()) in seen:
                continue
            seen.add(draft)
            if draft.index < len(self.structure.modules):
                stack += reversed(list(self._continuations(draft)))
            elif output := self._output(draft.position):
                return Genotype(draft.modules, output, self._macros(draft.position - 1))
        position, reason = self._obstacles.furthest()
        raise self._refusal(self.goals[position], reason)

    def _opened(self, index: int, source: int, closed: tuple[Module, ...]) -> _Draft:
        opened = map(Module, self.structure.modules[index : index + 1])
        return _Draft(index, 0, (source,), (*closed, *opened))

    def _continuations(self, draft: _Draft) -> Iterator[_Draft]:
        """Yield the next drafts, best first: short slots, and modules that take all they can."""
        plan, position = self.structure.modules[draft.index], draft.position
        layer = self.text.layers[position]
        hindrance = _miswired(layer, position) or _no_place(layer, draft, plan)
        spelled = self._spell(plan.rule, position, self._last, reported=not hindrance)
        ends = sorted(end for end in spelled if end >= position)
        if not hindrance:
            slot_of = dict(zip(reversed(draft.reach), range(draft.size - 1, -2, -1), strict=False))
            skips = tuple(slot_of[source] for source in layer.inputs if source != position - 1)
            yield from (draft.with_slot(spelled[end], skips, end) for end in ends)
        elif ends:
            self._obstacles.misplaced(position, hindrance)

        if draft.size >= plan.fewest:
            yield self._opened(draft.index + 1, position - 1, draft.modules)
        elif nothing := spelled.get(position - 1):
            yield draft.with_slot(nothing, (), position - 1)
        elif position == self._last:
            needs = f"<{plan.rule}> has to give at least {_layers(plan.fewest)} before it"
            self._obstacles.misplaced(position, needs)

    def _output(self, position: int) -> Genes | None:
        layer = self.text.layers[position]
        hindrance = _miswired(layer, position)
        if not hindrance and len(layer.inputs) > 1:
            hindrance = "the output can read only the layer before it"
        # It is never the real problem that a hidden dense layer fails as the output layer.
        reported = position == self._last or layer.kind != FullyConnected.kind
        spelled = self._spell(self.structure.output, position, self._last + 1, reported)
        if hindrance and self._last in spelled:
            self._obstacles.misplaced(position, hindrance)
        return None if hindrance else spelled.get(self._last)

    def _spell(self, rule: str, first: int, stop: int, reported: bool) -> dict[int, Genes]:
        """The genes of each chain that `rule` can spell from layer `first`, by its last layer."""
        if (call := (rule, first, stop, reported)) not in self._known:
            layers, later = self.text.layers, range(first + 1, stop)
            stop = next((at for at in later if layers[at].inputs != (at - 1,)), stop)
            obstacles = self._obstacles if reported else Obstacles()
            matcher = self._matcher(self.goals[first:stop], first, first - 1, obstacles)
            matches = matcher.match([rule], PartialMatch(first - 1))
            self._known[call] = {end: genes for end, [genes] in matches.items()}
        return self._known[call]

    def _macros(self, last_hidden: int) -> tuple[Genes, ...]:
        keys = {rule: _keys(rule, self.grammar) for rule in self.structure.macros}
        settings = dict(self.text.settings)
        if not any("middle_point" in spelled for spelled in keys.values()):
            settings.pop("middle_point", None)
        goal, obstacles = settings_goal(settings, last_hidden), Obstacles()
        stated = [rule for rule in self.structure.macros if keys[rule] & goal.tokens.keys()]
        matcher = self._matcher([goal], 0, last_hidden, obstacles)
        if (matches := matcher.match(stated, PartialMatch(0, goal.required)).get(0)) is None:
            raise self._refusal(goal, obstacles.furthest()[1])
        matched = iter(matches)
        return tuple(
            next(matched) if rule in stated else Genes.draw(rule, self.grammar, self.rng)
            for rule in self.structure.macros
        )

    def _matcher(
        self, goals: Sequence[Goal], first: int, last_layer: int, obstacles: Obstacles
    ) -> Matcher:
        return Matcher(self.grammar, goals, first, last_layer, self.rng, self._counter, obstacles)

    def _refusal(self, goal: Goal, reason: str) -> UserError:
        return UserError(f"{self.grammar.name} cannot spell {goal.place}: {reason}.")


def _miswired(layer: LayerText, position: int) -> str:
    """Why no genotype at all can give the layer its inputs, if so."""
    inputs = f"it has input:{','.join(map(str, layer.inputs))}"
    if position - 1 not in layer.inputs:
        return f"{inputs}, but in a genotype each layer reads the one before it"
    if len(set(layer.inputs)) < len(layer.inputs):
        return f"{inputs}, but in a genotype no layer is read twice"
    if layer.inputs[0] != position - 1 and LAYERS[layer.kind].joins != "add":
        return (
            f"{inputs}, but in a genotype the channels of the layer before it come first.\n"
            f"List {position - 1} first; trained weights then no longer fit"
        )
    return ""


def _no_place(layer: LayerText, draft: _Draft, plan: ModulePlan) -> str:
    """Why the layer cannot begin the next slot of the open module, if so."""
    if draft.size == plan.most:
        return f"<{plan.rule}> is full, with {_layers(plan.most)}"
    if far := [source for source in layer.inputs if source not in draft.reach]:
        read = "the image" if far[0] == IMAGE else f"layer {far[0]}"
        return f"it reads {read}, out of reach in <{plan.rule}> with levels_back {plan.levels_back}"
    return ""


def _keys(start: str, grammar: Grammar) -> set[str]:
    """Every key that `start` can spell."""
    return {
        symbol.partition(":")[0] if isinstance(symbol, str) else symbol.name
        for rule in grammar.reachable([start])
        for symbols in grammar.rules[rule]
        for symbol in symbols
        if not isinstance(symbol, Reference)
    }


def _layers(count: int) -> str:
    return f"{count} layer{'s' * (count != 1)}"
