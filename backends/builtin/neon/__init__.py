"""Kernels in C with NEON intrinsics, run natively on arm64 and under an emulator elsewhere.

`ziglang` compiles them for baseline Armv8-A at set-up. Each has a vector body and a lane-by-lane tail. On arm64 the
library is called directly, with no guard around tensors. That call is tested only with x86_64 stand-ins for the
kernels.
"""
