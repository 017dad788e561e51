"""Starting a network from the weights of a similar one."""

from collections.abc import Iterator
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


@torch.no_grad()
def inherit(
    network: Network, architecture: Architecture, donor: Network, donors: Architecture
) -> None:
    """Copy into `network` what fits of `donor`, whose architecture is `donors`.

    A narrower layer keeps the strongest channels. New channels count for nothing at first, and a
    new convolution passes its input on, so a small mutation changes the function little.
    """
    network.mean, network.deviation = donor.mean, donor.deviation
    steps = _steps(network, architecture)
    matches = dict(_matches(steps, _steps(donor, donors)))
    if architecture.early and donors.early:
        steps.append((architecture.early.nodes[-1], network.heads[-1]))
        matches[steps[-1][0]] = donors.early.nodes[-1], donor.heads[-1]

    origins: dict[Node, Tensor] = {}  # for the first channels of a node, which the donor's were
    for node, module in steps:
        source = _unflattened(node.inputs[0])
        incoming = origins.get(source, torch.arange(source.channels))
        if node in matches:
            origins[node] = _copy(node, module, *matches[node], incoming)
        elif not isinstance(module, Dense):
            origins[node] = incoming[: node.channels]
            if isinstance(module, Convolution) and module.operation.groups == 1:
                nn.init.dirac_(module.weight[: source.channels])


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
    operation = node.operation
    return type(operation), isinstance(operation, op.Convolution) and operation.groups > 1


def _unflattened(node: Node) -> Node:
    return node.inputs[0] if isinstance(node.operation, op.Flatten) else node


def _copy(node: Node, new: nn.Module, old_node: Node, old: nn.Module, incoming: Tensor) -> Tensor:
    """Returns which of the donor's channels the first ones of `node` now are."""
    weights, old_weights = new.state_dict(), old.state_dict()
    inputs = _within(incoming, _unflattened(old_node.inputs[0]).channels)
    if isinstance(new, Norm) or _kind(node)[1]:
        outputs, inputs = inputs, torch.tensor([0])
    else:
        strengths = old_weights["weight"].flatten(1).norm(dim=1)
        outputs = strengths.topk(min(node.channels, len(strengths))).indices.sort().values
    for name in weights.keys() & old_weights.keys():
        if name != "weight":
            weights[name][: len(outputs)] = old_weights[name][outputs]
    if "weight" in weights:
        kernel, old_kernel = _as_kernel(node, new), _as_kernel(old_node, old)
        kernel[: len(outputs)] = 0
        chosen = old_kernel[outputs][:, inputs]
        kernel[: len(outputs), : len(inputs)] = _resized(chosen, kernel.shape[2:])
    return outputs


def _within(channels: Tensor, width: int) -> Tensor:
    """After a layer has come or gone, the channels may be another layer's: take the first ones."""
    return channels if channels.max() < width else torch.arange(min(len(channels), width))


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
