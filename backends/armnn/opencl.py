"""Setting up the GpuAcc backend, and an OpenCL driver for it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nnconform.backends.armnn.downloads import ARMNN, GPU_ACC, POCL, UPSTREAM
from nnconform.backends.armnn.launch import launch_of
from nnconform.backends.cache import built, cache_name, cache_root
from nnconform.backends.native.compiler import GCC, ZIG, Compiler, compiled
from nnconform.backends.native.program import Program
from nnconform.backends.native.sysroot import AMD64, ARM64, Architecture, Download, host
from nnconform.backends.target import Say, Unavailable
from nnconform.backends.worker import Worker

SOURCES = Path(__file__).with_name("gpu_acc")
DRIVER_FOLDERS = ("/usr/local/lib", "/usr/lib/{triplet}", "/usr/lib64", "/usr/lib")

_DRIVER_NAMES = ("libOpenCL.so", "libOpenCL.so.1", "libGLES_mali.so", "libmali.so")
_UPSTREAM_CODE = ("cl/*.cpp", "cl/workloads/*.cpp", "aclCommon/*.cpp")
_UPSTREAM_HEADERS = """include src/armnn src/armnnUtils src/backends src/profiling profiling
    profiling/common/include profiling/client/include third-party third-party/fmt/include"""
_FILE_LOCAL_NAMES = ("g_AclConvertPolicy", "CalcAclAxis")
# PoCL runs `ld` on every kernel, and the machine may have no linker and nothing to link with.
_LINKER = """#!/bin/sh
exec "$NNCONFORM_ZIG" ld.lld --sysroot="$NNCONFORM_SYSROOT" \\
    -L=/usr/lib/{triplet} -L=/usr/lib/gcc/{triplet}/{gcc} "$@"
"""


def downloads() -> Sequence[Download]:
    """PoCL is not listed if the machine has a driver. Set-up still fetches it if that driver finds no GPU."""
    source = [UPSTREAM] if host() == AMD64 else []
    return [ARMNN[host()], GPU_ACC[host()], *source, *([] if _own_driver() else [POCL[host()]])]


def with_backend(program: Program, say: Say) -> Program:
    """Add GpuAcc to Debian's Arm NN, whose main packages lack it."""
    libraries = (*program.libraries, GPU_ACC[program.architecture].libraries(say))
    return replace(program, libraries=libraries, plugins=_plugins(program.architecture, say))


def with_driver(program: Program, settings: Sequence[str], say: Say) -> Program:
    """The program with this machine's driver if that has a GPU, and otherwise with PoCL."""
    if driver := _own_driver():
        on_gpu = replace(program, libraries=(*program.libraries, _under_loaded_name(driver, say)))
        try:
            with Worker(launch_of(on_gpu, settings)) as worker:
                worker.start()  # It runs a real graph before it says that it is ready.
        except Unavailable as error:
            say(f"GpuAcc runs on PoCL, on the CPU, as {driver} gave it no working GPU: {error}")
        else:
            return on_gpu
    pocl, adapter = POCL[host()].libraries(say), _pocl_adapter(say)
    env = {
        "OCL_ICD_VENDORS": str(pocl / "libpocl.so.2"),
        "POCL_CACHE_DIR": str(cache_root() / f"{POCL[host()].name}.kernels"),
        "POCL_CPU_MAX_CU_COUNT": "1",
        "POCL_WORK_GROUP_SPECIALIZATION": "0",  # Otherwise each new shape compiles the kernel again.
        "PATH": str(adapter),
        "NNCONFORM_ZIG": str(ZIG),
        "NNCONFORM_SYSROOT": str(ARMNN[host()].folder(say)),
    }
    return replace(program, libraries=(*program.libraries, adapter, pocl), env={**program.env, **env})


def _own_driver() -> Path | None:
    folders = [Path(folder.format(triplet=host().triplet)) for folder in DRIVER_FOLDERS]
    return next((folder / name for name in _DRIVER_NAMES for folder in folders if (folder / name).exists()), None)


def _under_loaded_name(driver: Path, say: Say) -> Path:
    """Make a folder in which the driver is named `libOpenCL.so`. Most machines have that name only for developers."""
    name = cache_name("opencl-driver", [bytes(driver)])
    return built(name, lambda folder: (folder / "libOpenCL.so").symlink_to(driver), say)


def _plugins(architecture: Architecture, say: Say) -> Path:
    if architecture == ARM64:
        return GPU_ACC[ARM64].libraries(say) / "armnn33"
    root, extras, upstream = (download.folder(say) for download in (ARMNN[AMD64], GPU_ACC[AMD64], UPSTREAM))

    def build(folder: Path) -> None:
        say("compiling Arm NN's OpenCL backend")
        (folder / "upstream.h").write_text(_one_translation_unit(upstream / "src/backends"))
        headers = extras / "usr/include"
        includes = [
            folder,
            headers,
            headers / AMD64.triplet,
            *(upstream / name for name in _UPSTREAM_HEADERS.split()),
        ]
        flags = ["-DARMCOMPUTECL_ENABLED", "-DARM_COMPUTE_CL", "-DFMT_HEADER_ONLY", "-O0", "-w"]
        flags.append(f"-ffile-prefix-map={upstream}=.")  # Error messages then read the same on every machine.
        Compiler(root, AMD64).library(
            SOURCES / "plugin.cpp",
            folder / "Arm_GpuAcc_backend.so",
            [*flags, *(f"-I{include}" for include in includes)],
            [
                ARMNN[AMD64].libraries(say) / "libarmnn.so.33",
                GPU_ACC[AMD64].libraries(say) / "libarm_compute.so",
            ],
        )

    return compiled(
        "armnn-gpuacc-plugin",
        [Path(__file__), SOURCES / "plugin.cpp"],
        [root.name, extras.name, upstream.name],
        build,
        say,
    )


def _one_translation_unit(backends: Path) -> str:
    """The files compile many times faster together, once the private names that clash are made unique."""
    files = sorted(file for pattern in _UPSTREAM_CODE for file in backends.glob(pattern))
    lines = []
    for number, file in enumerate(files):
        if file.name != "ClRegistryInitializer.cpp":  # It would register the backend a second time.
            lines += [f"#undef {name}\n#define {name} {name}{number}" for name in _FILE_LOCAL_NAMES]
            lines.append(f"#include <{file.relative_to(backends)}>")
    return "\n".join(lines) + "\n"


def _pocl_adapter(say: Say) -> Path:
    """A folder with the `libOpenCL.so` that presents PoCL as a GPU, and the `ld` that PoCL needs."""
    root, pocl = ARMNN[host()].folder(say), POCL[host()].folder(say)
    source = SOURCES / "pocl_as_gpu.cpp"

    def build(folder: Path) -> None:
        real = POCL[host()].libraries(say) / "libOpenCL.so.1"
        Compiler(root, host()).library(source, folder / "libOpenCL.so", [f"-I{pocl}/usr/include"], [real])
        (folder / "ld").write_text(_LINKER.format(triplet=host().triplet, gcc=GCC))
        (folder / "ld").chmod(0o755)

    return compiled("pocl-as-gpu", [Path(__file__), source], [root.name, pocl.name], build, say)
