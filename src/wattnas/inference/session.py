"""Opening an ONNX file in ONNX Runtime: on the CPU, silent and offline."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wattnas.errors import UserError
from wattnas.inference.formats import refuse_other_formats

# Official builds report their use to Microsoft unless told otherwise before the import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime
from onnxruntime import InferenceSession
from onnxruntime.capi import onnxruntime_pybind11_state as native

__all__ = ["RUNTIME", "InferenceSession", "blame_model", "open_session"]

RUNTIME = f"onnxruntime {onnxruntime.__version__}"

# They have no common base but `Exception`.
_MODEL_ERRORS = (
    native.Fail,
    native.InvalidArgument,
    native.InvalidGraph,
    native.InvalidProtobuf,
    native.NoModel,
    native.NoSuchFile,
    native.NotImplemented,
    native.RuntimeException,
    UnicodeDecodeError,  # for a damaged name
)
_FATAL_ONLY = 4


def open_session(source: Path | bytes, name: str, threads: int) -> InferenceSession:
    """A session on `threads` threads; `name` is what a message calls the model."""
    if isinstance(source, Path):
        refuse_other_formats(source)
        try:
            source.open("rb").close()
        except OSError as error:
            raise UserError(
                f"Cannot read {name}: {error.strerror}. "
                "Give an ONNX file, such as `wattnas export` writes."
            ) from None
    # Idle threads spin, so more of them than processors can stall the whole machine.
    if not 1 <= threads <= (most := os.cpu_count() or 1):
        raise UserError(f"A model cannot run on {threads} threads here. Give 1 to {most}.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    with blame_model(f"{name} is not a usable ONNX model. Copy or export it again."):
        return InferenceSession(source, options, providers=["CPUExecutionProvider"])


@contextmanager
def blame_model(message: str) -> Iterator[None]:
    """Turn ONNX Runtime's complaint into a `UserError`: `message`, then a line with the cause."""
    try:
        yield
    except MemoryError:
        raise UserError(f"{message}\nIt needs more memory than is free.") from None
    except _MODEL_ERRORS as error:
        cause = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", " ".join(str(error).split()))
        raise UserError(f"{message}\nONNX Runtime says: {cause[:300]}") from None
