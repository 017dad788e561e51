import json
import runpy
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
from pydantic import Field

from wattnas.architecture import operations as op
from wattnas.architecture.layers import LAYERS, Layer
from wattnas.architecture.network import Architecture
from wattnas.architecture.phenotype import Phenotype
from wattnas.errors import UserError
from wattnas.spaces.derivation import derive, matching
from wattnas.spaces.genotype import Genotype, ModulePlan, Structure
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.grammar_space import DEFAULT_GRAMMAR, GrammarSpace, default_structure
from wattnas.spaces.mutations import MUTATIONS
from wattnas.spaces.origin_grammar import grammar_around

SHAPE = (28, 28, 1)
REFERENCE = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "networks.py")["REFERENCE"]
FRUGAL = Grammar.parse(DEFAULT_GRAMMAR.read_text(), "frugal.grammar")
SMALL = Grammar.parse(
    """
    <features> ::= layer:conv [num-filters,int,1,32,256,step=8] filter-shape:3 <act> colour:red
                 | layer:dropout [rate,float,1,0,0.5] | layer:add
    <act> ::= act:relu | act:linear
    <classification> ::= layer:fc [num-units,int,1,8,64]
    <softmax> ::= layer:fc act:softmax num-units:10
    <learning> ::= learning:adam [lr,float,1,0.001,0.1] | learning:rmsprop [lr,float,1,0.1,0.2]
    <middle_point> ::= [middle_point,int,1,0,x]
    """,
    "small.grammar",
)
PLANS = (ModulePlan("features", 1, 4, (1,), 2), ModulePlan("classification", 0, 1, (1,)))
STRUCTURE = Structure(PLANS, macros=("learning", "middle_point"))
TANGLED = Grammar.parse("""
    <features> ::= <features> <layer> | <layer> | <again> |
    <again> ::= <features>
    <layer> ::= layer:conv num_filters:4 filter-shape:1 <keys> | layer:batch-norm
    <keys> ::= | <keys> act:relu | act:tanh <keys> | [bias,int,1,0,1] [spare,float,2,0,1]
    <classification> ::= layer:fc [num-units,int,1,1,9] | layer:batch-norm
    <softmax> ::= layer:fc | layer:pool-global layer:fc bias:False
    <learning> ::= learning:adamw | learning:muon [lr,float,1,0.01,0.1]
    <middle_point> ::= [middle_point,int,1,0,x]
""")
CONV = "layer:conv num-filters:32 filter-shape:3"


@pytest.fixture
def cnn(reference_data):
    return Grammar.parse((reference_data / "fast-denser/cnn.grammar").read_text(), "cnn.grammar")


def built(text):
    return str(Architecture.parse(text, SHAPE, 10))


def respelled(text, grammar=SMALL, structure=STRUCTURE, seed=0, **options):
    genotype = derive(text, grammar, structure, Random(seed), **options)
    for module in genotype.modules:
        assert module.plan.fewest <= len(module.slots) <= module.plan.most
        for position, slot in enumerate(module.slots):
            assert set(slot.skips) <= set(module.plan.skips_open_to(position))
    return genotype.phenotype(grammar)


def with_levels_back(grammar, levels_back):
    structure = default_structure(grammar, SHAPE)
    plans = tuple(replace(plan, levels_back=levels_back) for plan in structure.modules)
    return replace(structure, modules=plans)


def phenotypes(grammar, structure):
    rng = Random(0)
    for _ in range(8):
        genotype = Genotype.draw(structure, grammar, rng)
        for _ in range(4):
            yield genotype.phenotype(grammar)
            for mutation in rng.sample([each() for each in MUTATIONS.values()], 3):
                if sites := mutation.sites(genotype):
                    genotype = mutation.apply(genotype, rng.choice(sites), grammar, rng)


@pytest.mark.parametrize("levels_back", [1, 3])
@pytest.mark.parametrize("name", ["frugal", "cnn", "tangled"])
def test_whatever_a_grammar_spells_is_derived_to_the_same_network(name, levels_back, request):
    grammar = {"frugal": FRUGAL, "tangled": TANGLED}.get(name) or request.getfixturevalue(name)
    structure = with_levels_back(grammar, levels_back)
    for text in phenotypes(grammar, structure):
        assert built(respelled(text, grammar, structure)) == built(text)


