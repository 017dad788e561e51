import math
from random import Random

import pytest
import torch

from wattnas.architecture.backbones import BACKBONES
from wattnas.architecture.network import Architecture
from wattnas.spaces.backbone_space import BackboneSpace, Cut, Source
from wattnas.spaces.input_sizes import backbone_sizes
from wattnas.training.inheritance import inherit
from wattnas.training.modules import Network
from wattnas.training.pretrained import pretrained
from wattnas.training.weights import load_network

SHAPE, SIZES = (224, 224, 3), [(48, 48), (64, 64), (96, 96)]


def space_of(*names, affordable=math.inf):
    whole = {name: Architecture.parse(BACKBONES[name].phenotype, SHAPE, 4) for name in names}
    return BackboneSpace({n: Source(each, SIZES) for n, each in whole.items()}, affordable, False)


@pytest.mark.parametrize("name", BACKBONES)
def test_a_cut_reads_the_features_that_the_probe_of_its_end_scored(name):
    space, images = space_of(name), torch.rand(2, 64, 64, 3) * 255
    text, nodes = space.sources[name].last_maps((64, 64))
    whole = Architecture.parse(text, SHAPE, 4)
    donor = load_network(whole, pretrained(name, SHAPE, 4)[1])
    probed = donor.values(images, nodes)
    for end in (0, 1, len(nodes) // 2, len(nodes) // 2 + 1, len(nodes) - 1):
        cut = Architecture.parse(space.design(Cut(name, end, (64, 64))).architecture, SHAPE, 4)
        inherit(network := Network(cut).eval(), cut, donor, whole)
        [features] = network.values(images, network.head_inputs).values()
        torch.testing.assert_close(features, probed[nodes[end]].mean((2, 3)), atol=1e-4, rtol=1e-4)


def test_a_mutation_changes_only_the_gene_that_it_names():
    space, rng, changed = space_of(*BACKBONES), Random(0), set()
    for parent in space.sample_many(40, rng):
        child = space.mutate(parent, rng)
        differs = [a != b for a, b in zip(Cut.of(parent), Cut.of(child), strict=True)]
        changed |= {(*child.mutations, differs.index(True))} if any(differs) else set()
    assert changed == {("swap_backbone", 0), ("move_cut", 1), ("resize_input", 2)}


def test_a_small_budget_freezes_more_of_a_cut():
    cut = Cut("mobilenetv3-small", 19, (96, 96))
    rich, poor = (space_of(cut.backbone, affordable=each).design(cut) for each in (math.inf, 1))
    assert ("frozen:7" in rich.architecture, "frozen:10" in poor.architecture) == (True, True)
    assert poor.training_cost < rich.training_cost


@pytest.mark.parametrize(
    ("shape", "may_enlarge", "largest"),
    [
        ((8, 8, 1), True, None),
        ((32, 32, 3), True, (160, 160)),
        ((48, 64, 3), False, (48, 64)),
        ((194, 259, 3), False, (194, 259)),
        ((90, 540, 3), False, (90, 540)),
    ],
)
def test_only_images_that_were_never_reduced_are_enlarged(shape, may_enlarge, largest):
    assert [None, *backbone_sizes(shape, may_enlarge=may_enlarge)][-1] == largest
