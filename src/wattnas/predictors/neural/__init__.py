"""The predictors that need PyTorch. Importing this package registers them."""

from wattnas.predictors.neural.gcn import GraphNetwork
from wattnas.predictors.neural.mlp import Perceptron

__all__ = ["GraphNetwork", "Perceptron"]
