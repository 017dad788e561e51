from collections import Counter
from contextlib import suppress
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattnas.architecture.network import Architecture
from wattnas.data.load import load_images
from wattnas.errors import UserError
from wattnas.orchestration.space import build_space
from wattnas.settings.model import Settings
from wattnas.spaces.genes import Genes
from wattnas.spaces.genotype import Genotype, ModulePlan, Structure
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.grammar_space import (
    DEFAULT_GRAMMAR,
    GrammarSpace,
    default_structure,
    genotype_of,
)
from wattnas.spaces.parameter import Parameter


def test_comments_blank_lines_and_wrapping_change_nothing():
    plain = "<a> ::= x:1 <b> | [n,int,1,0,9]\n<b> ::= y:2"
    typed = (
        "# a title\r\n\r\n<a>::= x:1  <b> // why\r\n"
        "\t| [ n, INT, 1, 0, 9 ]  \r\n\r\n<b> ::=\r\n y:2"
    )
    assert Grammar.parse(typed).rules == Grammar.parse(plain).rules


@pytest.mark.parametrize(
    "typed",
    [
        "<a> ::= Layer:Conv [Num-Filters,Int,1,-1,9,Step = 2] | x:1",
        "<a>\xa0::=\xa0layer:conv\u202f[num-\ufb01lters,int,1,\u22121,9,step=2,] | x:1//why",
        "<a> ::=  # one to a line\n  | layer:conv [num-filters,int,\n1,-1,9,step=2]\n  | x:1",
    ],
)
def test_a_grammar_is_read_as_people_type_and_paste_it(typed):
    plain = "<a> ::= layer:conv [num-filters,int,1,-1,9,step=2] | x:1"
    assert Grammar.parse(typed).rules == Grammar.parse(plain).rules


def test_an_alternative_may_be_empty():
    assert Grammar.parse("<a> ::= | x:1 |\n<b> ::=").rules == {"a": ((), ("x:1",), ()), "b": ((),)}


def test_the_thesis_grammar_loads_as_printed(reference_data):
    folder = reference_data / "fast-denser"
    printed = Grammar.parse((folder / "appendix_a_as_printed.grammar").read_text()).rules
    original = Grammar.parse((folder / "cnn.grammar").read_text()).rules
    assert printed == {**original, "middle_point": printed["middle_point"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<a> ::= x:1\n<b> ::= <aa>", r"my.grammar:2: <b> uses <aa>.*Did you mean <a>\?"),
        ("<a> ::= [n,str,1,0,9]", "my.grammar:1: .*not int or float"),
        ("<a> ::= [n,int,1,9,0]", "min is above its max"),
        ("<a> ::= [n,float,1,0,1,log]", "needs a min above 0"),
        ("<a> ::= [n,int,1,0.5,9]", "not a whole number"),
        ("<a> ::= [n,int,1,0]", "should read"),
        ("<a> ::= x:1\n<b> ::= [n,int,1,0,9", "my.grammar:2: cannot read"),
        ("<a> ::= x: 1", "key:value without spaces"),
        ("<a> ::= x:1\n<b> ::= <b> <a>", "my.grammar:2: <b> never ends"),
        ("<a> ::= <b>\n<b> ::= <c>\n<c> ::= <c>", "my.grammar:3: <c> never ends"),
        ("<a> ::= x:1\n | layer:fire", "(?s)my.grammar:2: layer:fire is not a known.*--plugin"),
        ("<a> ::= learning:adan", "my.grammar:1: .*Did you mean adam"),
        ("\n", "is empty"),
    ],
)
def test_a_fault_is_named_with_its_line(text, message):
    with pytest.raises(UserError, match=message):
        Grammar.parse(text, "my.grammar")


@given(st.data())
def test_a_damaged_grammar_expands_or_is_refused(data):
    text = DEFAULT_GRAMMAR.read_text()
    at = data.draw(st.integers(0, len(text)))
    text = text[:at] + data.draw(st.text("<>[]|:=, x1\n#", max_size=3)) + text[at + 1 :]
    with suppress(UserError):
        grammar = Grammar.parse(text)
        for rule in grammar.rules:
            tokens = Genes.draw(rule, grammar, Random(at)).spell(grammar, 0).split()
            assert all(":" in token for token in tokens)


WORDS = """| | | <features> <classification> <x> <x> layer:conv-block layer:fc layer:add
    layer:residual layer:pool-global down:pool act:relu input:9 learning:adamw middle_point:1
    [widen,float,1,0,9] [num-units,int,1,1,1e14,log] [lr,float,2,0,1] [stride,int,1,1,x,step=2]"""
SYMBOLS = st.sampled_from(WORDS.split())