def test_a_recorded_network_is_derived_given_the_image_shape():
    structure = default_structure(FRUGAL, SHAPE)
    for text in map(built, phenotypes(FRUGAL, structure)):
        assert built(respelled(text, FRUGAL, structure, image_shape=SHAPE)) == text


def test_fast_densers_own_phenotypes_are_derived(cnn, reference_data):
    lines = (reference_data / "fast-denser/phenotypes_golden.jsonl").read_text().splitlines()
    structure, reordered = with_levels_back(cnn, 6), 0
    for golden in (Phenotype.parse(json.loads(line)["phenotype"]) for line in lines):
        if any(layer.inputs[0] != max(layer.inputs) for layer in golden.layers):
            with pytest.raises(UserError, match="come first"):
                respelled(str(golden), cnn, structure)
            layers = [replace(one, inputs=sorted(one.inputs)[::-1]) for one in golden.layers]
            golden, reordered = replace(golden, layers=layers), reordered + 1
        assert built(respelled(str(golden), cnn, structure)) == built(str(golden))
    assert (len(lines), reordered) == (45, 3)


def test_spelling_does_not_matter_where_the_meaning_is_the_same():
    text = (
        "layer:conv bias:true filter-shape:3 stride:1 size:big num-filters:40 "
        "layer:dropout rate:0.40 layer:fc num-units:3 "
        "learning:adam beta1:0.9 lr:1e-2 middle_point:1"
    )
    assert built(respelled(text)) == built(text)


def test_the_inputs_of_a_sum_may_come_in_any_order():
    assert "layer:add input:1,0" in respelled(f"{CONV} {CONV} layer:add input:0,1 layer:fc")


def test_what_the_phenotype_leaves_open_is_drawn():
    texts = [respelled(f"{CONV} {CONV} layer:fc", seed=seed) for seed in range(20)]
    settings = [Phenotype.parse(text).settings for text in texts]
    assert {each["learning"] for each in settings} == {"adam", "rmsprop"}
    assert {each["middle_point"] for each in settings} == {"0", "1"}


def test_a_middle_point_is_left_out_where_the_structure_has_none():
    text = respelled(f"{CONV} layer:fc middle_point:0", structure=Structure(PLANS))
    assert "middle_point" not in text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "layer:conv num-filters:16 filter-shape:3 layer:fc",
            "layer 0 (conv): num-filters:16 is outside 32 to 256 in steps of 8",
        ),
        (f"{CONV} {CONV} act:tanh layer:fc", "layer 1 (conv): act:tanh is not relu or linear"),
        (f"{CONV} stride:2 layer:fc", "layer 0 (conv): it has no way to say stride:2"),
        (
            "layer:residual layer:fc",
            "layer 0 (residual): only conv, dropout or add can stand there",
        ),
        (f"{CONV} " * 5 + "layer:fc", "layer 4 (conv): <features> is full, with 4 layers"),
        (
            f"{CONV} " + "layer:fc num-units:8 " * 3,
            "layer 2 (fc): <classification> is full, with 1 layer",
        ),
        ("layer:fc", "layer 0 (fc): <features> has to give at least 1 layer before it"),
        (
            f"{CONV} {CONV} {CONV} input:1,-1 layer:fc",
            "layer 2 (conv): it reads the image, out of reach in <features> with levels_back 2",
        ),
        (
            f"{CONV} {CONV} input:-1 layer:add input:1,0 layer:fc",
            "layer 1 (conv): it has input:-1, but in a genotype each layer reads the one before it",
        ),
        (
            f"{CONV} {CONV} input:-1,0 layer:fc",
            "layer 1 (conv): it has input:-1,0, "
            "but in a genotype the channels of the layer before it come first.\n"
            "List 0 first; trained weights then no longer fit",
        ),
        (
            f"{CONV} layer:fc input:0,-1",
            "layer 1 (fc): the output can read only the layer before it",
        ),
        (f"{CONV} layer:fc learning:adam lr:0.15", "the settings: lr:0.15 is outside 0.001 to 0.1"),
        (f"{CONV} layer:fc learning:muon", "the settings: learning:muon is not adam or rmsprop"),
    ],
)
def test_a_refusal_names_the_grammar_the_layer_and_the_reason(text, message):
    with pytest.raises(UserError) as refusal:
        respelled(text)
    assert str(refusal.value) == f"small.grammar cannot spell {message}."


