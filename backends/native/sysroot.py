"""Sets of Debian's packages and its source archives, each unpacked into a folder of the cache."""

import platform
import sys
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nnconform.backends.cache import built, cache_name, is_built
from nnconform.backends.native.debian import SUITE, fetch_file, unpack_packages
from nnconform.backends.native.mirror import CONTAINER, find_mirror
from nnconform.backends.target import Say, Unavailable


@dataclass(frozen=True)
class Architecture:
    name: str
    triplet: str
    loader: str


AMD64 = Architecture("amd64", "x86_64-linux-gnu", "ld-linux-x86-64.so.2")
ARM64 = Architecture("arm64", "aarch64-linux-gnu", "ld-linux-aarch64.so.1")
BY_MACHINE = {"x86_64": AMD64, "aarch64": ARM64}
"""The keys are the words that `uname -m` prints."""


def host() -> Architecture:
    if sys.platform != "linux":
        raise Unavailable(f"Debian's packages need Linux; {CONTAINER}")
    if found := BY_MACHINE.get(platform.machine()):
        return found
    raise Unavailable(f"this target is set up only on x86_64 and arm64, not on {platform.machine()}; use one of those")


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
    label: str
    title: str
    megabytes: int
    path: str
    sha256: str

    @property
    def name(self) -> str:
        return f"{self.label}-{self.sha256[:12]}"

    def folder(self, say: Say) -> Path:
        def unpack(folder: Path) -> None:
            say(f"downloading {self.title} from Debian ({self.megabytes} MB)")
            archive = folder / "archive"
            fetch_file(self.path, self.sha256, archive)
            with tarfile.open(archive) as members:
                # Python has this filter from 3.11.4 on. Before that, we rely on the digest that was just checked.
                members.extraction_filter = getattr(tarfile, "data_filter", None)
                members.extractall(folder, _cpp_files(members))
            archive.unlink()

        return built(self.name, unpack, say)


def _cpp_files(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Yield the C++ files, named without the archive's top folder. Most of the rest is test data."""
    for member in archive:
        if member.isfile() and member.name.endswith((".h", ".hpp", ".inl", ".cpp")):
            member.name = member.name.partition("/")[2]
            yield member


Download = Sysroot | SourceArchive


def pending(*needed: Download) -> str:
    """Name those downloads that the cache lacks. This raises `Unavailable` if there is no mirror to get them from."""
    missing = [download for download in needed if not is_built(download.name)]
    if not missing:
        return ""
    find_mirror()
    titles = ", ".join(download.title for download in missing)
    return f"{titles} ({sum(download.megabytes for download in missing)} MB from Debian)"
