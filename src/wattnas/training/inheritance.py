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
"""The parent's channel that each channel of a node carries, or None for a new channel."""


@torch.no_grad()
def inherit(
    network: Network, architecture: Architecture, parent: Network, original: Architecture
) -> None:
    """Copy into `network` the weights that fit from `parent`, whose architecture is `original`.

    A narrower layer keeps the strongest channels. New channels have no effect at first, and a new
    convolution passes its input on, so a small mutation changes the function little.
    """
    network.mean, network.deviation = parent.mean, parent.deviation
    steps, old_steps = _steps(network, architecture), _steps(parent, original)
    matches = dict(_matches(steps, old_steps))
    if architecture.early and original.early:
        steps.append((architecture.early.nodes[-1], network.heads[-1]))
        old_steps.append((original.early.nodes[-1], parent.heads[-1]))
        matches[steps[-1][0]] = old_steps[-1]

    colours: _Names = [*range(architecture.nodes[0].channels)]
    names, old_names = {architecture.nodes[0]: colours}, {original.nodes[0]: colours}
    for node, _ in old_steps:
        own: _Names = [(node, channel) for channel in range(node.channels)]
        old_names[node] = own if _mixes_channels(node) else _incoming(node, old_names)

    strengths = _strengths(old_steps)
    for node, module in steps:
        incoming = kept = _incoming(node, names)
        if node in matches:
            old_node, old = matches[node]
            inputs = _pairs(incoming, _incoming(old_node, old_names))
            outputs = _copy((node, module), (old_node, old), inputs, strengths.get(old_node))
            if _mixes_channels(node):
                kept = [(old_node, channel) for channel in outputs]
        elif isinstance(module, Dense):
            kept = []
        elif isinstance(module, Convolution) and _mixes_channels(node):
            nn.init.dirac_(module.weight[: len(incoming)])
        width = _unflattened(node).channels
        names[node] = (kept + [None] * width)[:width]


def _steps(network: Network, architecture: Architecture) -> list[_Step]:
    return list(zip(architecture.nodes[1:], network.steps, strict=True))


def _matches(steps: list[_Step], old_steps: list[_Step]) -> Iterator[tuple[Node, _Step]]:
    """Pair the output layers, then equal operations, then others of the same kind in order."""
    (*new, head), (*old, old_head) = (
        [step for step in each if isinstance(step[1], Convolution | Dense | Norm)]
        for each in (steps, old_steps)
    )
    yield head[0], old_head
    ours, theirs = ([node.operation for node, _ in each] for each in (new, old))
    for _, start, end, old_start, old_end in SequenceMatcher(None, ours, theirs).get_opcodes():
        waiting = old[old_start:old_end]
        for node, _ in new[start:end]:
            if match := next((each for each in waiting if _kind(each[0]) == _kind(node)), None):
                waiting.remove(match)
                yield node, match


def _strengths(steps: list[_Step]) -> dict[Node, Tensor]:
    """Return how strong each output channel is, for every node that mixes channels.

    Nodes whose outputs are added or multiplied share one ranking. A narrower network then keeps
    the same channels of each, which are the ones that belong together.
    """
    norms = {
        node: module.get_parameter("weight").flatten(1).norm(dim=1)
        for node, module in steps
        if _mixes_channels(node)
    }
    tied: dict[Node, set[Node]] = {}  # the nodes whose channels each node carries
    for node, _ in steps:
        joins = isinstance(node.operation, op.Concatenate | op.Flatten)
        sources = () if joins else (tied.get(each, set()) for each in node.inputs)
        tied[node] = {node} if node in norms else set().union(*sources)
        if isinstance(node.operation, op.Combine):
            tied |= {each: tied[node] for each, own in tied.items() if own & tied[node]}
    return {
        node: torch.stack([each for other, each in norms.items() if other in tied[node]]).sum(0)
        for node in norms
    }


def _kind(node: Node) -> tuple[type, bool]:
    return type(node.operation), _mixes_channels(node)


def _mixes_channels(node: Node) -> bool:
    """Return whether each output channel of `node` is computed from all its input channels."""
    operation = node.operation
    is_plain = isinstance(operation, op.Convolution) and operation.groups == 1
    return is_plain or isinstance(operation, op.Dense)


def _unflattened(node: Node) -> Node:
    return node.inputs[0] if isinstance(node.operation, op.Flatten) else node


def _incoming(node: Node, names: Mapping[Node, _Names]) -> _Names:
    """Return the channels that `node` reads. A flattened map repeats them for each pixel."""
    if not isinstance(node.operation, op.Concatenate):
        return names[_unflattened(node.inputs[0])]
    sources = ((names[_unflattened(source)], source.channels) for source in node.inputs)
    return [name for each, width in sources for name in each * (width // len(each))]


def _pairs(ours: _Names, theirs: _Names) -> tuple[list[int], list[int]]:
    """Return the positions of the shared channels in both lists. With none, pair by order."""
    places: dict[Hashable, deque[int]] = defaultdict(deque)
    for at, name in enumerate(theirs):
        places[name].append(at)
    shared = {at: places[name].popleft() for at, name in enumerate(ours) if places[name]}
    shared = shared or {at: at for at in range(min(len(ours), len(theirs)))}
    return [*shared], [*shared.values()]


def _copy(
    step: _Step, old_step: _Step, inputs: tuple[list[int], list[int]], strengths: Tensor | None
) -> list[int]:
    """Copy the weights of `old_step` into `step`, and return the old output channels taken."""
    (node, module), (columns, old_columns) = step, inputs
    weights, old_weights = module.state_dict(), old_step[1].state_dict()
    if strengths is not None:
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
            _as_kernel(*old_step)[old_rows][:, old_columns], kernel.shape[2:]
        )
        kernel[rows] = taken
    return old_rows


def _as_kernel(node: Node, module: nn.Module) -> Tensor:
    """Return the weights as [output, input, height, width]. A dense layer covers its whole map."""
    weight = module.get_parameter("weight")
    if weight.ndim == 4:
        return weight
    height, width, channels = (1, 1, *_unflattened(node.inputs[0]).shape)[-3:]
    return weight.view(-1, height, width, channels).permute(0, 3, 1, 2)


def _resized(kernel: Tensor, size: torch.Size) -> Tensor:
    """Resize `kernel` and keep its sum, so that a constant input gives the same output."""
    if kernel.shape[2:] == size:
        return kernel
    gain = prod(kernel.shape[2:]) / prod(size)
    return functional.adaptive_avg_pool2d(kernel, (size[0], size[1])) * gain
