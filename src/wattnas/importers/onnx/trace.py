"""Reading another tool's ONNX file as a list of steps, with every shape and constant computed.

One run in ONNX Runtime computes them, so the arithmetic that exporters do on shapes and weights
needs no interpreter here.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, helper, numpy_helper

from wattnas.architecture.operations import Shape
from wattnas.errors import UserError
from wattnas.inference.session import blame_model, open_session

Array = NDArray[Any]

_STANDARD_DOMAINS = ("", "ai.onnx")


@dataclass(frozen=True)
class Step:
    """A node that depends on the pixels. `shape` is that of its output, without the batch."""

    operator: str
    label: str
    inputs: tuple[str, ...]
    output: str
    shape: Shape
    attributes: Mapping[str, Any]
    """These include the defaults of the file's opset."""
    constants: Mapping[int, Array]
    """The inputs that do not depend on the pixels, by position."""

    @property
    def sources(self) -> list[str]:
        """The inputs that depend on the pixels."""
        return [name for at, name in enumerate(self.inputs) if name and at not in self.constants]

    def setting(self, name: str, position: int) -> Any:
        """Return a value that old opsets give as an attribute and new ones as an input, or None."""
        return self.constants.get(position, self.attributes.get(name))

    def refusal(self, problem: str) -> UserError:
        return _refusal(self.label, problem)


def load_model(path: Path) -> ModelProto:
    """Load the model, and check that it has one input, one output and only standard operators."""
    try:
        # From 1.21, onnx refuses external data outside the model's folder or behind a link.
        model = onnx.load(path, format="protobuf")
        onnx.checker.check_model(model)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except (DecodeError, ValueError, onnx.checker.ValidationError) as error:
        raise UserError(
            f"{path} is not a usable ONNX model. Export it again, with its weights inside it or "
            f"beside it.\nonnx says: {' '.join(str(error).split())[:300]}"
        ) from None
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    for value in [value for value in graph.input if value.name in weights]:
        graph.input.remove(value)
        model.ir_version = max(model.ir_version, 4)  # Before 4, weights had to be inputs too.
    if (len(graph.input), len(graph.output)) != (1, 1):
        raise UserError(
            f"{path} has {len(graph.input)} input(s) and {len(graph.output)} output(s). "
            "Export it with one of each: the images, and the scores of the classes."
        )
    if graph.sparse_initializer:
        raise UserError(f"{path} has sparse weights. Export it with dense ones.")
    for node in graph.node:
        if node.domain not in _STANDARD_DOMAINS or any(a.HasField("g") for a in node.attribute):
            raise _refusal(_label(node, path), "is not supported")
    return model


def run(model: bytes, path: Path, feed: Mapping[str, Array]) -> list[Array]:
    """Return every output of `model`, which came from `path`."""
    session = open_session(model, str(path), threads=1)
    with blame_model(f"{path} does not run on images of this size. Choose its own with --size N."):
        return list(session.run(None, feed))


def trace(model: ModelProto, path: Path, images: Array) -> list[Step]:
    """Return the steps from `images` to the output, in running order."""
    graph = model.graph
    exposed = ModelProto()
    exposed.CopyFrom(model)
    names = [name for node in graph.node for name in node.output if name]
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    results = run(exposed.SerializeToString(), path, {graph.input[0].name: images})
    values = dict(zip(names, results, strict=True))
    values |= {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}

    opset = max(entry.version for entry in model.opset_import if entry.domain in _STANDARD_DOMAINS)
    varying, steps = {graph.input[0].name}, []
    for node in graph.node:
        if node.op_type == "Shape" or varying.isdisjoint(node.input):
            continue
        label, output = _label(node, path), node.output[0]
        shape = getattr(values.get(output), "shape", ())  # A sequence has no shape.
        if shape[:1] != images.shape[:1]:
            raise _refusal(label, "does not keep the batch as its first axis")
        varying.update(filter(None, node.output))
        constants = {at: values[x] for at, x in enumerate(node.input) if x and x not in varying}
        inputs, attributes = tuple(node.input), _attributes(node, opset)
        steps.append(Step(node.op_type, label, inputs, output, shape[1:], attributes, constants))
    return steps


def _attributes(node: NodeProto, opset: int) -> dict[str, Any]:
    schema = onnx.defs.get_schema(node.op_type, opset)
    defaults = [about.default_value for about in schema.attributes.values()]
    given = (attribute for attribute in [*defaults, *node.attribute] if attribute.name)
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in given}
    return {
        name: value.decode(errors="replace") if isinstance(value, bytes) else value
        for name, value in values.items()
    }


def _label(node: NodeProto, path: Path) -> str:
    return f"{path}: {node.op_type} (node {node.name or ', '.join(node.output)!r})"


def _refusal(label: str, problem: str) -> UserError:
    return UserError(
        f"{label} {problem}.\nA start model is made of the layers that wattnas can train. "
        "Export it without this, or give its layers as a phenotype."
    )