@given(st.lists(st.lists(SYMBOLS, max_size=5).map(" ".join), min_size=3, max_size=3), st.randoms())
def test_any_grammar_is_refused_or_gives_networks_that_read_back_the_same(bodies, rng):
    text = (
        "<features> ::= layer:conv-block {}\n<classification> ::= layer:add {}\n<x> ::= {}\n"
        "<softmax> ::= layer:fc"
    )
    shape, rng = (8, 8, 1), Random(rng.getrandbits(32))
    try:
        grammar = Grammar.parse(text.format(*bodies))
        space = GrammarSpace(grammar, default_structure(grammar, shape), shape, 3)
        design = space.mutate(space.sample(rng), rng)
    except UserError:
        return
    assert str(Architecture.parse(design.architecture, shape, 3)) == design.architecture
    assert space.design(genotype_of(design)).architecture == design.architecture


def test_a_draw_past_the_limit_on_layers_is_drawn_again():
    long = " ".join(["layer:add"] * 600)
    grammar = Grammar.parse(f"<f> ::= layer:add | {long}\n<softmax> ::= layer:fc")
    structure = Structure((ModulePlan("f", 2, 2, (2,)),), macros=(), reuse=1)
    space = GrammarSpace(grammar, structure, (2, 2, 1), 2)
    assert {each.architecture.count("layer:") for each in space.sample_many(8, Random(0))} == {3}


def test_many_long_expansions_are_refused_while_they_are_drawn():
    grammar = Grammar.parse("<f> ::= " + "<a> " * 400 + "\n<a> ::= layer:add")
    with pytest.raises(UserError, match="over 20,000 rules"):
        Genotype.draw(Structure((ModulePlan("f", 1, 999, (999,)),)), grammar, Random(0))


def test_what_a_grammar_says_in_vain_is_named_once(caplog):
    text = """
        <features> ::= layer:residual
        <features> ::= layer:conv-block stride:2
        <classification> ::= layer:pool-global
        <softmax> ::= layer:fc
        <Learning> ::= learning:adamw
    """
    build_space(text, Settings(grammar="my.grammar"), load_images("digits"))
    assert caplog.messages == [
        "my.grammar: <features> is defined twice, and the last holds.",
        "my.grammar: the search never reaches <Learning>.",
        "my.grammar: layer:conv-block has no use for stride.",
    ]


def test_explosive_recursion_is_wound_up():
    grammar = Grammar.parse("<a> ::= <a> <a> <a> <a> | <a> <a> <a> | x:1")
    lengths = [len(Genes.draw("a", grammar, Random(s)).spell(grammar, 0)) for s in range(20)]
    assert 1000 < max(lengths) < 10_000


def test_a_log_range_is_even_over_decades():
    rate, rng = Parameter.parse("lr,float,1,0.0001,0.1,log"), Random(0)
    decades = Counter(f"{rate.draw(rng):e}"[-1] for _ in range(3000))
    assert all(900 < decades[digit] < 1100 for digit in "234")


def test_an_integer_range_includes_both_ends_and_keeps_its_step():
    width, rng = Parameter.parse("n,int,1,16,70,step=16"), Random(0)
    counts = Counter(width.draw(rng) for _ in range(2000))
    assert set(counts) == {16, 32, 48, 64}
    assert min(counts.values()) > 430


@pytest.mark.parametrize("text", ["decay,float,1,0.000001,0.001", "n,int,1,32,256,log"])
def test_a_number_mutates_within_its_range_without_piling_on_a_bound(text):
    parameter, rng = Parameter.parse(text), Random(0)
    before = [parameter.draw(rng) for _ in range(1000)]
    after = [parameter.nudge(value, rng) for value in before]
    assert all(parameter.low <= value <= parameter.high for value in after)
    assert all(old != new for old, new in zip(before, after, strict=True))
    assert sum(value in (parameter.low, parameter.high) for value in after) < 40


def test_the_bound_x_follows_the_number_of_layers():
    grammar = Grammar.parse("<cut> ::= [middle_point,int,1,0,x]")
    genes = [Genes.draw("cut", grammar, Random(seed)) for seed in range(100)]
    for last in (0, 3):
        spelled = {each.spell(grammar, last) for each in genes}
        assert spelled == {f"middle_point:{at}" for at in range(last + 1)}


def test_a_comment_before_a_leading_bar_adds_no_alternative():
    typed = Grammar.parse("<a> ::=\n  # kinds\n\n  | act:relu\n  | act:linear")
    assert typed.rules == Grammar.parse("<a> ::= act:relu | act:linear").rules


def test_an_exponent_is_not_read_as_a_digit():
    with pytest.raises(UserError):
        Grammar.parse("<a> ::= [num-filters,int,1,2\u2074,2\u2078]")
