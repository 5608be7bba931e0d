"""TensorFlow's TFLite converter, whose models then run on LiteRT: the `tflite-converter` target."""
