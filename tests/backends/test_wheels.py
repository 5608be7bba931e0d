"""`version=` installs real releases. The tests of set-up itself use an index of their own."""

import socket
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from cases import counting, lone

from nnconform.backends.registry import parse
from nnconform.backends.target import Unavailable
from nnconform.backends.wheels import Needs, Wheel
from nnconform.graph.errors import InputError

TINY = Wheel("tiny", [Needs("<1", python="<3", packages=[]), Needs(packages=[])])


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, and an index that has only release 1.0 of `tiny`."""
    (page := tmp_path / "index/tiny").mkdir(parents=True)
    (page / "index.html").write_text('<a href="tiny-1.0-py3-none-any.whl">1.0</a>')
    with zipfile.ZipFile(page / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('tiny 1.0')")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    monkeypatch.setenv("UV_DEFAULT_INDEX", page.parent.as_uri())
    monkeypatch.setenv("UV_NO_CACHE", "1")
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("NNCONFORM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def installed(version, say=print):
    python = TINY.launch("tiny", bytes, {"version": version}, say).command[0]
    return subprocess.check_output([python, "-c", "import tiny"], text=True).strip()


@pytest.mark.parametrize(("name", "version"), [("ort", "1.18.1"), ("litert", "1.2.0"), ("onert", "0.1.0")])
def test_a_release_runs_and_says_its_version(runner_for, name, version):
    runner = runner_for(f"{name},version={version}")
    assert (runner.target.version, runner.examine(lone("Neg", counting(2))).status) == (version, "passed")


@pytest.mark.parametrize(
    ("options", "why"),
    [("version=latest", "not 'latest'"), ("version=1.*", "one release"), ("python=python3,version=1", "with python=")],
)
def test_bad_input_is_refused_before_any_set_up(options, why):
    with pytest.raises(InputError, match=why):
        parse(f"ort,{options}")


def test_jobs_that_start_at_once_install_once(cache):
    said = []
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(installed, ["1.0"] * 3, [said.append] * 3)) == ["tiny 1.0"] * 3
    assert said.count("installing tiny==1.0 into the cache") == 1


def test_the_pins_of_the_users_own_environment_do_not_apply(cache, tmp_path, monkeypatch):
    (pins := tmp_path / "constraints.txt").write_text("tiny==2.0")
    monkeypatch.setenv("UV_CONSTRAINT", str(pins))
    monkeypatch.setenv("UV_OVERRIDE", str(pins))
    assert installed("1.0") == "tiny 1.0"


@pytest.mark.parametrize(("version", "why"), [("2.0", "no version of tiny==2.0"), ("0.9", "cannot set up Python <3")])
def test_a_release_that_cannot_be_had_leaves_no_environment(cache, version, why):
    with pytest.raises(Unavailable, match=why):
        installed(version)
    assert [path.suffix for path in cache.iterdir()] == [".lock"]


def test_an_index_that_is_down_is_named_and_tried_again_later(cache, monkeypatch):
    with socket.socket() as deaf, monkeypatch.context() as down:
        deaf.bind(("127.0.0.1", 0))
        down.setenv("UV_DEFAULT_INDEX", address := f"http://127.0.0.1:{deaf.getsockname()[1]}")
        down.setenv("UV_HTTP_RETRIES", "0")
        with pytest.raises(Unavailable, match=f"cannot install tiny==1.0: .*{address}"):
            installed("1.0")
    assert installed("1.0") == "tiny 1.0"
