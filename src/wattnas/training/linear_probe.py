"""Starting a new output layer from the closed-form fit to the features below it."""

import torch
from torch import Tensor
from torch.nn import functional

from wattnas.training.batches import TrainingSet, resized
from wattnas.training.modules import Network

_MOST_IMAGES, _BATCH_SIZE = 1024, 32
_PENALTY_FOR_A_FEATURE = 1.0
_LOGIT_OF_A_FULL_SCORE = 6.0  # Ridge scores lie near 0 and 1, far too flat for a softmax.


@torch.no_grad()
def fit_heads(network: Network, data: TrainingSet) -> None:
    """Set each output layer by ridge regression on the standardised features that it reads.

    A random head would send large gradients into the pretrained layers in the first steps.
    """
    data = data.subset(_MOST_IMAGES)
    features: dict[torch.nn.Module, list[Tensor]] = {head: [] for head in network.heads}
    hooks = [
        head.register_forward_pre_hook(lambda own, inputs: features[own].append(inputs[0]))
        for head in features
    ]
    network.eval()
    for batch in data.images.split(_BATCH_SIZE):
        network.outputs(resized(batch, network.image_shape))
    for hook, (head, batches) in zip(hooks, features.items(), strict=True):
        hook.remove()
        weight, values = head.get_parameter("weight"), torch.cat(batches).double()
        mean, deviation = values.mean(0), values.std(0)
        deviation += deviation.mean() / 10 + 1e-6  # Nearly dead features must not be blown up.
        values = (values - mean) / deviation
        targets = functional.one_hot(data.labels, len(weight)).double()
        # The dual form needs a matrix of images by images, however many features there are.
        gram = values @ values.T
        gram.diagonal().add_(_PENALTY_FOR_A_FEATURE * values.shape[1])
        solution = (values.T @ torch.linalg.solve(gram, targets - targets.mean(0))).T / deviation
        weight.copy_(_LOGIT_OF_A_FULL_SCORE * solution)
        if head.bias is not None:
            head.get_parameter("bias").copy_(-_LOGIT_OF_A_FULL_SCORE * solution @ mean)
