"""LiteRT, with XNNPACK or another delegate: the `litert` target."""
