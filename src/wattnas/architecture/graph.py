"""One graph form for the three spellings of an architecture."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from typing import Any, NamedTuple

from wattnas.architecture.phenotype import Phenotype, is_phenotype
from wattnas.errors import UserError

INPUT, OUTPUT = "input", "output"
MAX_VERTICES, MAX_EDGES, MAX_CHARACTERS = 1024, 8192, 2**18

Edges = tuple[tuple[int, int], ...]
Options = tuple[tuple[str, str], ...]

_EDGE = re.compile(r"([0-9]{1,9})>([0-9]{1,9})")
_BRANCH = re.compile(r"([^~\s]+)~([0-9]{1,9})")


class Graph(NamedTuple):
    """Operations on vertices, from `input` (first) to `output` (last), with nothing dead.

    Edges are sorted and point forwards; one that appears twice adds its source twice. `options`
    is empty or has an entry per vertex: a phenotype's learning settings are the output's.
    """

    operations: tuple[str, ...]
    edges: Edges
    options: tuple[Options, ...] = ()

    def spelled(self) -> str:
        """The graph spelling, which has no room for options."""
        edges = " ".join(f"{source}>{target}" for source, target in self.edges)
        return f"{' '.join(self.operations)} : {edges}"

    def depths(self) -> list[int]:
        """For each vertex, the number of edges on the longest path to it."""
        depths = [0] * len(self.operations)
        for source, target in self.edges:
            depths[target] = max(depths[target], depths[source] + 1)
        return depths


def parse_graph(text: str) -> Graph:
    """Read a graph spelling, a NAS-Bench-201 string or a phenotype."""
    if len(text) > MAX_CHARACTERS:
        raise UserError(
            f"An architecture has up to {MAX_CHARACTERS:,} characters, not {len(text):,}."
        )
    names, colon, wiring = text.partition(":")
    if names.lstrip().startswith("|"):
        return _from_nasbench201(text)
    if is_phenotype(text):
        return _from_phenotype(text)
    if not colon:
        raise UserError(
            f"{text[:60]!r} is not an architecture. Write a graph (input conv output : 0>1 1>2), "
            "a NAS-Bench-201 string or a phenotype (layer:conv ...)."
        )
    operations, ends = _read_operations(names)
    order, edges = _read_wiring(wiring, ends)
    if order is not None:
        operations = _in_order(operations, order)
    return Graph(operations, edges)


@lru_cache(maxsize=2**17)
def canonical(graph: Graph) -> Graph:
    """`graph` numbered by its structure alone, so that renumbered copies become equal.

    Ties that colour refinement leaves are broken by position. That is exact for vertices that are
    symmetric, which the tied ones are in all but contrived, highly regular graphs.
    """
    size = len(graph.operations)
    before: list[list[int]] = [[] for _ in range(size)]
    after: list[list[int]] = [[] for _ in range(size)]
    for source, target in graph.edges:
        before[target].append(source)
        after[source].append(target)

    colours = _ranks([*zip(graph.depths(), graph.operations, _options(graph), strict=True)])
    while (distinct := max(colours) + 1) < size:
        colour, members = colours.__getitem__, Counter(colours)
        colours = _ranks(
            [
                (c, *sorted(map(colour, before[v])), -1, *sorted(map(colour, after[v])))
                if members[c] > 1
                else (c,)
                for v, c in enumerate(colours)
            ]
        )
        if max(colours) + 1 == distinct:
            tied = colours.index(min(c for c in members if members[c] > 1))
            colours = _ranks([(c, vertex != tied) for vertex, c in enumerate(colours)])

    order = sorted(range(size), key=colours.__getitem__)
    return Graph(
        tuple(graph.operations[vertex] for vertex in order),
        tuple(sorted((colours[source], colours[target]) for source, target in graph.edges)),
        tuple(graph.options[vertex] for vertex in order) if graph.options else (),
    )


def packed(wirings: Iterable[Edges]) -> bytes:
    """The source and target of every edge in turn, as 16-bit integers: the way into an array."""
    return b"".join(map(_packed, wirings))


@lru_cache(maxsize=2**15)
def _packed(edges: Edges) -> bytes:
    return array("h", chain.from_iterable(edges)).tobytes()


def _options(graph: Graph) -> tuple[Options, ...]:
    return graph.options or ((),) * len(graph.operations)


def _ranks(keys: Sequence[Any]) -> list[int]:
    rank = {key: position for position, key in enumerate(sorted(set(keys)))}
    return [rank[key] for key in keys]


class _Ends(NamedTuple):
    """The number of vertices, and where the one `input` and the one `output` are, if anywhere."""

    size: int
    source: int | None
    sink: int | None


# The halves of a spelling are cached apart, because a space has far fewer of each than of graphs.
@lru_cache(maxsize=2**14)
def _read_operations(text: str) -> tuple[tuple[str, ...], _Ends]:
    # Spreadsheets and editors capitalise the first word of a cell.
    names = tuple(
        name.lower() if name.lower() in (INPUT, OUTPUT) else name for name in _words(text)
    )
    if not 0 < len(names) <= MAX_VERTICES:
        raise UserError(f"A graph has 1 to {MAX_VERTICES} operations, not {len(names)}.")
    source, sink = (names.index(end) if names.count(end) == 1 else None for end in (INPUT, OUTPUT))
    return names, _Ends(len(names), source, sink)


@lru_cache(maxsize=2**15)
def _read_wiring(text: str, ends: _Ends) -> tuple[tuple[int, ...] | None, Edges]:
    """The live vertices in order (None if that is all of them as they stand) and their edges."""
    size, source, sink = ends
    edges = {_read_edge(token, size) for token in _words(text)}
    # With no single input or output, one is added before all sources or after all sinks.
    if source is None:
        source, fed = size, {sink, *(target for _, target in edges)}
        edges |= {(source, vertex) for vertex in range(size) if vertex not in fed}
    if sink is None:
        sink, read = size + 1, {source, *(origin for origin, _ in edges)}
        edges |= {(vertex, sink) for vertex in range(size) if vertex not in read}
    order, live_edges = _pruned(sorted(edges), source, sink)
    if not live_edges:
        raise UserError("No path leads from input to output. Check the edges.")
    return None if order == tuple(range(size)) else order, live_edges


def _words(text: str) -> list[str]:
    """A comma may follow each word, and stand inside one: `conv(3,3), pool`."""
    return f"{text} ".replace(", ", " ").split()


@lru_cache(maxsize=2**12)
def _read_edge(token: str, size: int) -> tuple[int, int]:
    if not (match := _EDGE.fullmatch(token)):
        raise UserError(f"{token[:40]!r} is not an edge. Write edges as 0>1, with spaces between.")
    source, target = int(match[1]), int(match[2])
    if source >= size or target >= size:
        raise UserError(f"The edge {token} leaves the graph, whose vertices are 0 to {size - 1}.")
    return source, target


def _in_order(operations: Sequence[str], order: Sequence[int]) -> tuple[str, ...]:
    return (INPUT, *(operations[vertex] for vertex in order[1:-1]), OUTPUT)


def _pruned(
    edges: Sequence[tuple[int, int]], source: int, sink: int
) -> tuple[tuple[int, ...], Edges]:
    """The ends and the vertices on paths between them, in order, and the edges renumbered."""
    if len(edges) > MAX_EDGES:
        raise UserError(f"A graph has up to {MAX_EDGES:,} edges, not {len(edges):,}.")
    if any(origin >= target for origin, target in edges):
        order = _topological_order(edges)
        position = {vertex: place for place, vertex in enumerate(order)}
        edges = sorted(edges, key=lambda edge: position[edge[0]])
    reached = {source}
    for origin, target in edges:
        if origin in reached:
            reached.add(target)
    live = {sink}
    for origin, target in reversed(edges):
        if target in live and origin in reached:
            live.add(origin)
    inner = dict.fromkeys(origin for origin, _ in edges if origin in live and origin != source)
    inner.pop(sink, None)
    number = {vertex: place for place, vertex in enumerate((source, *inner, sink))}
    kept = sorted(_edge(number[a], number[b]) for a, b in edges if a in live and b in live)
    return tuple(number), tuple(kept)


@lru_cache(maxsize=2**12)
def _edge(source: int, target: int) -> tuple[int, int]:
    """One object for all graphs that have it, which keeps a table's wirings in the CPU's cache."""
    return source, target


def _topological_order(edges: Sequence[tuple[int, int]]) -> list[int]:
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for source, target in edges:
        sorter.add(target, source)
    try:
        return list(sorter.static_order())
    except CycleError as error:
        cycle = ">".join(map(str, error.args[1]))
        raise UserError(f"The graph has a cycle, {cycle}. Remove one of these edges.") from None


@lru_cache(maxsize=2**14)
def _from_nasbench201(text: str) -> Graph:
    """Each operation becomes a vertex, `skip_connect` a plain edge, and `none` nothing."""
    operations, edges = [INPUT], []
    summands = [[0]]  # for each node of the cell, the vertices that it adds up
    for group in text.split("+"):
        node = []
        for token in group.strip().strip("|").split("|"):
            match = _BRANCH.fullmatch(token.strip())
            if not match or int(match[2]) >= len(summands):
                raise UserError(
                    f"{token[:40]!r} in node {len(summands)} is not OPERATION~NODE with an "
                    "earlier node, such as nor_conv_3x3~0."
                )
            name, sources = match[1], summands[int(match[2])]
            if name == "skip_connect":
                node += sources
            elif name != "none":
                edges += [(source, len(operations)) for source in sources]
                node.append(len(operations))
                operations.append(name)
            if len(node) + len(operations) > MAX_VERTICES:
                raise UserError(f"The cell is too large: it has over {MAX_VERTICES} branches.")
        summands.append(node)
    edges += [(source, len(operations)) for source in summands[-1]]
    order, live_edges = _pruned(sorted(edges), 0, len(operations))
    return Graph(_in_order(operations, order), live_edges)


@lru_cache(maxsize=2**12)
def _from_phenotype(text: str) -> Graph:
    phenotype = Phenotype.parse(text)
    layers, sink = phenotype.layers, len(phenotype.layers) + 1
    edges = [(i + 1, vertex) for vertex, layer in enumerate(layers, 1) for i in layer.inputs]
    order, live_edges = _pruned(sorted([*edges, (sink - 1, sink)]), 0, sink)
    options = [{}, *(layer.options for layer in layers), phenotype.settings]
    return Graph(
        _in_order([INPUT, *(layer.kind for layer in layers)], order),
        live_edges,
        tuple(tuple(sorted(options[vertex].items())) for vertex in order),
    )
