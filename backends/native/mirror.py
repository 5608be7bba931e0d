"""Finding a Debian mirror and Debian's keys on this machine, without the network."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from nnconform.backends.target import Unavailable

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
CONTAINER = "use a Debian container (see docs/targets.md)"

_RELEASES = {
    "bullseye",
    "bookworm",
    "trixie",
    "forky",
    "duke",
    "sid",
    "oldstable",
    "stable",
    "testing",
    "unstable",
}
# With --no-release-info, apt answers even if it has never been updated.
_LIST_SOURCES = (
    "apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI) $(SOURCESENTRY)",
    "Created-By: Packages", "Component: main",
)  # fmt: skip
_SIGNERS = (b"(12/bookworm)", b"(13/trixie)")
"""These are parts of the user ids of the keys that sign trixie. A keyring needs only one of those keys."""


@dataclass(frozen=True)
class Mirror:
    url: str
    keyring: Path


def find_mirror() -> Mirror:
    """If something is missing, this raises one `Unavailable` that names everything that the user has to supply."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise Unavailable(f"this target is fetched with apt-get and dpkg-deb, which this machine lacks; {CONTAINER}")
    url = os.environ.get("NNCONFORM_DEBIAN_MIRROR", "").strip() or _own_mirror()
    keyring = Path(os.environ.get("NNCONFORM_DEBIAN_KEYRING") or KEYRING).absolute()
    remedies = {}
    if not url:
        remedies["this machine has no Debian sources"] = "set NNCONFORM_DEBIAN_MIRROR to a Debian mirror's URL"
    elif not re.fullmatch(r"[a-z+]+:\S+", url):
        remedies["NNCONFORM_DEBIAN_MIRROR is not a URL"] = "set it to a Debian mirror's URL"
    if not (keyring.is_file() and os.access(keyring, os.R_OK)):
        remedies[f"{keyring} is missing"] = "install debian-archive-keyring (2023 or newer)"
    elif not any(signer in keyring.read_bytes() for signer in _SIGNERS):
        remedies[f"{keyring} is too old for Debian 13"] = "set NNCONFORM_DEBIAN_KEYRING to a newer copy"
    if remedies:
        why, what = " and ".join(remedies), " and ".join(remedies.values())
        raise Unavailable(f"this target comes from Debian, but {why}; {what}, or {CONTAINER}")
    return Mirror(url.rstrip("/"), keyring)


def _own_mirror() -> str:
    """Find Debian among this machine's sources, by its keys or else by a URL that ends in `debian`.

    The name of the release is not enough, as other repositories use Debian's names too.
    """
    listing = subprocess.run(_LIST_SOURCES, capture_output=True, text=True, errors="replace")
    if listing.returncode:
        why = "".join(re.findall(r"(?m)^E: (.*)", listing.stderr)[:1])
        raise Unavailable(f"apt cannot read its sources ({why}); set NNCONFORM_DEBIAN_MIRROR to a Debian mirror's URL")
    likely = ""
    for release, url, place in re.findall(r"(?m)^(\S+) (\S+) (.+)", listing.stdout):
        if release in _RELEASES and not url.startswith("cdrom:"):
            entry = _entry_at(place).lower()
            if "debian-archive-" in entry:
                return str(url)
            if "signed-by" not in entry and PurePosixPath(url).stem == "debian":
                likely = likely or url
    return likely


def _entry_at(place: str) -> str:
    """Read a source's entry, which names its keys. apt gives only the file, and the number of the line or stanza."""
    file, _, number = place.rpartition(":")
    text = Path(file).read_text(errors="replace")
    if file.endswith(".sources"):
        return re.split(r"\n{2,}", re.sub(r"(?m)^#.*\n?", "", text).strip())[int(number) - 1]
    return text.split("\n")[int(number) - 1].partition("#")[0]
