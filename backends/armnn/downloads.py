"""What Arm NN needs from Debian: sets of packages, and its source archive."""

from nnconform.backends.native.sysroot import AMD64, ARM64, SourceArchive, Sysroot

_ARMNN = """libc6 libgcc-s1 libstdc++6 libarmnn33t64 libarmnn-cpuref-backend33
    libarmnn-dev libc6-dev linux-libc-dev libgcc-14-dev libstdc++-14-dev"""
_CPU_ACC = "libarmnn-cpuacc-backend33 libarmnnaclcommon33t64 libarm-compute43"
_TO_BUILD_GPU_ACC = "libarm-compute43 libarm-compute-dev opencl-c-headers opencl-clhpp-headers libflatbuffers-dev"
_POCL = """pocl-opencl-icd libpocl2t64 libpocl2-common ocl-icd-libopencl1 opencl-c-headers
    libclang-cpp18 libllvm18 libhwloc15 libudev1 libcap2 libedit2 libtinfo6 libbsd0 libmd0
    libffi8 libxml2 liblzma5 libz3-4 libzstd1 zlib1g"""

ARMNN = {
    AMD64: Sysroot("armnn", "Arm NN for x86_64", 28, AMD64, _ARMNN),
    ARM64: Sysroot("armnn", "Arm NN for arm64", 26, ARM64, f"{_ARMNN} {_CPU_ACC}"),
}
GPU_ACC = {
    AMD64: Sysroot("armnn-gpuacc", "Compute Library", 15, AMD64, _TO_BUILD_GPU_ACC),
    ARM64: Sysroot("armnn-gpuacc", "Arm NN's OpenCL backend", 11, ARM64, "libarmnn-gpuacc-backend33"),
}
POCL = {architecture: Sysroot("pocl", "PoCL", 73, architecture, _POCL) for architecture in ARMNN}
UPSTREAM = SourceArchive(
    "armnn-source",
    "Arm NN's source",
    27,
    "pool/main/a/armnn/armnn_23.08.orig.tar.xz",
    "d5a0c4b3c39e201c7409e8b85c50e5e3b3850fd403db6aac26cbc85bce243a2e",
)
