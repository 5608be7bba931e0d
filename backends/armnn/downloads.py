"""What is downloaded from Debian: sets of packages and one source archive, each in a cache folder."""

import hashlib
import platform
import sys
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nnconform.backends.cache import built
from nnconform.backends.native.debian import SUITE, fetch_file, unpack_packages
from nnconform.backends.native.mirror import CONTAINER
from nnconform.backends.target import Say, Unavailable


@dataclass(frozen=True)
class Architecture:
    name: str
    triplet: str
    loader: str


AMD64 = Architecture("amd64", "x86_64-linux-gnu", "ld-linux-x86-64.so.2")
ARM64 = Architecture("arm64", "aarch64-linux-gnu", "ld-linux-aarch64.so.1")
BY_MACHINE = {"x86_64": AMD64, "aarch64": ARM64}
"""By the word that `uname -m` prints."""


def host() -> Architecture:
    if sys.platform != "linux":
        raise Unavailable(f"Arm NN's packages need Linux; {CONTAINER}")
    if found := BY_MACHINE.get(platform.machine()):
        return found
    raise Unavailable(f"Arm NN is set up only on x86_64 and arm64, not on {platform.machine()}; use one of those")


def cache_name(label: str, inputs: Iterable[bytes]) -> str:
    digest = hashlib.sha256(b"\0".join(inputs))
    return f"{label}-{digest.hexdigest()[:12]}"


@dataclass(frozen=True)
class Sysroot:
    label: str
    title: str
    megabytes: int
    """Roughly the size of the download, with Debian's package index."""
    architecture: Architecture
    packages: str
    keep: str = ""
    """The one file to keep, if the rest is of no use."""

    @property
    def name(self) -> str:
        inputs = [SUITE, self.keep, *self.packages.split()]
        return cache_name(f"{self.label}-{self.architecture.name}", map(str.encode, inputs))

    def folder(self, say: Say) -> Path:
        def unpack(folder: Path) -> None:
            say(f"downloading {self.title} from Debian ({self.megabytes} MB)")
            unpack_packages(self.packages.split(), self.architecture.name, folder)
            if self.keep:
                for file in [*folder.rglob("*")]:
                    if not file.is_dir() and file != folder / self.keep:
                        file.unlink()
            for merged in ("lib", "lib64"):  # Linker scripts name libraries by these paths.
                (folder / merged).symlink_to(f"usr/{merged}")

        return built(self.name, unpack, say)

    def libraries(self, say: Say) -> Path:
        return self.folder(say) / "usr/lib" / self.architecture.triplet


@dataclass(frozen=True)
class SourceArchive:
    title: str
    megabytes: int
    path: str
    sha256: str

    @property
    def name(self) -> str:
        return f"armnn-source-{self.sha256[:12]}"

    def folder(self, say: Say) -> Path:
        def unpack(folder: Path) -> None:
            say(f"downloading {self.title} from Debian ({self.megabytes} MB)")
            archive = folder / "archive"
            fetch_file(self.path, self.sha256, archive)
            with tarfile.open(archive) as members:
                for member in members:  # Only C++ is needed; most of the rest is test data.
                    if member.name.endswith((".h", ".hpp", ".inl", ".cpp")) and (code := members.extractfile(member)):
                        file = folder / member.name.partition("/")[2]
                        file.parent.mkdir(parents=True, exist_ok=True)
                        file.write_bytes(code.read())
            archive.unlink()

        return built(self.name, unpack, say)


Download = Sysroot | SourceArchive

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
QEMU = {
    architecture: Sysroot("qemu", "QEMU", 81, architecture, "qemu-user", keep="usr/bin/qemu-aarch64")
    for architecture in ARMNN
}
GPU_ACC = {
    AMD64: Sysroot("armnn-gpuacc", "Compute Library", 15, AMD64, _TO_BUILD_GPU_ACC),
    ARM64: Sysroot("armnn-gpuacc", "Arm NN's OpenCL backend", 11, ARM64, "libarmnn-gpuacc-backend33"),
}
POCL = {architecture: Sysroot("pocl", "PoCL", 73, architecture, _POCL) for architecture in ARMNN}
UPSTREAM = SourceArchive(
    "Arm NN's source",
    27,
    "pool/main/a/armnn/armnn_23.08.orig.tar.xz",
    "d5a0c4b3c39e201c7409e8b85c50e5e3b3850fd403db6aac26cbc85bce243a2e",
)
