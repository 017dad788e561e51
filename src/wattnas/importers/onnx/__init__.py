"""Importing another tool's ONNX file as an architecture with weights. Reading needs no torch."""
