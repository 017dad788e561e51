from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattnas.architecture.graph import Graph, canonical, parse_graph
from wattnas.errors import UserError


@st.composite
def graphs(draw):
    """Graphs in which every vertex lies on a path from input to output."""
    inner = draw(st.lists(st.sampled_from(["conv", "pool", "größe"]), max_size=7))
    last = len(inner) + 1
    edges = {(draw(st.integers(0, vertex - 1)), vertex) for vertex in range(1, last + 1)}
    edges |= {(vertex, draw(st.integers(vertex + 1, last))) for vertex in range(last)}
    return Graph(("input", *inner, "output"), tuple(sorted(edges)))


@given(graphs())
def test_a_spelled_graph_reads_back_the_same(graph):
    assert parse_graph(graph.spelled()) == graph


@given(graphs(), st.randoms())
def test_every_numbering_has_the_same_canonical_form(graph, random):
    order = random.sample(range(len(graph.operations)), len(graph.operations))
    edges = tuple((order.index(source), order.index(target)) for source, target in graph.edges)
    shuffled = Graph(tuple(graph.operations[vertex] for vertex in order), edges)
    form = canonical(parse_graph(shuffled.spelled()))
    assert form == canonical(graph)
    assert parse_graph(form.spelled()) == form


def test_a_large_graph_that_is_all_symmetry_has_a_canonical_form():
    def branches(pairs):
        edges = sorted(edge for a, b in pairs for edge in [(0, a), (a, b), (b, 201)])
        return Graph(("input", *"a" * 200, "output"), tuple(edges))

    one = branches((vertex, vertex + 100) for vertex in range(1, 101))
    other = branches((vertex, 201 - vertex) for vertex in range(1, 101))
    assert one != other
    assert canonical(one) == canonical(other)


@given(st.lists(st.sampled_from(["none", "skip_connect", "a", "b"]), min_size=6, max_size=6))
def test_a_nasbench201_cell_computes_what_its_graph_does(names):
    gain = {"none": 0, "skip_connect": 1, "a": 2, "b": 7, "output": 1}
    nodes, text = [1], []
    for branches in names[:1], names[1:3], names[3:]:
        nodes.append(sum(gain[name] * nodes[at] for at, name in enumerate(branches)))
        text.append("|" + "".join(f"{name}~{at}|" for at, name in enumerate(branches)))
    graph, values = parse_graph("+".join(text)), [1]
    for vertex, name in enumerate(graph.operations[1:], 1):
        values.append(gain[name] * sum(values[a] for a, b in graph.edges if b == vertex))
    assert values[-1] == nodes[-1]


def test_different_wirings_have_different_canonical_forms():
    one, other = (parse_graph(f"input {ops} output : 0>1 1>2 2>3") for ops in ("a b", "b a"))
    assert canonical(one) != canonical(other)


@given(st.lists(st.sampled_from([*"0123>:|~+ ", "input ", "output ", "layer:", " 0>1", "none~0"])))
def test_any_text_is_a_graph_or_a_message(pieces):
    with suppress(UserError):
        graph = parse_graph("".join(pieces))
        assert all(source < target < len(graph.operations) for source, target in graph.edges)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("input a dead unfed output : 0>1 0>2 1>4 3>4", "input a output : 0>1 1>2"),
        ("output a input : 2>1 1>0 2>1", "input a output : 0>1 1>2"),
        ("Input, a(3,3), OUTPUT: 0>1, 1>2,", "input a(3,3) output : 0>1 1>2"),
        ("a b : 0>1", "input a b output : 0>1 1>2 2>3"),
        ("input input output : 0>2 1>2", "input input input output : 0>1 0>2 1>3 2>3"),
        ("|a~0|+|skip_connect~0|b~1|", "input a b output : 0>1 0>3 1>2 2>3"),
        ("|none~0|+|a~0|b~1|+|none~0|c~1|skip_connect~2|", "input a output : 0>1 1>2"),
        ("|skip_connect~0|+|skip_connect~0|skip_connect~1|", "input output : 0>1 0>1"),
        ("|a~0|+|none~0|none~1|", "input output : "),
        ("layer:a input:-1 layer:b input:0,-1 learning:adam", "input a b output : 0>1 0>2 1>2 2>3"),
    ],
)  # fmt: skip
def test_all_spellings_become_one_form_without_dead_branches(text, meaning):
    graph = parse_graph(text)
    assert canonical(graph._replace(options=())).spelled() == meaning


def test_a_phenotype_keeps_its_options_and_settings():
    graph = parse_graph("layer:conv stride:2 act:relu input:-1 learning:adam lr:0.1")
    assert graph.options[1] == (("act", "relu"), ("stride", "2"))
    assert graph.options[2] == (("learning", "adam"), ("lr", "0.1"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("input a b output : 0>1 1>2 2>1 2>3", "cycle"),
        ("input a output : 0>1 1>1 1>2", "cycle"),
        ("input a output : 0>1 1>3", "0 to 2"),
        ("input a output : 0>1", "No path"),
        ("input output : 0-1", "not an edge"),
        ("resnet50", "not an architecture"),
        ("|a~0|+|b~2|", "earlier node"),
        ("a " * 1025 + ":", "1 to 1024 operations"),
        ("a " * 130 + ":" + "".join(f" {a}>{b}" for b in range(130) for a in range(b)), "8,192"),
        ("+".join(f"|skip_connect~{n}|skip_connect~{n}|" for n in range(99)), "too large"),
        ("a :" + " " * 2**18, "262,144 characters"),
    ],
    ids=lambda text: text[:30],
)
def test_a_faulty_spelling_is_refused_with_its_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        parse_graph(text)
