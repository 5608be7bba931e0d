"""Kernels in OpenCL C, run on any device through pyopencl.

One work item computes one element. Shapes are kernel arguments, so nothing is compiled for a case. Except on aarch64
Linux, PoCL comes from PyPI, and links through `ziglang` so that no system linker is needed.
"""
