"""Writing and reading ONNX models."""
