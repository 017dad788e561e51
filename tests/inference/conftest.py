import pytest
from onnx import TensorProto, helper

from wattnas.data.pixels.resize import ResizeRule
from wattnas.inference.card import ModelCard


@pytest.fixture(scope="session")
def build():
    """The bytes of a model that takes {name: (type, shape)} and whose nodes end in `y`."""

    def build(inputs, nodes=None, metadata=None):
        nodes = nodes or [helper.make_node("Identity", ["x"], ["y"])]
        declared = [helper.make_tensor_value_info(name, *kind) for name, kind in inputs.items()]
        graph = helper.make_graph(nodes, "g", declared, [helper.make_empty_tensor_value_info("y")])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        helper.set_model_props(model, metadata or {})
        return model.SerializeToString()

    return build


@pytest.fixture(scope="session")
def card():
    return ModelCard(("red", "grün, hell", 10), ResizeRule(6, 8, 3), {"architecture": "mean"})


@pytest.fixture
def colour_model(build, card, tmp_path):
    """A file like our exports, which names an image's strongest channel."""
    nodes = [
        helper.make_node("Cast", ["x"], ["pixels"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["pixels"], ["means"], axes=[1, 2], keepdims=0),
        helper.make_node("Softmax", ["means"], ["y"]),
    ]
    path = tmp_path / "colour.onnx"
    path.write_bytes(build({"x": (TensorProto.UINT8, ["N", 6, 8, 3])}, nodes, card.to_metadata()))
    return path
