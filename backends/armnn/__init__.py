"""Arm NN: the `armnn-*` targets. A C++ worker runs them, on Debian's packages or on a user's own build."""
