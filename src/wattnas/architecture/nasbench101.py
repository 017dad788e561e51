"""The rules of NAS-Bench-101 (Ying et al. 2019): valid cells, their hash and their size."""

from collections.abc import Sequence
from hashlib import md5

from wattnas.architecture.graph import INPUT, OUTPUT, Graph, parse_graph
from wattnas.errors import UserError, suggest

MAX_VERTICES, MAX_EDGES = 7, 9
LABELS = {OUTPUT: -2, INPUT: -1, "conv3x3": 0, "conv1x1": 1, "maxpool3x3": 2}
"""The operations, with the numbers that stand for them in hashes and HDF5 files."""

_KERNEL_SIDES = {"conv3x3": 3, "conv1x1": 1}
_STACK_CHANNELS = (128, 256, 512)
_CELLS_PER_STACK = 3
_CLASSES = 10


def cell(matrix: Sequence[Sequence[int]], ops: Sequence[str]) -> Graph:
    """The pruned cell that the official API's `ModelSpec(matrix, ops)` describes."""
    size = len(ops)
    if len(matrix) != size or any(len(row) != size for row in matrix):
        raise UserError(f"{size} operations need a matrix of {size} rows and {size} columns.")
    edges = [(i, j) for i, row in enumerate(matrix) for j, bit in enumerate(row) if bit]
    if any(source >= target for source, target in edges):
        raise UserError("The matrix of a cell may have ones only above its diagonal.")
    names = tuple(name.removesuffix("-bn-relu") for name in ops)
    if size < 2 or (names[0], names[-1]) != (INPUT, OUTPUT):
        raise UserError("The operations of a cell start with input and end with output.")
    graph = parse_graph(Graph(names, tuple(edges)).spelled())
    _check(graph)
    return graph


def is_valid(graph: Graph) -> bool:
    """Whether `graph` is one of the 423,624 cells, in any numbering."""
    return _objection(graph) is None


def official_hash(graph: Graph) -> str:
    """The key of a valid cell in the official files, the same for every numbering."""
    _check(graph)
    vertices = range(len(graph.operations))
    before = [[a for a, b in graph.edges if b == vertex] for vertex in vertices]
    after = [[b for a, b in graph.edges if a == vertex] for vertex in vertices]
    digests = [
        _digest(str((len(after[vertex]), len(before[vertex]), LABELS[graph.operations[vertex]])))
        for vertex in vertices
    ]
    for _ in vertices:
        digests = [
            _digest(
                "".join(sorted([digests[other] for other in before[vertex]]))
                + "|"
                + "".join(sorted([digests[other] for other in after[vertex]]))
                + "|"
                + digests[vertex]
            )
            for vertex in vertices
        ]
    return _digest(str(sorted(digests)))


def parameter_count(graph: Graph) -> int:
    """Trainable parameters of the whole CIFAR-10 network around a valid cell.

    Channels that do not divide evenly go to the first vertices, so numberings differ slightly.
    """
    _check(graph)
    channels = _STACK_CHANNELS[0]
    total = _conv_parameters(3, 3, channels)
    for width in _STACK_CHANNELS:
        total += _cell_parameters(graph, channels, width)
        total += _cell_parameters(graph, width, width) * (_CELLS_PER_STACK - 1)
        channels = width
    return total + (channels + 1) * _CLASSES


def _objection(graph: Graph) -> str | None:
    inner = [name for name, label in LABELS.items() if label >= 0]
    for name in graph.operations[1:-1]:
        if name not in inner:
            return f"NAS-Bench-101 has no operation {name} inside a cell. {suggest(name, inner)}"
    vertices, edges = len(graph.operations), len(graph.edges)
    if vertices > MAX_VERTICES or not 0 < len(set(graph.edges)) == edges <= MAX_EDGES:
        return (
            f"A NAS-Bench-101 cell has up to {MAX_VERTICES} vertices and {MAX_EDGES} distinct "
            f"edges after pruning; this one has {vertices} and {edges}."
        )
    return None


def _check(graph: Graph) -> None:
    if objection := _objection(graph):
        raise UserError(objection)


def _digest(text: str) -> str:
    return md5(text.encode(), usedforsecurity=False).hexdigest()


def _conv_parameters(side: int, inputs: int, outputs: int) -> int:
    return side * side * inputs * outputs + 2 * outputs  # batch norm adds two per channel


def _cell_parameters(graph: Graph, inputs: int, outputs: int) -> int:
    widths = _widths(graph, outputs)
    projections = (_conv_parameters(1, inputs, widths[b]) for a, b in graph.edges if a == 0)
    convolutions = (
        _conv_parameters(_KERNEL_SIDES[name], width, width)
        for name, width in zip(graph.operations, widths, strict=True)
        if name in _KERNEL_SIDES
    )
    return sum(projections) + sum(convolutions)


def _widths(graph: Graph, outputs: int) -> list[int]:
    """The output's feeders share its channels; the others are as wide as their widest reader."""
    last = len(graph.operations) - 1
    widths = [0] * last + [outputs]
    feeders = [a for a, b in graph.edges if b == last and a != 0]
    for place, vertex in enumerate(feeders):
        widths[vertex] = outputs // len(feeders) + (place < outputs % len(feeders))
    for source, target in reversed(graph.edges):
        if source not in feeders:
            widths[source] = max(widths[source], widths[target])
    return widths
