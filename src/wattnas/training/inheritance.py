"""Starting a network from the weights of a similar one."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping
from difflib import SequenceMatcher
from math import prod

import torch
from torch import Tensor, nn
from torch.nn import functional

from wattnas.architecture import operations as op
from wattnas.architecture.network import Architecture
from wattnas.architecture.operations import Node
from wattnas.training.modules import Convolution, Dense, Network, Norm

_Step = tuple[Node, nn.Module]
_Names = list[Hashable]
"""For each channel of a node, which of the donor's channels it carries; None if it is new."""


@torch.no_grad()
def inherit(
    network: Network, architecture: Architecture, donor: Network, donors: Architecture
) -> None:
    """Copy into `network` what fits of `donor`, whose architecture is `donors`.

    A narrower layer keeps the strongest channels. New channels count for nothing at first, and a
    new convolution passes its input on, so a small mutation changes the function little.
    """
    network.mean, network.deviation = donor.mean, donor.deviation
    steps, old_steps = _steps(network, architecture), _steps(donor, donors)
    matches = dict(_matches(steps, old_steps))
    if architecture.early and donors.early:
        steps.append((architecture.early.nodes[-1], network.heads[-1]))
        matches[steps[-1][0]] = donors.early.nodes[-1], donor.heads[-1]

    colours: _Names = [*range(architecture.nodes[0].channels)]
    names, old_names = {architecture.nodes[0]: colours}, {donors.nodes[0]: colours}
    for node, _ in old_steps:
        own: _Names = [(node, channel) for channel in range(node.channels)]
        old_names[node] = own if _mixes(node) else _incoming(node, old_names)

    for node, module in steps:
        incoming = kept = _incoming(node, names)
        if node in matches:
            old_node, old = matches[node]
            inputs = _pairs(incoming, _incoming(old_node, old_names))
            outputs = _copy((node, module), (old_node, old), inputs)
            if _mixes(node):
                kept = [(old_node, channel) for channel in outputs]
        elif isinstance(module, Dense):
            kept = []
        elif isinstance(module, Convolution) and _mixes(node):
            nn.init.dirac_(module.weight[: len(incoming)])
        width = _unflattened(node).channels
        names[node] = (kept + [None] * width)[:width]


def _steps(network: Network, architecture: Architecture) -> list[_Step]:
    return list(zip(architecture.nodes[1:], network.steps, strict=True))


def _matches(steps: list[_Step], donors: list[_Step]) -> Iterator[tuple[Node, _Step]]:
    """Equal operations first; between them, those of one kind in order; and the output layers."""
    (*new, head), (*old, donors_head) = (
        [step for step in each if isinstance(step[1], Convolution | Dense | Norm)]
        for each in (steps, donors)
    )
    yield head[0], donors_head
    ours, theirs = ([node.operation for node, _ in each] for each in (new, old))
    for _, start, end, old_start, old_end in SequenceMatcher(None, ours, theirs).get_opcodes():
        waiting = old[old_start:old_end]
        for node, _ in new[start:end]:
            if match := next((each for each in waiting if _kind(each[0]) == _kind(node)), None):
                waiting.remove(match)
                yield node, match


def _kind(node: Node) -> tuple[type, bool]:
    return type(node.operation), _mixes(node)


def _mixes(node: Node) -> bool:
    """Whether its channels are new ones, each made of all that it reads."""
    operation = node.operation
    is_plain = isinstance(operation, op.Convolution) and operation.groups == 1
    return is_plain or isinstance(operation, op.Dense)


def _unflattened(node: Node) -> Node:
    return node.inputs[0] if isinstance(node.operation, op.Flatten) else node


def _incoming(node: Node, names: Mapping[Node, _Names]) -> _Names:
    """The channels that `node` reads. A flat map that is joined repeats them for each pixel."""
    if not isinstance(node.operation, op.Concatenate):
        return names[_unflattened(node.inputs[0])]
    sources = ((names[_unflattened(source)], source.channels) for source in node.inputs)
    return [name for each, width in sources for name in each * (width // len(each))]


def _pairs(ours: _Names, theirs: _Names) -> tuple[list[int], list[int]]:
    """Where the same channels are in both. If a layer has gone, none is: then they go in order."""
    places: dict[Hashable, deque[int]] = defaultdict(deque)
    for at, name in enumerate(theirs):
        places[name].append(at)
    shared = {at: places[name].popleft() for at, name in enumerate(ours) if places[name]}
    shared = shared or {at: at for at in range(min(len(ours), len(theirs)))}
    return [*shared], [*shared.values()]


def _copy(step: _Step, donors: _Step, inputs: tuple[list[int], list[int]]) -> list[int]:
    """Returns the donor's output channels that were taken."""
    (node, module), (columns, old_columns) = step, inputs
    weights, old_weights = module.state_dict(), donors[1].state_dict()
    if _mixes(node):
        strengths = old_weights["weight"].flatten(1).norm(dim=1)
        old_rows = sorted(strengths.topk(min(node.channels, len(strengths))).indices.tolist())
        rows = [*range(len(old_rows))]
    else:
        rows, old_rows, columns, old_columns = columns, old_columns, [0], [0]
    for name in weights.keys() & old_weights.keys() - {"weight"}:
        weights[name][rows] = old_weights[name][old_rows]
    if "weight" in weights:
        kernel = _as_kernel(*step)
        taken = torch.zeros_like(kernel[rows])
        taken[:, columns] = _resized(
            _as_kernel(*donors)[old_rows][:, old_columns], kernel.shape[2:]
        )
        kernel[rows] = taken
    return old_rows


def _as_kernel(node: Node, module: nn.Module) -> Tensor:
    """A view [output, input, height, width]: a dense layer covers the whole map that it reads."""
    weight = module.get_parameter("weight")
    if weight.ndim == 4:
        return weight
    height, width, channels = (1, 1, *_unflattened(node.inputs[0]).shape)[-3:]
    return weight.view(-1, height, width, channels).permute(0, 3, 1, 2)


def _resized(kernel: Tensor, size: torch.Size) -> Tensor:
    """With the same sum, and so the same answer to an even input."""
    if kernel.shape[2:] == size:
        return kernel
    gain = prod(kernel.shape[2:]) / prod(size)
    return functional.adaptive_avg_pool2d(kernel, (size[0], size[1])) * gain
