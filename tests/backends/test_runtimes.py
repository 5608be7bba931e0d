"""Each runtime keeps to its own folder, and its `Runtime` value is complete."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

from nnconform.backends.registry import RUNTIMES, TARGETS
from nnconform.backends.target import BACKENDS

ROOT = Path(__file__).parents[2]
SOURCES = ("app", "backends", "conformance", "generators", "graph", "oracles", "reports")


def files_in(*folders):
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file())
    return [path.relative_to(ROOT) for path in paths if not {"__pycache__", "regressions"} & set(path.parts)]


@pytest.mark.parametrize(("folder", "name"), [("armnn", rb"armnn|arm nn"), ("onert", rb"onert")])
def test_few_files_outside_its_folder_name_a_runtime(folder, name):
    naming = [path for path in files_in(*SOURCES) if re.search(name, (ROOT / path).read_bytes(), re.IGNORECASE)]
    outside = [path for path in naming if not path.is_relative_to(f"backends/{folder}")]
    assert Path("backends/registry.py") in outside
    assert len(outside) <= 3, outside


def test_no_folder_holds_more_than_14_python_files():
    files = files_in(*SOURCES, "benchmarks", "docs", "examples", "tests")
    counts = Counter(path.parent for path in files if path.suffix == ".py")
    assert {folder: count for folder, count in counts.items() if count > 14} == {}


@pytest.mark.parametrize("runtime", RUNTIMES, ids=lambda runtime: next(iter(runtime.kinds)))
def test_a_runtime_has_a_script_and_its_switches_name_real_targets(runtime):
    assert "repro.py.jinja" in {Path(template).name for template in runtime.templates}
    assert all((BACKENDS / template).is_file() for template in runtime.templates)
    assert {switch.variant for kind in runtime.kinds.values() for switch in kind.switches} <= {"", *TARGETS}


def test_no_two_runtimes_share_a_target_name():
    assert max(Counter(name for runtime in RUNTIMES for name in runtime.kinds).values()) == 1


def test_a_worker_for_another_interpreter_stands_alone_on_python_3_8():
    takers = [runtime for runtime in RUNTIMES if any("python" in kind.options for kind in runtime.kinds.values())]
    adapters = [(BACKENDS / runtime.templates[0]).with_name("adapter.py") for runtime in takers]
    for path in [*adapters, *BACKENDS.glob("workers/*.py")]:
        nodes = ast.walk(ast.parse(path.read_text(), feature_version=(3, 8)))
        imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        assert [line for line in imports if re.search(r"\bnnconform\b|^from \.(?!\.workers)", line)] == [], path
