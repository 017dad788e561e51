import sys
from random import Random

import pytest

from wattnas.api.plugins import blaming_plugins, load_plugins
from wattnas.architecture.layers import LAYERS
from wattnas.architecture.network import Architecture
from wattnas.data.load import load_images
from wattnas.errors import UserError
from wattnas.orchestration.space import build_space, with_own_mutations
from wattnas.settings.model import Settings
from wattnas.spaces.grammar_space import DEFAULT_GRAMMAR, genotype_of

IMPORTS = """from dataclasses import replace
from wattnas.architecture import operations as op
from wattnas.architecture.layers import Layer
from wattnas.spaces.mutations import ModuleMutation
"""
LAYER = """class Mine(Layer):
    kind = "mine"
    size: tuple[int, int] = (1, 1)
    def build(self, source):
        return source.then(op.Convolution(4, op.Window(self.size)))
"""
MUTATION = """class Swap(ModuleMutation):
    name = "swap"
    weight = 9
    def positions(self, module):
        return range(len(module.slots) - 1)
    def change(self, module, position, grammar, rng):
        return replace(module, slots=list(reversed(module.slots)))
"""
CONVOLUTION = "op.Convolution(4, op.Window(self.size))"
REVERSED = "list(reversed(module.slots))"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load some code as the plugin `mine.py`, and forget it afterwards."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)

    def write_and_load(code):
        (tmp_path / "mine.py").write_text(IMPORTS + code)
        load_plugins(["mine.py"])

    yield write_and_load
    load_plugins([])
    LAYERS.pop("mine", None)
    sys.modules.pop("mine", None)


@pytest.fixture(scope="module")
def children():
    data, grammar = load_images("digits", size=32), DEFAULT_GRAMMAR.read_text()

    def of_a_search(**settings):
        space, rng = build_space(grammar, Settings.merged(settings), data), Random(0)
        return [space.mutate(space.sample(rng), rng) for _ in range(20)]

    return of_a_search


def swaps(designs):
    return sum("swap" in each.mutations for each in designs)


def build(layer="layer:mine"):
    with blaming_plugins():
        return Architecture.parse(f"{layer} layer:fc", (8, 8, 1), 2)


def test_a_layer_can_take_several_numbers_for_one_key(load):
    load(LAYER)
    built = build("layer:mine size:3,5")
    assert (built.nodes[1].shape, built.layers[0].options) == ((6, 4, 4), {"size": "3,5"})


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("(Layer):", "(Layer)", "mine.py:5: SyntaxError: expected ':'"),
        ("(Layer)", "(Layr)", "mine.py:5: NameError: name 'Layr'"),
        ("class", "import nupmy\nclass", "mine.py:5: ModuleNotFoundError"),
        (": tuple[int, int]", "", "mine.py:5: .*non-annotated attribute"),
        ('"mine"', '"conv"', "mine.py:5: The name conv is taken by wattnas.architecture"),
        ('"mine"', '"My Layer"', "mine.py:5: .*lower case"),
        ("build", "biuld", "mine.py:5: Mine lacks the method build"),
        ('kind = "mine"', "", 'needs kind = "mine"'),
        ("self.size", "self.side", "mine.py:9: AttributeError"),
        ("self.size", "3", r"mine.py:9: .*such as \(3, 3\)"),
        ("(4,", "(source.channels / 2,", "mine.py:9: .*whole number of 1 or more, not 0.5"),
        (CONVOLUTION, "op.Activation('rleu')", "mine.py:9: .*'rleu' is not one of linear"),
        (CONVOLUTION, "type('Own', (op.Operation,), {})()", "mine.py:9: .*only the operations"),
        ("return ", "", r"Layer 0 \(mine\) built None"),
    ],
)
def test_a_slip_in_a_layer_is_named_briefly(load, right, wrong, message):
    with pytest.raises(UserError, match=message) as error:  # noqa: PT012
        load(LAYER.replace(right, wrong))
        build()
    assert str(error.value).count("\n") <= 1


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('"swap"', '"add_layer"', "mine.py:5: The name add_layer is taken"),
        ('"swap"', '"my-swap"', "Write _ for -"),
        ("weight = 9", "weight = -1", "has the weight -1"),
        ("def change", "def apply_at", "Swap lacks the method change"),
        ("return range", "return int", "swap has the positions 0"),
        ("return replace", "replace", "swap returned something that spells no network"),
        (REVERSED, "'nonsense'", "spells no network"),
        (REVERSED, "[replace(each, genes=99) for each in module.slots]", "spells no network"),
        (REVERSED, "module.slots[99]", "mine.py:11: IndexError"),
    ],
)
def test_a_slip_in_a_mutation_is_named_briefly(load, children, right, wrong, message):
    with pytest.raises(UserError, match=message), blaming_plugins():  # noqa: PT012
        load(MUTATION.replace(right, wrong))
        children()


def test_our_own_bug_is_not_blamed_on_a_plugin(load):
    load(LAYER)
    with pytest.raises(AttributeError), blaming_plugins():
        Architecture.parse("layer:mine layer:fc", (8, 8, 1), 2).no_such_thing  # noqa: B018


@pytest.mark.parametrize(
    ("plugin", "message"),
    [("mien.py", "no such file"), ("mien", "Cannot find"), ("../mine", "Cannot find")],
)
def test_a_missing_plugin_is_named(load, plugin, message):
    with pytest.raises(UserError, match=message):
        load_plugins([plugin])


def test_a_mutation_cannot_outgrow_the_structure(load, children):
    load(MUTATION.replace(REVERSED, "module.slots * 3"))
    designs = children()
    assert swaps(designs)
    modules = [module for each in designs for module in genotype_of(each).modules]
    assert all(len(module.slots) <= module.plan.most for module in modules)


def test_a_mutation_stays_out_of_a_baseline(load, children):
    baseline = children()
    load(MUTATION)
    assert swaps(children())
    assert with_own_mutations(Settings()).mutation_weights == {"swap": 9}
    assert children(mutation_weights={"swap": 0}) == baseline
    load_plugins([])
    assert children() == baseline
    with pytest.raises(UserError, match="no mutation named swap"):
        children(mutation_weights={"swap": 1})
    load_plugins(["mine.py"])
    assert swaps(children())
