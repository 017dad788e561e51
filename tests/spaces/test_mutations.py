from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattnas.architecture.phenotype import Phenotype
from wattnas.errors import UserError
from wattnas.spaces.genotype import Genotype, ModulePlan, Structure
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.grammar_space import GrammarSpace
from wattnas.spaces.mutations import MUTATIONS

GRAMMAR = Grammar.parse("""
    <features> ::= layer:conv [num-filters,int,1,1,10000] filter-shape:1
                 | layer:dropout [rate,float,1,0,0.5]
    <softmax> ::= layer:fc act:softmax num-units:classes
    <learning> ::= learning:adam [lr,float,1,0.001,0.1,log]
""")
PLAN = ModulePlan("features", 2, 6, initial=(4,), levels_back=3)
STRUCTURE = Structure((PLAN, PLAN), reuse=0)
SEEDS = st.integers(0, 10**6)


def read(genotype):
    return Phenotype.parse(genotype.phenotype(GRAMMAR))


def mutate(name, genotype, rng):
    mutation = MUTATIONS[name]()
    sites = mutation.sites(genotype)
    return mutation.apply(genotype, rng.choice(sites), GRAMMAR, rng) if sites else genotype


@given(SEEDS)
def test_any_series_of_mutations_keeps_to_the_structure(seed):
    rng = Random(seed)
    genotype = Genotype.draw(STRUCTURE, GRAMMAR, rng)
    for _ in range(30):
        genotype = mutate(rng.choice(sorted(MUTATIONS)), genotype, rng)
        first, second = (len(module.slots) for module in genotype.modules)
        assert {first, second} <= set(range(2, 7))
        for position, layer in enumerate(read(genotype).layers):
            assert position - 1 in layer.inputs
            assert len(set(layer.inputs)) == len(layer.inputs)
            assert min(layer.inputs) >= max(position - 3, first - 1 if position >= first else -1)


@pytest.mark.parametrize(
    ("name", "layers", "links"),
    [
        ("add_layer", 1, None),
        ("reuse_layer", 1, None),
        ("remove_layer", -1, None),
        ("add_connection", 0, 1),
        ("remove_connection", 0, -1),
        ("dsge_layer", 0, 0),
        ("macro_layer", 0, 0),
    ],
)
def test_each_mutation_does_its_one_thing_and_spares_the_parent(name, layers, links):
    for seed in range(20):
        rng = Random(seed)
        parent = Genotype.draw(STRUCTURE, GRAMMAR, rng)
        before, after = read(parent), read(mutate(name, parent, rng))
        assert after != before == read(parent)
        assert len(after.layers) - len(before.layers) == layers
        assert (after.settings != before.settings) == (name == "macro_layer")
        if links is not None:
            old, new = (sum(len(layer.inputs) for layer in p.layers) for p in (before, after))
            assert new - old == links


@given(SEEDS)
def test_a_reused_layer_changes_in_both_places(seed):
    rng = Random(seed)
    structure = Structure((replace(PLAN, fewest=1, initial=(1,)),))
    twins = mutate("reuse_layer", Genotype.draw(structure, GRAMMAR, rng), rng)
    first, second, _ = read(mutate("dsge_layer", twins, rng)).layers
    assert first.options == second.options != read(twins).layers[0].options


def test_a_design_carries_all_that_its_children_need():
    space = GrammarSpace(GRAMMAR, STRUCTURE, (4, 4, 1), 3)
    parent = space.sample(Random(0))
    children = [space.mutate(parent, Random(seed)) for seed in range(50)]
    assert {name for child in children for name in child.mutations} >= {"add_layer", "dsge_layer"}
    assert all("num-units:3 " in child.architecture for child in children)
    assert space.mutate(parent, Random(7)) == children[7]


def test_a_missing_entry_rule_is_named():
    with pytest.raises(UserError, match=r"starts from <feature>.*Did you mean <features>"):
        GrammarSpace(GRAMMAR, Structure((replace(PLAN, rule="feature"),)), (4, 4, 1), 3)
