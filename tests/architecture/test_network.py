import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattnas.architecture import operations as op
from wattnas.architecture.layers import LAYERS
from wattnas.architecture.network import Architecture
from wattnas.errors import UserError

CIFAR = (32, 32, 3)


def keras_layers(architecture):
    """As Keras lists them: an activation is part of the layer before it."""
    names = {
        op.Convolution: "Conv2D",
        op.Norm: "BatchNormalization",
        op.Dropout: "Dropout",
        op.Flatten: "Flatten",
        op.Dense: "Dense",
        op.Concatenate: "Concatenate",
    }
    pools = {"max": "MaxPooling2D", "mean": "AveragePooling2D"}
    return sorted(
        [names.get(type(node.operation)) or pools[node.operation.reduce], list(node.shape)]
        for node in architecture.nodes[1:]
        if not isinstance(node.operation, op.Activation)
    )


def test_phenotypes_mean_what_they_mean_in_fast_denser(reference_data):
    lines = (reference_data / "fast-denser" / "phenotypes_golden.jsonl").read_text().splitlines()
    assert len(lines) == 45
    for golden in map(json.loads, lines):
        built = Architecture.parse(golden["phenotype"], CIFAR, 10)
        assert (built.parameters, built.macs) == (golden["trainable"], golden["macs"])
        assert keras_layers(built) == sorted(golden["layers"])
        if "layers_dropped" in golden:
            assert sum("dropped" in note for note in built.notes) == golden["layers_dropped"]
        again = Architecture.parse(str(built), CIFAR, 10)
        assert (str(again), again.macs, again.notes) == (str(built), built.macs, ())


def test_the_reference_network_has_its_published_size():
    block = "filter-shape:5 act:relu layer:pool-max kernel-size:2 stride:2"
    text = (
        f"layer:conv num-filters:32 {block} layer:conv num-filters:64 {block} "
        "layer:fc num-units:1024 act:relu layer:dropout rate:0.4 layer:fc"
    )
    network = Architecture.parse(text, (28, 28, 1), 10)
    assert network.parameters == 832 + 51_264 + 3_212_288 + 10_250
    assert network.macs == 627_200 + 10_035_200 + 3_211_264 + 10_240


def test_what_is_recorded_is_what_is_built():
    text = (
        "layer:conv num-filters:4 filter-shape:9 padding:valid layer:dropout rate:0.7 colour:red "
        "layer:conv-block widen:20 down:pool layer:fc act:softmax num-units:10"
    )
    built = Architecture.parse(text, (3, 3, 1), 3)
    assert str(built) == (
        "layer:dropout rate:0.5 input:-1 "
        "layer:conv-block num-filters:16 filter-shape:3 down:none act:relu input:0 "
        "layer:fc act:softmax num-units:3 bias:True input:1 learning:muon lr:0.04 batch_size:128"
    )
    assert built.notes == (
        "Layer 0 (conv) is dropped: its 9x9 window is larger than the 3x3 map.",
        "Layer 1 (dropout) has no use for colour.",
        "Layer 3 (fc) gives the 3 probabilities, so it has num-units:3.",
    )


def test_a_layer_that_only_fed_a_dropped_one_goes_too():
    text = (
        "layer:conv num-filters:4 filter-shape:3 layer:conv num-filters:9 filter-shape:3 "
        "layer:pool-max kernel-size:40 stride:1 layer:batch-norm input:2,0 layer:fc"
    )
    built = Architecture.parse(text, CIFAR, 10)
    assert [(layer.kind, layer.inputs) for layer in built.layers] == [
        ("conv", (-1,)),
        ("batch-norm", (0,)),
        ("fc", (1,)),
    ]
    assert built.parameters == 3 * 9 * 4 + 4 + 8 + 32 * 32 * 4 * 10 + 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1 to 1000 layers"),
        ("conv 32", "key:value"),
        ("layer:cnv layer:fc", "Did you mean conv"),
        ("layer:conv filter-shape:3 layer:fc", r"Layer 0 \(conv\) needs num-filters"),
        ("layer:conv num-filters:-1 filter-shape:3 layer:fc", "num-filters:-1"),
        ("layer:conv-block filter-shape:4 layer:fc", "should be odd"),
        ("layer:conv-block num-filter:8 layer:fc", "no key num-filter. Did you mean num-filters"),
        ("layer:fc learning:muon batchsize:8", "Did you mean batch_size"),
        ("layer:batch-norm input:3 layer:fc", "input:3"),
        ("layer:batch-norm", "End the network with layer:fc"),
        ("layer:fc learning:adan lr:0.1", "Did you mean adam"),
        ("layer:fc learning:adam lr:nan", "lr:nan"),
        ("layer:fc learning:adam lr:__import__('os')", "valid number"),
    ],
)
def test_a_faulty_phenotype_is_named(text, message):
    with pytest.raises(UserError, match=message):
        Architecture.parse(text, CIFAR, 10)


def test_letter_case_dashes_and_ligatures_are_free():
    typed = (
        "Layer:Conv-Block Num_\ufb01lters:8\xa0act:GELU\r\n\tlayer:FC learning:AdamW batch-size:7"
    )
    plain = "layer:conv-block num-filters:8 act:gelu layer:fc learning:adamw batch_size:7"
    built = Architecture.parse(typed, CIFAR, 10)
    assert (str(built), built.notes) == (str(Architecture.parse(plain, CIFAR, 10)), ())


WORDS = "1 1 2 3 3 9 0 -1 0.5 1e9 nan pool centred same relu True 0,-1 ,"
VALUES = st.sampled_from(WORDS.split())
VALUES |= st.integers(1, 10**400).map(str)


@st.composite
def layers(draw):
    kind = draw(st.sampled_from(sorted(LAYERS)))
    fields = LAYERS[kind].model_fields.values()
    needed = {each.alias: "1" for each in fields if each.is_required()}
    keys = st.sampled_from([*(each.alias for each in fields), "input"])
    tokens = {"layer": kind} | needed | draw(st.dictionaries(keys, VALUES, max_size=1))
    return " ".join(f"{key}:{value}" for key, value in tokens.items())


ENDS = st.sampled_from(["", "middle_point:1", "learning:adam lr:1e-9"]) | st.text(max_size=4)


@given(st.lists(layers(), max_size=4), ENDS)
def test_any_phenotype_is_refused_or_reads_back_the_same(hidden, end):
    try:
        built = Architecture.parse(" ".join([*hidden, "layer:fc", end]), (5, 7, 3), 4)
    except UserError:
        return
    again = Architecture.parse(str(built), (5, 7, 3), 4)
    assert (str(again), again.notes, float(again.training_cost)) == (
        str(built),
        (),
        float(built.training_cost),
    )


def test_depth_counts_the_layers_that_mix_channels_on_the_longest_path():
    text = "layer:conv-block layer:separable layer:residual layer:pool-global layer:fc"
    assert Architecture.parse(text, (16, 16, 3), 3).depth == 1 + 1 + 2 + 1


def test_the_middle_point_may_be_spelled_with_a_hyphen():
    text = "layer:conv-block layer:conv-block layer:fc middle-point:0"
    assert Architecture.parse(text, (16, 16, 3), 3).middle_point == 0
