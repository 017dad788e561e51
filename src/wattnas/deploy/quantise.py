"""Quantising an exported model to 8 bits. docs/int8.md has the measurements."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, helper

from wattnas.data.pixels.resize import Pixels, resized
from wattnas.errors import UserError
from wattnas.inference.card import ModelCard
from wattnas.inference.model import BATCH_PIXELS
from wattnas.inference.session import blame_model

# isort: split
# This import must follow `inference.session`, which switches the telemetry off.
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

_CALIBRATION_IMAGES = 512
_WEIGHTED = ("Conv", "Gemm")
_POOLS = ("MaxPool", "AveragePool", "GlobalAveragePool")
_IN_INTEGERS = (*_WEIGHTED, *_POOLS, "Relu", "Clip", "Add", "Concat", "Transpose", "Flatten")
_UNQUANTISABLE = "This model cannot be quantised{}. Export it without --int8."


def quantise(model: bytes, training_images: Pixels) -> bytes:
    """Return `model`, from `to_onnx`, in the QDQ form, with the same input, output and metadata.

    The range of each activation is measured on a fixed sample of `training_images`.
    """
    proto = onnx.load_from_string(model)
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    _separate_stem_pools(proto.graph)
    in_float = [node.name for node in (*_stem(proto.graph), *_constant_sums(proto.graph))]
    with TemporaryDirectory(prefix="wattnas-") as folder, _guarded():
        path = Path(folder, "int8.onnx")
        quantize_static(
            proto,
            path,
            _calibration_reader(training_images, ModelCard.from_metadata(metadata).resize.shape),
            quant_format=QuantFormat.QDQ,
            op_types_to_quantize=list(_IN_INTEGERS),
            nodes_to_exclude=in_float,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            per_channel=True,
            # Without VNNI, x86 adds pairs of products in 16 bits, where 7-bit weights fit.
            reduce_range=True,
            # The logits stay in float, because with only 256 values they would often be equal.
            extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm"]},
        )
        quantised = onnx.load(path)
    quantised.producer_name, quantised.producer_version = proto.producer_name, ""
    helper.set_model_props(quantised, metadata)
    return bytes(quantised.SerializeToString())


def _stem(graph: GraphProto) -> list[NodeProto]:
    """Return the nodes before the first dense layer or second convolution, which stay in float.

    Integer kernels are several times slower on an image's one or three channels.
    """
    weighted = [index for index, node in enumerate(graph.node) if node.op_type in _WEIGHTED]
    starts_with_convolution = graph.node[weighted[0]].op_type == "Conv"
    return list(graph.node[: weighted[1] if starts_with_convolution else weighted[0]])


def _separate_stem_pools(graph: GraphProto) -> None:
    """Follow each max pool of the stem with a sum of one term, which changes no value.

    Without it, ONNX Runtime quantises before the pool, and uses a kernel that is ten times slower.
    """
    for index, node in reversed(list(enumerate(_stem(graph)))):
        if node.op_type == "MaxPool":
            result, node.output[0] = node.output[0], f"{node.name}_unfenced"
            fence = helper.make_node("Sum", node.output, [result], f"{node.name}_fence")
            graph.node.insert(index + 1, fence)


def _constant_sums(graph: GraphProto) -> list[NodeProto]:
    """Return the additions inside activations, but not those that join two branches."""
    constants = {tensor.name for tensor in graph.initializer}
    return [node for node in graph.node if node.op_type == "Add" and constants & {*node.input}]


def _calibration_reader(images: Pixels, shape: tuple[int, int, int]) -> SimpleNamespace:
    """Return a `CalibrationDataReader` for ONNX Runtime, on a fixed sample of `images`."""
    chosen = np.random.default_rng(0).permutation(len(images))[:_CALIBRATION_IMAGES]
    step = max(BATCH_PIXELS // math.prod(shape[:2]), 1)
    batches = (images[chosen[at : at + step]] for at in range(0, len(chosen), step))
    feeds = ({"images": resized(batch, shape)} for batch in batches)
    return SimpleNamespace(get_next=lambda: next(feeds, None))


@contextmanager
def _guarded() -> Iterator[None]:
    """Keep the quantiser from printing, and turn its refusals into a `UserError`."""
    # The quantiser logs advice to the root logger, which would then start to print everything.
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
