from itertools import product
from random import Random
from typing import get_args

import numpy as np
import onnx
import pytest
import torch

from wattnas.architecture.network import Architecture
from wattnas.architecture.operations import ActivationName
from wattnas.data.augmentation import Augmentation
from wattnas.data.images import Split
from wattnas.data.pixels.resize import ResizeRule
from wattnas.deploy.onnx_writer import to_onnx
from wattnas.inference.card import ModelCard
from wattnas.inference.model import OnnxModel
from wattnas.spaces.genotype import ModulePlan, Structure
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.grammar_space import DEFAULT_GRAMMAR, GrammarSpace, default_structure
from wattnas.training.batches import TrainingSet
from wattnas.training.modules import Network
from wattnas.training.trainer import TrainBudget, train
from wattnas.training.weights import load_network, save_weights

EVERYTHING = Grammar.parse("""
    <features> ::= layer:conv [num-filters,int,1,1,20] [filter-shape,int,1,1,5]
                   <window> <act> <bias>
                 | <pool> [kernel-size,int,1,1,5] <window>
                 | <block> [num-filters,int,1,1,20] <down> <act>
                 | layer:batch-norm | layer:dropout [rate,float,1,0,0.7] | layer:residual
    <block> ::= layer:conv-block | layer:separable
    <pool> ::= layer:pool-max | layer:pool-avg
    <window> ::= [stride,int,1,1,3] padding:same | [stride,int,1,1,3] padding:valid
    <down> ::= down:none | down:pool | down:stride
    <act> ::= act:linear | act:relu | act:sigmoid | act:swish
    <bias> ::= bias:True | bias:False
    <classification> ::= layer:fc [num-units,int,1,1,20] <act> <bias> | layer:batch-norm
                       | layer:pool-global | layer:dropout rate:0.2
    <softmax> ::= layer:fc
    <learning> ::= learning:muon | learning:adamw | learning:adam lr:0.01 beta1:1
                 | learning:rmsprop lr:0.001 | learning:gradient-descent lr:0.01 nesterov:True
""")
WITH_SKIPS = Structure(
    (ModulePlan("features", 0, 9, (0, 2, 4), 3), ModulePlan("classification", 0, 9, (0, 1, 3), 3))
)
SHAPES = [(9, 14, 1), (16, 16, 3), (1, 1, 3), (7, 3, 1)]


def noise(shape, count=12):
    rng = np.random.default_rng(0)
    return Split(rng.integers(0, 256, (count, *shape), np.uint8), np.arange(count) % 3)


def check_trains_and_exports(text, shape, dtype=torch.float32):
    architecture, data = Architecture.parse(text, shape, 3), noise(shape)
    torch.manual_seed(0)
    network = Network(architecture)
    assert sum(weights.numel() for weights in network.parameters()) == architecture.parameters
    network.mean, network.deviation = torch.full(shape[2:], 120.0), torch.full(shape[2:], 70.0)
    train(
        network,
        architecture.recipe,
        TrainingSet.on(torch.device("cpu"), data, balancing=1),
        TrainBudget(images=48),
        augmentation=Augmentation(1, True),
        dtype=dtype,
        images_before=0,
        validation_loss=float,
    )
    weights = save_weights(network)
    model = to_onnx(architecture, weights, ModelCard((0, 1, 2), ResizeRule(*shape)))
    onnx.checker.check_model(model, full_check=True)
    with torch.no_grad():
        expected = load_network(architecture, weights)(torch.from_numpy(data.images)).softmax(1)
    np.testing.assert_allclose(OnnxModel(model).probabilities(data.images), expected, atol=2e-4)


@pytest.mark.parametrize("seed", range(80))
def test_every_sampled_genotype_builds_trains_and_exports(seed):
    shape = SHAPES[seed % len(SHAPES)]
    design = GrammarSpace(EVERYTHING, WITH_SKIPS, shape, 3).sample(Random(seed))
    check_trains_and_exports(
        design.architecture, shape, torch.bfloat16 if seed % 3 else torch.float
    )


@pytest.mark.parametrize("shape", [*SHAPES, (40, 64, 3)])
def test_the_default_grammar_fits_any_image(shape):
    grammar = Grammar.parse(DEFAULT_GRAMMAR.read_text())
    space = GrammarSpace(grammar, default_structure(grammar, shape), shape, 3)
    for design in space.sample_many(3, Random(0)):
        check_trains_and_exports(design.architecture, shape)


@pytest.mark.parametrize("name", get_args(ActivationName))
def test_every_activation_exports(name):
    text = f"layer:conv-block act:{name} down:pool layer:fc num-units:5 act:{name} layer:fc"
    check_trains_and_exports(text.replace("exponential layer:fc", "tanh layer:fc"), (6, 6, 1))


def test_average_pooling_leaves_padded_cells_out():
    text = "layer:pool-avg kernel-size:4 stride:1 padding:same layer:fc"
    pool = Network(Architecture.parse(text, (3, 3, 1), 2)).steps[0]
    result = pool(torch.arange(9.0).view(1, 1, 3, 3))[0, 0]
    assert (result[0, 0], result[2, 2]) == (4, (4 + 5 + 7 + 8) / 4)


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropout = Network(Architecture.parse("layer:dropout rate:0.3 layer:fc", (3, 3, 1), 2)).steps[0]
    torch.manual_seed(0)
    result = dropout(torch.ones(101, 33, 7, 7).contiguous(memory_format=torch.channels_last))
    assert (result == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert result.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("kind", ["conv num-filters:16", "depthwise"])
def test_gradients_in_bf16_are_right_even_on_maps_smaller_than_the_stride(kind):
    torch.manual_seed(0)
    for side, size, stride, padding in product(
        (1, 2, 3, 4), (2, 3, 5), (2, 3), ("same", "centred")
    ):
        text = f"layer:{kind} filter-shape:{size} stride:{stride} padding:{padding} layer:fc"
        network = Network(Architecture.parse(text, (side, side, 16), 3))
        images, kernel = torch.randint(0, 256, (128, side, side, 16)), next(network.parameters())
        exact, quick = (
            torch.autograd.grad(network(images, dtype).square().sum(), kernel)[0]
            for dtype in (torch.float32, torch.bfloat16)
        )
        assert (quick - exact).norm() < 0.05 * exact.norm(), text
