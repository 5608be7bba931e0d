"""A user's own runtime, behind one function: the `onnx:` and `tflite:` targets."""
