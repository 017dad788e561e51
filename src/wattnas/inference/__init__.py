"""Predicting with an ONNX file, and making it measurable."""
