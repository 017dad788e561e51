"""Features of how a graph is wired. None depends on the numbering or knows an operation by name.

Most are a quantity of each vertex, summed over the vertices of each kind. Counts and shortest and
longest paths follow GRAF (Kadlecova et al. 2024).
"""

from collections.abc import Iterator

import numpy as np

from wattnas.predictors.batch import Array, GraphBatch

NOT_BY_KIND = ("whole", "pairs")

_PAIRED_KINDS = 6  # pairs grow with the square, so only the most frequent kinds get them
_UNREACHABLE = np.float32(1e6)


def structure_features(batch: GraphBatch) -> Iterator[tuple[str, Array]]:
    """Families of features by name. Each is [kind, graph], apart from `NOT_BY_KIND`."""
    adjacency, kinds = batch.adjacency, batch.kinds
    fan_in, fan_out, from_input = adjacency.sum(0), adjacency.sum(1), adjacency[0]
    inner = adjacency.copy()
    inner[0, -1] = 0  # A shortcut around everything says nothing about what it bypasses.

    # Random walks: each vertex's share in the output, and in what leaves the input.
    step_back, inner_step_back = _shares(adjacency, axis=0), _shares(inner, axis=0)
    influence, inner_influence = _flow_back(step_back), _flow_back(inner_step_back)
    exposure = _flow(_shares(adjacency, axis=1))
    paths_to, paths_from = _flow(adjacency.astype(float)), _flow_back(adjacency.astype(float))
    paths = np.maximum(paths_to[-1], 1)
    width = _widths(inner)
    output_share = inner_step_back[:, -1]

    def by_kind(quantity: Array) -> Array:
        sums: Array = np.einsum("vkg,vg->kg", kinds, quantity.astype(np.float32, copy=False))
        return sums

    whole = [fan_in.sum(0), np.log(paths), from_input[-1], step_back[0, -1], np.log(width[-1])]
    yield "whole", np.stack([*whole, fan_in[-1], fan_out[0], fan_in[:-1].max(0)])

    yield "count", kinds.sum(0)
    yield "present", kinds.max(0)
    yield "influence", (total := by_kind(influence))
    yield "root influence", np.sqrt(total)
    yield "influence norm", np.sqrt(by_kind(influence**2))
    yield "exposure", by_kind(exposure)
    yield "mean per path", by_kind(paths_to * paths_from / paths)
    yield "paths in", by_kind(np.log1p(paths_to))

    # A layer's weights and work grow with the square of its width.
    yield "size", np.sqrt(total := by_kind(width**2))
    yield "log size", np.log(total + 0.05)

    yield "fan-in", by_kind(fan_in**2)
    yield "fan-in width", by_kind(fan_in * width)
    yield "reads input", by_kind(from_input)
    yield "reads only input", by_kind(from_input * (fan_in == 1))
    yield "input width", by_kind(from_input * width)
    yield "input influence", by_kind(inner_step_back[0] * inner_influence)
    yield "output share", by_kind(output_share)
    yield "output fan-in", by_kind(output_share * fan_in)

    fewest, most = _fewest(adjacency, kinds), -_fewest(adjacency, -kinds)
    yield "fewest on a path", fewest[-1]
    yield "most on a path", most[-1]
    yield "depth", by_kind(most[:, -1] * influence)
    yield "unavoidable", (np.minimum(fewest, 1) * output_share[:, None]).sum(0)
    yield "survival", _path_sum(step_back, 1 - kinds / 2)
    yield "paths without", _log_paths(adjacency, 1 - kinds)

    others = kinds[:, -1:] - kinds[:, :-1]
    yield "fewest others", _fewest(adjacency, others)[-1]
    yield "fewest others inside", _fewest(inner, others)[-1]
    yield "paths with only", _log_paths(adjacency, 1 - others)

    paired = kinds[:, :-1][:, :_PAIRED_KINDS]
    readers = np.einsum("uvg,vkg->ukg", inner_step_back * inner_influence, paired)
    yield "pairs", np.einsum("ujg,ukg->jkg", paired, readers).reshape(-1, kinds.shape[-1])


def _shares(adjacency: Array, axis: int) -> Array:
    shares: Array = adjacency / np.maximum(adjacency.sum(axis, keepdims=True), 1)
    return shares


def _flow(weights: Array) -> Array:
    """[vertex, graph]: the sum over paths from the input of the product of their weights."""
    flow: Array = np.ones_like(weights[0])
    for vertex in range(1, len(flow)):
        flow[vertex] = (weights[:vertex, vertex] * flow[:vertex]).sum(0)
    return flow


def _flow_back(weights: Array) -> Array:
    return _flow(weights[::-1, ::-1].swapaxes(0, 1))[::-1]


def _path_sum(weights: Array, gains: Array) -> Array:
    """[kind, graph]: the flow that reaches the output if each vertex multiplies it by its gain."""
    flow = gains.astype(weights.dtype)
    for vertex in range(1, len(flow)):
        flow[vertex] *= np.einsum("ug,ukg->kg", weights[:vertex, vertex], flow[:vertex])
    arriving: Array = flow[-1]
    return arriving


def _log_paths(adjacency: Array, allowed: Array) -> Array:
    # Paths can double at each vertex, which would overflow single precision.
    return np.log1p(_path_sum(adjacency.astype(float), allowed))


def _fewest(adjacency: Array, costs: Array) -> Array:
    """[vertex, kind, graph]: the least total cost of a path from the input; 0 if there is none."""
    barrier = (adjacency == 0) * _UNREACHABLE
    least = costs.copy()
    for vertex in range(1, len(least)):
        least[vertex] += (least[:vertex] + barrier[:vertex, vertex, None]).min(0)
    least *= least < _UNREACHABLE / 2
    return least


def _widths(adjacency: Array) -> Array:
    """[vertex, graph]: widths if the output's sources split its channels and no layer widens."""
    widths: Array = np.zeros_like(adjacency[0])
    widths[-1] = 1 / np.maximum(adjacency[:, -1].sum(0), 1)
    for vertex in range(len(widths) - 2, 0, -1):
        widths[vertex] = ((adjacency[vertex] > 0) * widths).max(0)
    return widths
