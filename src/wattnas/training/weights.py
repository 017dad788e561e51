"""Saving and loading weights as safetensors bytes, which hold no code."""

import safetensors.torch

from wattnas.architecture.network import Architecture
from wattnas.training.modules import Network


def save_weights(network: Network) -> bytes:
    state = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    return safetensors.torch.save(state)


def load_network(architecture: Architecture, weights: bytes) -> Network:
    """Return a trained network on the CPU, in evaluation mode."""
    network = Network(architecture)
    network.load_state_dict(safetensors.torch.load(weights))
    return network.eval()
