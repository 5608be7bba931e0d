"""Arm NN: the `armnn-*` targets. They are set up from Debian's packages or a user's build, behind a C++ worker."""
