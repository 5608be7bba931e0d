"""Fetching from Debian with a private apt. It needs no root, installs nothing, and always checks signatures."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from nnconform.backends.native.command import StepFailed, run_step
from nnconform.backends.native.mirror import Mirror, find_mirror
from nnconform.backends.target import Unavailable

SUITE = "trixie"
_HELPER = "/usr/lib/apt/apt-helper"

# The machine's proxies and logins still apply. Its hooks, pins, sources and trust settings do not.
_SETTINGS = """
#clear APT::Update;
#clear APT::Architectures;
#clear APT::Default-Release;
APT::Architecture "{architecture}";
APT::Architectures {{ "{architecture}"; }};
APT::Update::Error-Mode "any";
APT::Get::AllowUnauthenticated "false";
Acquire::AllowInsecureRepositories "false";
Acquire::AllowWeakRepositories "false";
Acquire::Retries "2";
Acquire::http::Timeout "20";
"""
_PLACES = {
    "Dir::Etc::SourceList": "sources.list",
    "Dir::Etc::SourceParts": "empty",
    "Dir::Etc::Preferences": "nothing",
    "Dir::Etc::PreferencesParts": "empty",
    "Dir::State::Lists": "lists",
    "Dir::State::status": "nothing",
    "Dir::Cache": "cache",
}
_UNTRUSTED = ("NO_PUBKEY", "is not signed", "Missing key", "signatures were invalid")


def unpack_packages(packages: Sequence[str], architecture: str, into: Path) -> None:
    """Unpack exactly these packages, without their dependencies."""
    apt = into / "apt"
    options = _private_apt(find_mirror(), apt, architecture)
    with _advice():
        run_step("apt-get", *options, "update", cwd=apt)
        run_step("apt-get", *options, "download", *packages, cwd=apt)
    for package in apt.glob("*.deb"):
        run_step("dpkg-deb", "--extract", package, into, cwd=apt)
    shutil.rmtree(apt)


def fetch_file(path: str, sha256: str, to: Path) -> None:
    """Download one file of the archive, which must have that digest."""
    mirror, apt = find_mirror(), to.parent / "apt"
    options = _private_apt(mirror, apt, "all")  # apt follows a list of mirrors only if one of its sources names it.
    with _advice():
        run_step(_HELPER, *options, "download-file", f"{mirror.url}/{path}", to, f"SHA256:{sha256}", cwd=apt)
    shutil.rmtree(apt)


def _private_apt(mirror: Mirror, apt: Path, architecture: str) -> list[str]:
    """Fill a folder with apt's files, and return the options that make apt use them."""
    for folder in ("empty", "lists/partial", "cache/archives/partial"):
        (apt / folder).mkdir(parents=True)
    (apt / "nothing").touch()
    (apt / "apt.conf").write_text(_SETTINGS.format(architecture=architecture))
    (apt / "sources.list").write_text(
        f"deb [signed-by={quote(str(mirror.keyring))} target=Packages] {mirror.url} {SUITE} main\n"
    )
    return ["-q", "-c", "apt.conf", *(f"-o{key}={apt / name}" for key, name in _PLACES.items())]


@contextmanager
def _advice() -> Iterator[None]:
    try:
        yield
    except StepFailed as error:
        if any(sign in error.output for sign in _UNTRUSTED):
            raise Unavailable(
                f"the mirror's {SUITE} is not signed by a key in Debian's keyring; "
                "update debian-archive-keyring, or set NNCONFORM_DEBIAN_MIRROR to a true Debian mirror"
            ) from error
        raise Unavailable(
            f"cannot download from Debian ({error}); check the network, "
            "or set NNCONFORM_DEBIAN_MIRROR to another mirror"
        ) from error
