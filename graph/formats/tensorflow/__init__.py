"""Writing a graph as TensorFlow's ops."""
