"""Finding a mirror, saying why not, and surviving interruption. Mirrors here are all on this machine."""

import contextlib
import hashlib
import os
import platform
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from nnconform.backends.armnn import launch as launch_module
from nnconform.backends.armnn import opencl
from nnconform.backends.armnn.downloads import ARMNN
from nnconform.backends.armnn.targets import KINDS
from nnconform.backends.native import mirror
from nnconform.backends.native.debian import fetch_file, unpack_packages
from nnconform.backends.native.sysroot import host
from nnconform.backends.target import Unavailable
from nnconform.backends.worker import Worker

pytestmark = pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")

SET_UP = "from nnconform.backends.armnn.targets import KINDS; KINDS['armnn-ref'].set_up({}, print)"
DEBIAN_KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg"
NOT_DEBIAN = {
    "sources.list": """
        deb http://example.org/ubuntu noble main universe
        # deb http://example.org/debian bookworm main
        deb-src http://example.org/debian bookworm main
        deb http://example.org/debian-security bookworm-security main
        deb [arch=amd64] http://example.org/browser/deb/ stable main
        deb http://example.org/linux/debian bookworm stable
        deb [signed-by=/etc/apt/keyrings/vendor.gpg] http://example.org/vendor/debian bookworm main
    """,
    "sources.list.d/old.list.save": "deb http://example.org/debian bookworm main",
    "sources.list.d/off.sources": "\n".join(
        f"Types: deb\nURIs: http://example.org/debian\nSuites: sid\nComponents: main\nEnabled: {word}\n"
        for word in ("no", "false", "No", "0")
    ),
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine with an empty cache, and neither Debian sources nor a keyring, as Ubuntu is."""
    (tmp_path / "sources.list.d").mkdir()
    for name, text in NOT_DEBIAN.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "machine.conf").write_text(f'Dir::Etc "{tmp_path}"; Dir::State::Lists "{tmp_path}/never updated";')
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "machine.conf"))
    monkeypatch.setattr(mirror, "KEYRING", tmp_path / "keyring.gpg")
    monkeypatch.delenv("NNCONFORM_DEBIAN_MIRROR", raising=False)
    monkeypatch.delenv("NNCONFORM_DEBIAN_KEYRING", raising=False)
    monkeypatch.setenv("NNCONFORM_CACHE", str(tmp_path / "my cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path


@pytest.fixture
def with_keyring(machine, monkeypatch):
    (machine / "keyring.gpg").write_text("Debian Archive Automatic Signing Key (13/trixie)")
    monkeypatch.setenv("NNCONFORM_DEBIAN_KEYRING", str(machine / "keyring.gpg"))
    return machine


@pytest.fixture
def sysroot(launch):
    launch("armnn-ref")
    return ARMNN[host()].folder(print)


@pytest.fixture
def downloaded(sysroot, machine):
    """A cache that holds Arm NN but no worker, on a machine that could not download it again."""
    cache = machine / "my cache"
    cache.mkdir()
    (cache / sysroot.name).symlink_to(sysroot)
    return cache


@pytest.mark.parametrize("name", KINDS)
def test_ubuntu_is_told_what_to_do(machine, name):
    for attempt in (KINDS[name].pending, lambda: KINDS[name].set_up({}, print)):
        with pytest.raises(
            Unavailable, match=r"no Debian sources.*NNCONFORM_DEBIAN_MIRROR.*install debian-archive"
        ) as error:
            attempt()
        assert "\n" not in str(error.value)
    assert not list(machine.glob("my cache/*/"))


def test_an_old_keyring(machine, monkeypatch):
    (machine / "keyring.gpg").write_text("Debian Archive Automatic Signing Key (11/bullseye)")
    monkeypatch.setenv("NNCONFORM_DEBIAN_MIRROR", "http://example.org/debian")
    with pytest.raises(Unavailable, match=r"too old.*NNCONFORM_DEBIAN_KEYRING"):
        KINDS["armnn-ref"].pending()


@pytest.mark.parametrize(
    ("owner", "name", "value", "why"),
    [
        (sys, "platform", "darwin", "need Linux"),
        (platform, "machine", lambda: "riscv64", "not on riscv64"),
        (shutil, "which", lambda program: None, "apt-get"),
    ],
)
def test_other_machines(machine, monkeypatch, owner, name, value, why):
    monkeypatch.setattr(owner, name, value)
    with pytest.raises(Unavailable, match=why):
        KINDS["armnn-neon"].pending()


@pytest.mark.parametrize(
    ("name", "text", "url"),
    [
        (
            "a.list",
            "deb [arch=amd64] http://example.org/debian/ bookworm main contrib # ours",
            "http://example.org/debian",
        ),
        (
            "a.list",
            f"deb [ signed-by={DEBIAN_KEYS} ] http://example.org/proxy stable main",
            "http://example.org/proxy",
        ),
        (
            "a.sources",
            "Types: deb\nURIs: http://example.org/debian\nSuites: bookworm-security\nComponents: main\n\n"
            "Types: deb-src deb\n# A comment\nuris:\n mirror+file:///mirrors/debian.list\n"
            "Suites: trixie\nComponents: main\n",
            "mirror+file:/mirrors/debian.list",
        ),
        (
            "a.sources",
            "# Ours\n\nTypes: deb\nURIs: http://example.org/other/debian\nSuites: sid\nComponents: main\n"
            "Signed-By: /vendor.gpg\n\n\n# Debian's\n\n"
            f"Types: deb\nURIs: http://example.org/proxy\nSuites: sid\nComponents: main\nSigned-By: {DEBIAN_KEYS}\n",
            "http://example.org/proxy",
        ),
    ],
)
def test_the_mirror_comes_from_the_machine_unless_named(with_keyring, monkeypatch, name, text, url):
    (with_keyring / "sources.list.d" / name).write_text(text)
    assert mirror.find_mirror().url == url
    assert "MB from Debian" in KINDS["armnn-ref"].pending()
    monkeypatch.setenv("NNCONFORM_DEBIAN_MIRROR", "http://example.org/other/")
    assert mirror.find_mirror().url == "http://example.org/other"


def test_sources_that_apt_cannot_read(with_keyring):
    (with_keyring / "sources.list").write_text("nonsense")
    with pytest.raises(Unavailable, match=r"apt cannot read.*Malformed line 1.*NNCONFORM_DEBIAN_MIRROR"):
        mirror.find_mirror()


@pytest.mark.parametrize("slashes", ["", "//"])
@pytest.mark.parametrize("named", [False, True])
def test_a_file_is_fetched_through_a_list_of_mirrors(with_keyring, monkeypatch, named, slashes):
    (with_keyring / "second/pool").mkdir(parents=True)
    (with_keyring / "second/pool/file").write_bytes(b"content")
    mirrors = with_keyring / "debian.list"
    mirrors.write_text(f"copy:{with_keyring}/first\tpriority:1\ncopy:{with_keyring}/second\tpriority:2\n")
    url = f"mirror+file:{slashes}{mirrors}"
    if named:
        monkeypatch.setenv("NNCONFORM_DEBIAN_MIRROR", url)
    else:
        (with_keyring / "sources.list").write_text(f"deb {url} trixie main")
    fetch_file("pool/file", hashlib.sha256(b"content").hexdigest(), with_keyring / "fetched")
    assert (with_keyring / "fetched").read_bytes() == b"content"


def test_an_unreachable_mirror(with_keyring, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("NNCONFORM_DEBIAN_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}/debian")
        with pytest.raises(Unavailable, match=r"cannot download from Debian .*Could not connect.*another mirror"):
            KINDS["armnn-ref"].set_up({}, print)
    assert not list(with_keyring.glob("my cache/*/"))


def test_an_unsigned_mirror_and_a_wrong_digest_are_refused(with_keyring, monkeypatch):
    release = with_keyring / "debian/dists/trixie/Release"
    release.parent.mkdir(parents=True)
    release.write_text("Suite: trixie\n")
    monkeypatch.setenv("NNCONFORM_DEBIAN_MIRROR", f"copy:{with_keyring}/debian")
    with pytest.raises(Unavailable, match="not signed"):
        unpack_packages(["libc6"], "amd64", with_keyring / "root")
    with pytest.raises(Unavailable, match="Hash Sum mismatch"):
        fetch_file("dists/trixie/Release", "0" * 64, with_keyring / "fetched")


def working_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                found.append(process.name)
    return found


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_download_leaves_no_process_and_no_sysroot(with_keyring, monkeypatch, stop):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        monkeypatch.setenv("NNCONFORM_DEBIAN_MIRROR", f"http://127.0.0.1:{silent.getsockname()[1]}/debian")
        # A shell starts background jobs with SIGINT ignored, and Python inherits that.
        script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {SET_UP}"
        with subprocess.Popen([sys.executable, "-c", script]) as process, silent.accept()[0]:
            assert working_in(with_keyring)
            os.kill(process.pid, stop)
            process.wait(10)
            deadline = time.monotonic() + 5
            while working_in(with_keyring) and time.monotonic() < deadline:
                time.sleep(0.02)
            assert not working_in(with_keyring)
    assert KINDS["armnn-ref"].pending()


def test_concurrent_set_ups_after_a_killed_one_build_one_worker(downloaded):
    command = [sys.executable, "-u", "-c", SET_UP]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as killed:
        assert "compiling" in killed.stdout.readline()
        killed.kill()
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    said = "".join(process.communicate()[0] for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert said.count("compiling") == 1
    assert KINDS["armnn-ref"].pending() == ""
    with Worker(KINDS["armnn-ref"].set_up({}, pytest.fail)) as worker:
        worker.start()
        assert worker.version == "23.08"


def test_edited_source_is_compiled_without_a_download(downloaded, monkeypatch):
    monkeypatch.setattr(launch_module, "SOURCES", downloaded)
    (downloaded / "main.cpp").write_text("int main() {}")
    first = KINDS["armnn-ref"].set_up({}, print)
    (downloaded / "main.cpp").write_text("int main() { return 7; }")
    second = KINDS["armnn-ref"].set_up({}, print)
    assert [subprocess.run(launch.command).returncode for launch in (first, second)] == [0, 7]


def test_a_driver_without_a_gpu_gives_way_to_pocl(launch, tmp_path, monkeypatch):
    launch("armnn-opencl")
    (tmp_path / "libOpenCL.so.1").write_text("not a driver")
    monkeypatch.setattr(opencl, "DRIVER_FOLDERS", [str(tmp_path)])
    monkeypatch.setattr(opencl, "_under_loaded_name", lambda driver, say: tmp_path)
    (tmp_path / "libOpenCL.so").symlink_to("libOpenCL.so.1")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    said = []
    assert "POCL_CACHE_DIR" in KINDS["armnn-opencl"].set_up({}, said.append).env
    assert any("runs on PoCL" in line for line in said)


def test_pocl_links_kernels_without_the_machines_libraries(launch, tmp_path):
    env = launch("armnn-opencl").env
    if "POCL_CACHE_DIR" not in env:
        pytest.skip("this machine has a GPU")
    command = ["ld", "--trace", "-shared", "-o", tmp_path / "kernel.so", "-L/usr/lib", "-lm", "-lgcc_s", "-lc"]
    linked = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout.splitlines()
    assert linked
    assert all(file.startswith(env["NNCONFORM_SYSROOT"]) for file in linked)
