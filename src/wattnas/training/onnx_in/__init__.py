"""From an ONNX file made elsewhere to an architecture with weights. It needs no torch."""
