from random import Random
from typing import get_args

import numpy as np
import onnx
import pytest
import safetensors.numpy
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn
from torch.nn.functional import relu6

from wattnas.architecture.backbones import spelled_out
from wattnas.architecture.network import Architecture
from wattnas.architecture.operations import ActivationName
from wattnas.data.load import load_images
from wattnas.data.pixels.resize import ResizeRule
from wattnas.deploy.onnx_writer import to_onnx
from wattnas.errors import UserError
from wattnas.importers.onnx.adoption import adopt_onnx
from wattnas.importers.onnx.reader import read_onnx
from wattnas.inference.card import ModelCard
from wattnas.inference.session import open_session
from wattnas.spaces.derivation import derive
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.origin_grammar import grammar_around
from wattnas.training.modules import Network
from wattnas.training.weights import load_network, save_weights

pytestmark = pytest.mark.filterwarnings("ignore")  # torch's exporters have many

SHAPE, CLASSES = (10, 10, 3), 4
PIXELS = np.random.default_rng(1).integers(0, 256, (3, *SHAPE), np.uint8)


def probabilities(imported, images):
    network = Network(imported.architecture).eval()
    network.load_state_dict({k: torch.from_numpy(v) for k, v in imported.weights.items()})
    return network(torch.as_tensor(images)).softmax(1).detach()


def kinds(imported):
    return " ".join(layer.kind for layer in imported.architecture.layers)


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=1e-6)


def unsettle_norms(model):
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 1 and "." in name:
            tensor.uniform_(*((0.5, 1.5) if "var" in name else (-0.5, 1)))
    return model.eval()


