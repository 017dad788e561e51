"""An exported model with 8-bit weights and activations. docs/int8.md has the measurements."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, helper

from wattnas.data.resize import Pixels
from wattnas.errors import UserError
from wattnas.inference.model import BATCH_PIXELS
from wattnas.inference.session import blame_model

# isort: split
# Only after `inference.session`, which switches the telemetry off.
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

_CALIBRATION_IMAGES = 512
_WEIGHTED = ("Conv", "Gemm")
_POOLS = ("MaxPool", "AveragePool", "GlobalAveragePool")
_IN_INTEGERS = (*_WEIGHTED, *_POOLS, "Relu", "Clip", "Add", "Concat", "Transpose", "Flatten")
_UNQUANTISABLE = "This model cannot be quantised{}. Export it without --int8."


def quantise(model: bytes, training_images: Pixels) -> bytes:
    """`model`, from `to_onnx`, in the QDQ form, with the same input, output and metadata.

    The range of each activation is the one that it takes on a fixed sample of `training_images`.
    """
    proto = onnx.load_from_string(model)
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    _fence_stem(proto.graph)
    in_float = [node.name for node in (*_stem(proto.graph), *_constant_sums(proto.graph))]
    with TemporaryDirectory(prefix="wattnas-") as folder, _guarded():
        path = Path(folder, "int8.onnx")
        quantize_static(
            proto,
            path,
            _Calibration(training_images),
            quant_format=QuantFormat.QDQ,
            op_types_to_quantize=list(_IN_INTEGERS),
            nodes_to_exclude=in_float,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            per_channel=True,
            # Without VNNI, x86 adds pairs of products in 16 bits, where 7-bit weights fit.
            reduce_range=True,
            # Logits in 256 steps would tie.
            extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm"]},
        )
        quantised = onnx.load(path)
    quantised.producer_name, quantised.producer_version = proto.producer_name, ""
    helper.set_model_props(quantised, metadata)
    return bytes(quantised.SerializeToString())


def _stem(graph: GraphProto) -> list[NodeProto]:
    """The nodes that stay in float: all before the first weighted one, or after a convolution, the
    second. On an image's one or three channels, integer kernels are several times slower.
    """
    weighted = [index for index, node in enumerate(graph.node) if node.op_type in _WEIGHTED]
    starts_with_convolution = graph.node[weighted[0]].op_type == "Conv"
    return list(graph.node[: weighted[1] if starts_with_convolution else weighted[0]])


def _fence_stem(graph: GraphProto) -> None:
    """Follow the stem's max pools with a sum of one term, which changes no value.

    ONNX Runtime would move the quantisation ahead of the pool, and into a kernel ten times slower.
    """
    for index, node in reversed(list(enumerate(_stem(graph)))):
        if node.op_type == "MaxPool":
            result, node.output[0] = node.output[0], f"{node.name}_unfenced"
            fence = helper.make_node("Sum", node.output, [result], f"{node.name}_fence")
            graph.node.insert(index + 1, fence)


def _constant_sums(graph: GraphProto) -> list[NodeProto]:
    """The additions inside activations, as against those that join two branches."""
    constants = {tensor.name for tensor in graph.initializer}
    return [node for node in graph.node if node.op_type == "Add" and constants & {*node.input}]


class _Calibration:
    """Batches of a sample of the images, as ONNX Runtime's `CalibrationDataReader` gives them."""

    def __init__(self, images: Pixels) -> None:
        chosen = np.random.default_rng(0).permutation(len(images))[:_CALIBRATION_IMAGES]
        step = max(BATCH_PIXELS // math.prod(images.shape[1:3]), 1)
        self._batches = (images[chosen[at : at + step]] for at in range(0, len(chosen), step))

    def get_next(self) -> dict[str, Pixels] | None:
        batch = next(self._batches, None)
        return None if batch is None else {"images": batch}


@contextmanager
def _guarded() -> Iterator[None]:
    """Keep the quantiser from printing, and turn its refusals into a `UserError`."""
    # It logs advice to the root logger, which would then configure itself to print everything.
    root, silence = logging.getLogger(), logging.NullHandler()
    root.addHandler(silence)
    try:
        with blame_model(_UNQUANTISABLE.format("")), warnings.catch_warnings():
            # A range that is not finite shows first as a warning from NumPy.
            warnings.simplefilter("error", RuntimeWarning)
            yield
    except RuntimeWarning:
        raise UserError(_UNQUANTISABLE.format(": its activations overflow")) from None
    finally:
        root.removeHandler(silence)
