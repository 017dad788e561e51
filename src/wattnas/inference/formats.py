"""Model files of other frameworks, which users give in place of ONNX."""

from pathlib import Path

from wattnas.errors import UserError

_FORMATS = {
    **dict.fromkeys((".tflite", ".lite"), ("a LiteRT (TensorFlow Lite)", "tf2onnx")),
    **dict.fromkeys((".h5", ".hdf5", ".keras"), ("a Keras", "Keras's model.export or tf2onnx")),
    ".pb": ("a TensorFlow", "tf2onnx"),
    **dict.fromkeys((".pt", ".pth", ".pt2", ".ckpt"), ("a PyTorch", "torch.onnx.export")),
}


def refuse_other_formats(path: Path) -> None:
    """Raise `UserError` if the name of `path` says that it is another framework's model."""
    if known := _FORMATS.get(path.suffix.lower()):
        raise UserError(f"{path} is {known[0]} model. Convert it to ONNX first, with {known[1]}.")