class Wired(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def conv(inputs=3, outputs=6, side=3, **options):
    return nn.Conv2d(inputs, outputs, side, **{"padding": side // 2, **options})


def head():
    return nn.Flatten(), nn.LazyLinear(CLASSES)


def export(layers, path, dynamo=False, **options):
    torch.manual_seed(0)
    model, example = nn.Sequential(*layers()), torch.zeros(2, 3, 10, 10)
    model(example)
    if dynamo:
        pytest.importorskip("onnxscript")
        options["dynamic_shapes"] = [{0: "N"}]
    else:
        options |= {"input_names": ["x"], "dynamic_axes": {"x": {0: "N"}}}
    torch.onnx.export(unsettle_norms(model), (example,), path, dynamo=dynamo, **options)
    return model


TORCH_MODELS = {
    "conv pool-max conv fc fc": lambda: (
        *(conv(side=5), nn.MaxPool2d(2), nn.ReLU(), conv(6, padding=0), nn.Tanh()),
        *(Wired(lambda x: x.view(x.size(0), -1)), nn.LazyLinear(9), nn.BatchNorm1d(9), nn.GELU()),
        *(nn.Dropout(), nn.Linear(9, CLASSES), nn.LogSoftmax(1)),
    ),
    "dropout fc fc": lambda: (nn.Flatten(), nn.LazyLinear(7, bias=False), nn.SiLU(), *head()),
    "conv conv depthwise add pool-avg batch-norm pool-global fc": lambda: (
        *(conv(stride=2), nn.BatchNorm2d(6), nn.ReLU6()),
        Wired(lambda x, f, g: (x + g(f(x).relu())).relu(), conv(6), conv(6, groups=6)),
        *(nn.AvgPool2d(2), nn.BatchNorm2d(6, eps=0.1), nn.AdaptiveAvgPool2d(1), *head()),
    ),
    "conv dropout batch-norm depthwise pool-max conv pool-global fc": lambda: (
        *(Wired(lambda x, f: torch.cat([x, f(x)], 1), conv()), nn.BatchNorm2d(9)),
        *(nn.ZeroPad2d((0, 1, 0, 1)), conv(9, 9, groups=9, stride=2, padding=0)),
        *(nn.MaxPool2d(2, ceil_mode=True), conv(9, CLASSES, 1), Wired(lambda x: x.mean((2, 3)))),
    ),
}


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("expected", TORCH_MODELS)
def test_a_torch_model_is_read_with_its_weights_and_can_start_a_search(expected, dynamo, tmp_path):
    model = export(TORCH_MODELS[expected], tmp_path / "model.onnx", dynamo)
    imported = read_onnx(tmp_path / "model.onnx", SHAPE)
    assert (kinds(imported), imported.scaled) == (expected, False)
    images = torch.randn(3, *SHAPE)
    theirs = model(images.permute(0, 3, 1, 2).contiguous()).softmax(1).detach()
    assert_close(probabilities(imported, images), theirs)

    text, structure = grammar_around(imported.architecture)
    derive(str(imported.architecture), Grammar.parse(text), structure, Random(0))


@pytest.mark.parametrize("opset", [9, 13, 20])
def test_old_and_new_opsets_are_read_alike(opset, tmp_path):
    for expected, layers in TORCH_MODELS.items():
        if opset > 9 or "dropout batch-norm" not in expected:  # ceil_mode came with opset 10
            export(layers, tmp_path / "model.onnx", opset_version=opset)
            assert kinds(read_onnx(tmp_path / "model.onnx", SHAPE)) == expected


def test_the_weights_of_parallel_branches_are_not_mixed_up(tmp_path):
    def block():
        return Wired(lambda x, f, g, h: h(x) + g(f(x).relu()), conv(6), conv(6), conv(6))

    export(lambda: (conv(), block(), block(), *head()), tmp_path / "model.onnx")
    assert kinds(read_onnx(tmp_path / "model.onnx", SHAPE)).count("conv") == 7


def excite(*gate):
    return Wired(lambda x, f: f(x) * x, nn.Sequential(nn.AdaptiveAvgPool2d(1), *gate))


BLOCKS = {
    "squeeze:2 act:relu gate:hard_gate": lambda: excite(
        conv(6, 2, 1), nn.ReLU(), conv(2, 6, 1), nn.Hardsigmoid()
    ),
    "squeeze:3 act:swish gate:sigmoid": lambda: excite(
        conv(6, 3, 1, bias=False), nn.BatchNorm2d(3), nn.SiLU(), conv(3, 6, 1), nn.Sigmoid()
    ),
    "squeeze:4 act:hard_swish gate:hard_gate": lambda: excite(
        *(nn.Flatten(), nn.Linear(6, 4), Wired(lambda x: x * relu6(x + 3) / 6), nn.Linear(4, 6)),
        Wired(lambda x: (x / 6 + 0.5).clamp(0, 1)[:, :, None, None]),
    ),
    "layer:conv num-filters:6 filter-shape:3 stride:1 padding:same act:hard_swish": lambda: Wired(
        lambda x, f: (y := f(x)) * ((y + 3).clamp(0, 6) * (1 / 6)), conv(6)
    ),
    # The shortcut of a ResNet. The map is 5x5, where `same` would give these windows too.
    "filter-shape:3 stride:2 padding:centred act:relu": lambda: Wired(
        lambda x, f, g, h: (g(f(x).relu()) + h(x)).relu(),
        *(conv(6, 8, stride=2), conv(8, 8), conv(6, 8, 1, stride=2)),
    ),
}


@pytest.mark.parametrize("expected", BLOCKS)
def test_the_blocks_of_published_networks_are_read(expected, tmp_path):
    def layers():
        stem = conv(), nn.Hardswish(), nn.MaxPool2d(3, 2, 1)
        ending = nn.AdaptiveAvgPool2d(1), nn.LazyConv2d(CLASSES, 1), nn.Flatten()
        return *stem, BLOCKS[expected](), *ending

    model = export(layers, tmp_path / "model.onnx")
    imported, images = read_onnx(tmp_path / "model.onnx", SHAPE), torch.randn(3, *SHAPE) * 3
    assert expected in str(imported.architecture)
    assert kinds(imported).endswith("pool-global fc")
    theirs = model(images.permute(0, 3, 1, 2).contiguous()).softmax(1).detach()
    assert_close(probabilities(imported, images), theirs)


def test_a_gate_follows_channels_that_the_import_reorders(tmp_path):
    def layers():
        joined = Wired(lambda x, f: torch.cat([x, f(x)], 1), conv(3, 3))
        return joined, excite(conv(6, 2, 1), nn.Tanh(), conv(2, 6, 1), nn.Sigmoid()), *head()

    export(layers, tmp_path / "model.onnx")
    assert "channel-gate" in kinds(read_onnx(tmp_path / "model.onnx", SHAPE))


def test_a_product_that_is_no_gate_is_named_with_its_node(tmp_path):
    export(lambda: (Wired(lambda x, f: x * f(x), conv(3, 3)), *head()), tmp_path / "model.onnx")
    with pytest.raises(UserError, match=r"Mul \(node '/0/Mul'\) multiplies two computed tensors"):
        read_onnx(tmp_path / "model.onnx", SHAPE)


@pytest.mark.parametrize(
    ("scaling", "unit"),
    [
        (lambda x: (x / 255 - torch.tensor([0.4, 0.5, 0.6])[:, None, None]) / 0.25, 1),
        (lambda x: x - 120, 1),
        (lambda x: (x - 0.45) / 0.22, 255),
    ],
)
def test_a_file_that_scales_its_pixels_is_read_for_bytes(scaling, unit, tmp_path):
    model = export(lambda: (Wired(scaling), conv(), nn.Tanh(), *head()), tmp_path / "model.onnx")
    imported = read_onnx(tmp_path / "model.onnx", SHAPE)
    assert (kinds(imported), imported.scaled) == ("conv fc", True)
    theirs = model(torch.tensor(PIXELS).permute(0, 3, 1, 2) / unit).softmax(1).detach()
    assert_close(probabilities(imported, PIXELS), theirs)


@pytest.mark.parametrize(
    "hidden",
    [
        "",
        "layer:conv-block num-filters:8 down:pool layer:separable down:stride layer:residual",
        "layer:batch-norm layer:pool-avg kernel-size:3 stride:2 padding:same layer:pool-global",
        "layer:fc num-units:2 layer:conv num-filters:3 filter-shape:4 stride:3 input:0,-1",
        "layer:conv num-filters:2 filter-shape:2 stride:2 layer:batch-norm input:-1,0",
        spelled_out("mobilenetv3-small:2").partition(" layer:fc")[0],
        "layer:conv num-filters:5 filter-shape:1 layer:channel-gate squeeze:2 gate:sigmoid",
        "layer:dropout rate:0.1 layer:fc num-units:5 layer:fc num-units:6 input:0,1",
        *(f"layer:conv num-filters:2 filter-shape:3 act:{act}" for act in get_args(ActivationName)),
    ],
)
def test_our_own_files_are_read_back(hidden, tmp_path):
    torch.manual_seed(0)
    architecture = Architecture.parse(f"{hidden} layer:fc", SHAPE, CLASSES)
    network = unsettle_norms(Network(architecture))
    network.mean, network.deviation = torch.tensor([90.0, 120, 150]), torch.tensor([90.0, 80, 70])
    card = ModelCard(tuple(range(CLASSES)), ResizeRule(*SHAPE))
    (tmp_path / "own.onnx").write_bytes(to_onnx(architecture, save_weights(network), card))
    imported = read_onnx(tmp_path / "own.onnx", SHAPE)
    assert (imported.scaled, imported.architecture.macs) == (True, architecture.macs)
    assert_close(probabilities(imported, PIXELS), network(torch.tensor(PIXELS)).softmax(1).detach())


def chain(path, shape, *steps, kind=TensorProto.FLOAT):
    """Each step is (operator, constants..., attributes). A tuple stands for random weights."""
    rng, nodes, constants = np.random.default_rng(0), [], []
    for at, (operator, *values, attributes) in enumerate(steps):
        names = [f"c{at}_{index}" for index in range(len(values))]
        for name, value in zip(names, values, strict=True):
            array = rng.normal(0, 0.3, value).astype("f4") if isinstance(value, tuple) else value
            constants.append(numpy_helper.from_array(np.asarray(array), name))
        inputs = [f"t{at}", *names]
        nodes.append(helper.make_node(operator, inputs, [f"t{at + 1}"], f"n{at}", **attributes))
    source = helper.make_tensor_value_info("t0", kind, shape)
    result = helper.make_tensor_value_info(f"t{len(steps)}", TensorProto.FLOAT, ["N", "classes"])
    graph = helper.make_graph(nodes, "chain", [source], [result], constants)
    opsets = [helper.make_opsetid("", 15), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


@pytest.mark.parametrize("channels", [1, 3])
def test_a_channels_last_model_in_the_manner_of_keras_is_read(channels, tmp_path):
    to_channels_first = {
        1: ("Reshape", [-1, 1, 10, 10], {}),
        3: ("Transpose", {"perm": [0, 3, 1, 2]}),
    }
    path = chain(
        tmp_path / "keras.onnx",
        ["N", 10, 10, channels],
        ("Mul", np.float32(1 / 255), {}),
        to_channels_first[channels],
        ("Conv", (5, channels, 3, 3), {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
        ("Relu", {}),
        ("Transpose", {"perm": [0, 2, 3, 1]}),
        ("Pad", [0, 1, 1, 0, 0, 1, 1, 0], {}),
        ("Transpose", {"perm": [0, 3, 1, 2]}),
        ("MaxPool", {"kernel_shape": [3, 3], "strides": [2, 2]}),
        ("Mul", (1, 5, 1, 1), {}),
        ("Add", (1, 5, 1, 1), {}),
        ("Transpose", {"perm": [0, 2, 3, 1]}),
        ("Reshape", [-1, 45], {}),
        ("MatMul", (45, CLASSES), {}),
        ("Add", (CLASSES,), {}),
        ("Softmax", {}),
        ("Identity", {}),
    )
    imported, images = read_onnx(path, (10, 10, channels)), PIXELS[..., :channels]
    assert (kinds(imported), imported.scaled) == ("conv pool-max batch-norm fc", True)
    [theirs] = open_session(path, "keras", 1).run(None, {"t0": images.astype(np.float32)})
    assert_close(probabilities(imported, images), theirs)


def test_a_grey_model_may_take_flat_images_in_batches_of_a_fixed_size(tmp_path):
    gemm = ("Gemm", (100, CLASSES), (1, CLASSES), {"alpha": 0.5, "beta": 2.0})
    assert kinds(read_onnx(chain(tmp_path / "m.onnx", [3, 100], gemm), (10, 10, 1))) == "fc"


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (("LRN", {"size": 3}), "is not supported"),
        (("QuickGelu", {"domain": "com.microsoft"}), "is not supported"),
        (("LeakyRelu", {}), "is LeakyRelu(x, alpha=0.01), and wattnas has only"),
        (("Conv", (3, 3, 3, 3), {"dilations": [2, 2]}), "has dilations=[2, 2]"),
        (("Conv", (3, 3, 1, 3), {}), "has kernel_shape=[1, 3], which is not square"),
        (("Conv", (6, 1, 3, 3), {"group": 3}), "has group=3"),
        (("Conv", (3, 3, 3, 3), {"pads": [2, 2, 2, 2]}), "has pads=[2, 2, 2, 2]"),
        (("Conv", (3, 3, 2, 2), {"auto_pad": "SAME_LOWER"}), "has pads=[1, 1, 0, 0]"),
        (
            ("AveragePool", {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1}),
            "has count_include_pad=1",
        ),
        (("Pad", [0, 0, 1, 1, 0, 0, 1, 1], {"mode": "reflect"}), "has mode=reflect"),
        (("Sub", (3, 10, 10), {}), "has constants that differ within a channel"),
        (("ReduceMean", {"axes": [1]}), "has axes other than the rows and columns"),
    ],
)
def test_what_is_not_supported_is_named_with_its_node(step, message, tmp_path):
    path = chain(tmp_path / "m.onnx", ["N", 3, 10, 10], step, ("Flatten", {}))
    with pytest.raises(UserError) as refusal:
        read_onnx(path, SHAPE)
    assert f"m.onnx: {step[0]} (node 'n0') {message}" in str(refusal.value)


@pytest.fixture
def linear(tmp_path):
    (tmp_path / "model").mkdir()
    steps = ("Flatten", {}), ("MatMul", (300, CLASSES), {})
    return chain(tmp_path / "model" / "linear.onnx", ["N", 3, 10, 10], *steps)


def pooled(path, shape, outputs=CLASSES):
    steps = ("Conv", (16, 3, 3, 3), {}), ("Tanh", {}), ("GlobalAveragePool", {}), ("Flatten", {})
    return chain(path, ["N", *shape], *steps, ("MatMul", (16, outputs), {}))


@pytest.mark.parametrize(
    ("shape", "size"), [((3, 12, 14), (12, 14)), ((3, 10, 10), None), ((3, "H", "W"), None)]
)
def test_a_file_keeps_a_fixed_size_that_differs_from_the_datas(shape, size, tmp_path):
    architecture = read_onnx(pooled(tmp_path / "m.onnx", shape), SHAPE).architecture
    assert (architecture.input_size, architecture.image_shape) == (size, (*(size or (10, 10)), 3))


@pytest.mark.parametrize("shape", [(4, 10, 10), (3, 2000, 2000)])
def test_an_input_that_is_no_usual_image_is_refused(shape, tmp_path):
    with pytest.raises(UserError, match="Give a model of grey or RGB images, of up to 1024"):
        read_onnx(pooled(tmp_path / "m.onnx", shape), SHAPE)


@pytest.fixture(scope="module")
def digits():
    return load_images("digits")


@pytest.mark.parametrize("outputs", [1, 1000])
def test_a_colour_model_of_other_classes_keeps_its_features_on_grey_data(outputs, digits, tmp_path):
    path = pooled(tmp_path / "m.onnx", (3, 12, 12), outputs)
    architecture, weights, needs_head = adopt_onnx(path, digits)
    assert (needs_head, architecture.image_shape, architecture.notes) == (True, (12, 12, 1), ())
    network = load_network(architecture, weights)
    assert torch.equal(network.steps[-1].weight, torch.zeros(10, 16))
    kernel = numpy_helper.to_array(onnx.load(path).graph.initializer[0])
    np.testing.assert_allclose(network.steps[0].weight.detach()[:, 0], kernel.sum(1), atol=0.03)


def test_the_scaling_for_a_new_head_is_the_one_whose_features_tell_the_classes_apart(
    digits, tmp_path
):
    # Only pixels above 20 pass the ReLU, so every other scaling leaves no features at all.
    steps = ("Gemm", np.eye(64, dtype="f4"), np.full(64, -20, "f4"), {}), ("Relu", {})
    path = chain(tmp_path / "m.onnx", ["N", 64], *steps, ("MatMul", (64, 1000), {}))
    weights = safetensors.numpy.load(adopt_onnx(path, digits)[1])
    assert (weights["mean"], weights["deviation"]) == (0, 1)


@pytest.mark.parametrize(
    ("classes", "needs_head"), [(tuple(range(9, -1, -1)), False), (tuple("abcdefghij"), True)]
)
def test_the_outputs_of_our_own_file_are_matched_by_name(classes, needs_head, digits, tmp_path):
    network = Network(architecture := Architecture.parse("layer:fc", digits.resize.shape, 10))
    file = to_onnx(architecture, save_weights(network), ModelCard(classes, digits.resize))
    (tmp_path / "own.onnx").write_bytes(file)
    *adopted, is_new = adopt_onnx(tmp_path / "own.onnx", digits)
    expected = network.steps[-1].weight.flip(0) * (not needs_head)
    assert is_new == needs_head
    assert torch.equal(load_network(*adopted).steps[-1].weight, expected)


def test_a_model_that_cannot_take_the_datas_colours_is_refused(linear, digits):
    with pytest.raises(UserError, match=r"takes images of 3 channel.*the data has 1"):
        adopt_onnx(linear, digits)


def test_a_damaged_or_missing_file_is_refused(linear):
    for content in (b"", b"not a model", linear.read_bytes()[:999]):
        linear.write_bytes(content)
        with pytest.raises(UserError, match="is not a usable ONNX model"):
            read_onnx(linear, SHAPE)
    with pytest.raises(UserError, match="Cannot read"):
        read_onnx(linear.with_name("absent.onnx"), SHAPE)


def test_external_weights_are_read_only_from_the_models_folder(linear, tmp_path):
    onnx.save(onnx.load(linear), linear, save_as_external_data=True, location="weights")
    assert kinds(read_onnx(linear, SHAPE)) == "fc"

    outside = linear.with_name("weights").rename(tmp_path / "weights")
    linear.with_name("link").symlink_to(outside)
    linear.with_name("linked").symlink_to(tmp_path)
    model = onnx.load(linear, load_external_data=False)
    for location in ("weights", "../weights", str(outside), "link", "linked/weights"):
        model.graph.initializer[0].external_data[0].value = location
        linear.write_bytes(model.SerializeToString())
        with pytest.raises(UserError, match="is not a usable ONNX model"):
            read_onnx(linear, SHAPE)


def test_a_copy_that_answers_differently_is_refused(tmp_path):
    wraps_around = ("Sub", np.uint8(128), {})
    rest = ("Cast", {"to": TensorProto.FLOAT}), ("Flatten", {}), ("MatMul", (300, CLASSES), {})
    path = chain(tmp_path / "m.onnx", ["N", *SHAPE], wraps_around, *rest, kind=TensorProto.UINT8)
    with pytest.raises(UserError, match="the copy gives other answers"):
        read_onnx(path, SHAPE)
