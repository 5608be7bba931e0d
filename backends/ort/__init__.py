"""ONNX Runtime: the `ort` target."""
