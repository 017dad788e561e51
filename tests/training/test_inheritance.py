from random import Random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from wattnas.architecture.network import Architecture
from wattnas.spaces.genotype import ModulePlan, Structure
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.grammar_space import GrammarSpace
from wattnas.training.inheritance import inherit
from wattnas.training.modules import Network

SHAPE = (12, 12, 3)
IMAGES = torch.randint(0, 256, (4, *SHAPE), generator=torch.Generator().manual_seed(0))
CHAIN = (
    "layer:conv num-filters:{} filter-shape:3 act:relu layer:batch-norm {} "
    "layer:pool-max kernel-size:2 stride:2 layer:fc num-units:{} act:relu layer:fc middle_point:1"
)
GRAMMAR = Grammar.parse("""
<features> ::= layer:conv [num-filters,int,1,2,9] [filter-shape,int,1,1,4] [stride,int,1,1,2]
             | layer:separable [num-filters,int,1,2,9] down:pool | layer:residual
             | layer:batch-norm | layer:pool-global | layer:fc [num-units,int,1,2,9]
<softmax> ::= layer:fc
<middle_point> ::= [middle_point,int,1,0,x]
""")
STRUCTURE = Structure((ModulePlan("features", 1, 8, (1, 3, 5), 3),), macros=("middle_point",))


def built(text):
    architecture = Architecture.parse(text, SHAPE, 5)
    return Network(architecture).eval(), architecture


def heir_of(donor, text):
    network, architecture = built(text)
    inherit(network, architecture, *donor)
    return network


@pytest.mark.parametrize(
    "child",
    [(8, "", 16), (12, "", 30), (8, "layer:conv num-filters:11 filter-shape:3", 16)],
    ids=["the same", "wider", "deeper"],
)
def test_a_child_that_loses_nothing_computes_what_its_parent_did(child):
    donor = built(CHAIN.format(8, "", 16))
    outputs = heir_of(donor, CHAIN.format(*child)).outputs(IMAGES)
    torch.testing.assert_close(outputs, donor[0].outputs(IMAGES), atol=1e-4, rtol=1e-4)


def test_a_skip_keeps_its_weights_when_the_path_beside_it_widens():
    text = (
        "layer:conv num-filters:4 filter-shape:3 layer:conv num-filters:{} filter-shape:1 "
        "layer:conv num-filters:3 filter-shape:5 input:1,0 layer:fc"
    )
    donor = built(text.format(5))
    outputs = heir_of(donor, text.format(9))(IMAGES)
    torch.testing.assert_close(outputs, donor[0](IMAGES), atol=1e-4, rtol=1e-4)


def test_a_narrower_child_keeps_the_channels_that_matter():
    donor = built(CHAIN.format(8, "", 16))
    for name, weights in donor[0].state_dict().items():
        if name in ("steps.0.weight", "steps.4.weight"):
            weights[::2] = 0
    outputs = heir_of(donor, CHAIN.format(4, "", 8)).outputs(IMAGES)
    torch.testing.assert_close(outputs, donor[0].outputs(IMAGES), atol=1e-4, rtol=1e-4)


@given(st.integers(0, 10**6))
def test_any_network_can_inherit_from_any_other(seed):
    space, rng = GrammarSpace(GRAMMAR, STRUCTURE, SHAPE, 5), Random(seed)
    parent = space.sample(rng)
    donor = built(parent.architecture)
    torch.testing.assert_close(
        heir_of(donor, parent.architecture).state_dict(), donor[0].state_dict()
    )
    for child in (space.mutate(parent, rng), space.mutate(parent, rng), space.sample(rng)):
        assert heir_of(donor, child.architecture)(IMAGES).isfinite().all()


def test_a_narrower_residual_sum_adds_channels_that_belong_together():
    text = "layer:conv num-filters:{0} filter-shape:3 layer:conv num-filters:{0} filter-shape:1 "
    text += "layer:add input:0,1 layer:pool-global layer:fc"
    donor = built(text.format(6))
    first, second, head = (donor[0].state_dict()[f"steps.{at}.weight"] for at in (0, 1, 5))
    # Only the last three channels are read. Alone, the second layer would keep the first three.
    first[:3], first[3:], second[:, :3], head[:, :3] = 0, first[3:] * 50, 0, 0
    second[:3] *= 5
    outputs = heir_of(donor, text.format(3))(IMAGES)
    torch.testing.assert_close(outputs, donor[0](IMAGES), atol=1e-3, rtol=1e-4)
