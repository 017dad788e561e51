"""From an architecture to a trained network, and on to an ONNX file."""
