from collections import Counter
from random import Random

import pytest

from wattnas.spaces.breeding import RATES, Offspring
from wattnas.spaces.genotype import Genotype, ModulePlan, Structure
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.grammar_space import DENSER_GRAMMAR

GRAMMAR = Grammar.parse(DENSER_GRAMMAR.read_text(encoding="utf-8"))
TRIALS = 3000


def test_mutations_happen_at_the_rates_of_the_thesis():
    rng, counts = Random(0), Counter()
    structure = Structure((ModulePlan("features", 1, 30, (6,)),), reuse=0)
    for _ in range(TRIALS):
        child = Offspring(Genotype.draw(structure, GRAMMAR, rng), GRAMMAR, RATES, rng)
        child.mutate_layers()
        counts.update(child.mutations)
    expected = {
        "add_layer": 1.5 * 0.25 * 0.85,
        "reuse_layer": 1.5 * 0.25 * 0.15,
        "remove_layer": 1.5 * 0.25,
        "dsge_layer": 6 * 0.15,
        "macro_layer": 0.3,
    }
    rates = {name: count / TRIALS for name, count in counts.items()}
    assert rates == pytest.approx(expected, rel=0.15)


def test_the_only_module_is_never_removed_and_a_reused_one_goes_anywhere():
    rng = Random(0)
    parent = Genotype.draw(Structure((ModulePlan("features", 1, 3, (2,)),)), GRAMMAR, rng)
    archived = Genotype.draw(Structure((ModulePlan("classification", 1, 3, (1,)),)), GRAMMAR, rng)

    def children(rates):
        for _ in range(20):
            child = Offspring(parent, GRAMMAR, RATES | rates, rng)
            child.mutate_modules(lambda: archived.modules[0])
            yield tuple(module.plan.rule[0] for module in child.genotype.modules)

    assert set(children({"reuse_module": 0, "remove_module": 1})) == {("f",)}
    assert set(children({"reuse_module": 1, "remove_module": 0})) == {("f", "c"), ("c", "f")}


def test_learning_rates_are_drawn_on_a_log_scale():
    [rate] = [each for each in GRAMMAR.rules["learning"][0] if getattr(each, "name", "") == "lr"]
    rng = Random(0)
    high = sum(rate.draw(rng) > 0.01 for _ in range(TRIALS))
    assert high / TRIALS == pytest.approx(1 / 3, abs=0.03)