def test_the_work_on_an_ambiguous_grammar_is_bounded(monkeypatch):
    monkeypatch.setattr(matching, "MAX_STEPS", 5000)
    text = "layer:batch-norm " * 60 + "layer:residual layer:fc"
    with pytest.raises(UserError, match="too many ways"):
        respelled(text, TANGLED, with_levels_back(TANGLED, 9))


def space_around(text):
    architecture = Architecture.parse(text, SHAPE, 10)
    grammar, structure = grammar_around(architecture)
    space = GrammarSpace(Grammar.parse(grammar), structure, SHAPE, 10)
    origin = space.design(derive(str(architecture), space.grammar, structure, Random(0)))
    assert origin.architecture == str(architecture.full)
    return space, origin


def descendants(space, origin, count, steps):
    rng = Random(0)
    for _ in range(count):
        design = origin
        for _ in range(steps):
            design = space.mutate(design, rng)
        yield design


@pytest.mark.parametrize("name", ["frugal", "cnn", "tangled"])
def test_any_network_of_a_genotype_is_derived_in_the_grammar_around_it(name, request):
    grammar = {"frugal": FRUGAL, "tangled": TANGLED}.get(name) or request.getfixturevalue(name)
    for text in phenotypes(grammar, with_levels_back(grammar, 1 if name == "cnn" else 3)):
        if not any("dropped" in note for note in Architecture.parse(text, SHAPE, 10).notes):
            space_around(text)


@pytest.mark.parametrize(
    ("text", "levels_back"),
    [
        ("layer:fc bias:False learning:adam lr:0.00001", [1, 1]),
        ("layer:dropout rate:0 layer:fc num-units:100 act:tanh layer:fc", [1, 1]),
        ("layer:conv num-filters:6 filter-shape:4 stride:3 layer:fc num-units:1 layer:fc", [1, 1]),
        (f"{CONV} layer:depthwise filter-shape:3 {CONV} layer:add input:2,0 layer:fc", [3, 1]),
        (f"{CONV} {CONV} layer:pool-global layer:fc num-units:8 input:2,0 layer:fc", [3, 1]),
        (f"{CONV} layer:fc num-units:8 layer:fc num-units:8 layer:add input:2,1 layer:fc", [1, 2]),
    ],
)
def test_odd_origins_are_derived_and_mutate_into_valid_networks(text, levels_back):
    space, origin = space_around(text)
    assert [plan.levels_back for plan in space.structure.modules] == levels_back
    assert len({design.architecture for design in descendants(space, origin, 10, 4)}) > 3


def test_a_plugin_layer_varies_only_as_far_as_it_can(monkeypatch):
    class Particular(Layer):
        num_filters: int
        filter_shape: int = Field(ge=3)

        def build(self, source):
            window = op.Window.centred(self.filter_shape)
            return source.then(op.Convolution(self.num_filters, window))

    Particular.kind = "particular"
    monkeypatch.setitem(LAYERS, "particular", Particular)
    space, origin = space_around("layer:particular num-filters:64 filter-shape:3 layer:fc")
    texts = [design.architecture for design in descendants(space, origin, 40, 2)]
    assert any("particular num-filters:32" in text for text in texts)


def test_a_convolution_keeps_its_width_when_it_becomes_a_block():
    space, origin = space_around("layer:conv num-filters:80 filter-shape:5 layer:fc")
    children = [c for c in descendants(space, origin, 80, 1) if c.mutations == ("dsge_layer",)]
    firsts = [Phenotype.parse(child.architecture).layers[0] for child in children]
    blocks = [layer for layer in firsts if layer.kind != "conv"]
    assert {layer.kind for layer in blocks} == {"conv-block", "separable"}
    assert {layer.options["num-filters"] for layer in blocks} == {"80"}


def test_three_mutations_often_quarter_the_cost_of_the_reference_network():
    space, origin = space_around(REFERENCE)
    cheap = [
        design for design in descendants(space, origin, 100, 3) if design.macs < origin.macs / 4
    ]
    assert sum(design.architecture.count("num-filters") >= 2 for design in cheap) >= 10
