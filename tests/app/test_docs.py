import contextlib
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from cases import ROOT, counting, lone

from nnconform import load_case
from nnconform.backends import registry
from nnconform.cli import cli
from nnconform.conformance.baseline.file import parse_baseline
from nnconform.conformance.findings.finding import id_of
from nnconform.graph.formats.tflite.writer import to_tflite
from nnconform.settings import load_settings

SHORTER = {
    r" --(time|cases|min-judged|seed) \S+": "",
    "^nnconform fuzz": "nnconform fuzz --cases 60 --seed 1 --ops Abs --nodes 1 --dtypes float32 --size small",
    "^nnconform suite": "nnconform suite --quick -k Neg",
}
"""The README's commands take minutes. Those of the manual run as they are written."""
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]


def test_the_table_of_ops_is_current(runner_for):
    runner_for("armnn-opencl")
    assert (
        subprocess.check_output([sys.executable, ROOT / "docs/op_table.py"], text=True)
        == (ROOT / "docs/ops.md").read_text()
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    text = page.read_text()
    links = [page.parent / link for link in re.findall(r"\]\(([\w/.]+\.md)", text)]
    folders = "app|backends|benchmarks|conformance|generators|graph|oracles|reports"
    sources = [ROOT / path for path in re.findall(rf"[` ]((?:{folders})/[\w/]+\.(?:py|h))", text)]
    assert [path for path in links + sources if not path.exists()] == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_sections_that_a_page_links_to_exist(page):
    links = re.findall(r"\]\(([\w/.]+\.md)?#([^)]*)\)", page.read_text())
    assert [(to, anchor) for to, anchor in links if anchor not in anchors_of(page.parent / (to or page.name))] == []


def test_the_readme_lists_every_page():
    rows = re.findall(r"^\| \[.*?\]\((docs/\w+\.md)\)", (ROOT / "README.md").read_text(), re.M)
    assert sorted(ROOT / row for row in rows) == MANUAL


def test_every_command_and_flag_is_documented():
    names = {f"nnconform {name}" for name in cli.commands}
    names |= {flag for command in cli.commands.values() for param in command.params for flag in param.opts}
    text = (ROOT / "docs/commands.md").read_text()
    assert [name for name in names if name.startswith(("-", "nnconform")) and not re.search(f"`{name}[` ]", text)] == []


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def commands_in(page):
    """Each example, with the exit codes that its comment allows. Without a comment, it must exit 0."""
    pattern = r"^((?:nnconform|pytest|python) .*?)(?: +# exit (.*))?$"
    lines = re.findall(pattern, "".join(blocks(page.name, "sh")), re.M)
    return [(line, [int(code) for code in (codes or "0").split(" or ")]) for line, codes in lines]


@pytest.mark.parametrize("page", [page for page in MANUAL if commands_in(page)], ids=lambda page: page.name)
def test_the_commands_of_the_manual_run_as_written(page, shell):
    write_what_the_reader_has(shell.folder)
    printed = ""
    for line, codes in commands_in(page):
        words = [path for word in shlex.split(line) for path in expanded(word, shell.folder)]
        if re.search("prefix=|via=", line):  # They need the reader's build or board.
            assert registry.parse(cli.commands[words[1]].make_context("", words[2:]).params["targets"][0])
            continue
        status, stdout, stderr = outcome_of(shell, *words)
        assert status in codes, line + stdout + stderr
        assert "Traceback" not in stderr
        printed += stdout
    shown = "".join(blocks(page.name, "text")).splitlines()
    assert [line for line in shown if line not in printed] == []


def expanded(word, folder):
    return [str(path.relative_to(folder)) for path in folder.glob(word)] if "*" in word else [word]


def test_the_commands_of_the_readme_run(shell, runner_for):
    runner_for("armnn-neon")
    write_what_the_reader_has(shell.folder)
    lines = re.findall(r"^(?:    )?(nnconform (\w+) [^[\n]*)$", (ROOT / "README.md").read_text(), re.M)
    assert lines
    for line, command in lines:
        if command in cli.commands:
            status, stdout, stderr = outcome_of(shell, *shortened(line))
            assert status in ((0,) if "--baseline" in line else (0, 1)), stdout + stderr
            assert "Traceback" not in stderr


def shortened(line):
    for pattern, shorter in SHORTER.items():
        line = re.sub(pattern, shorter, line)
    return shlex.split(line, comments=True)


def outcome_of(shell, program, *arguments):
    if program == "nnconform":
        return shell.run(*arguments), shell.stdout, shell.stderr
    command = [sys.executable, *(() if program == "python" else ("-m", program)), *arguments]
    done = subprocess.run(command, cwd=shell.folder, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def write_what_the_reader_has(folder):
    (folder / "my_runtime.py").write_text(blocks("plugins.md", "python")[0])
    with contextlib.chdir(folder):
        exec(blocks("guide.md", "python")[0], {})
    case = lone("Relu", counting(2, 3))
    (folder / "model.tflite").write_bytes(to_tflite(case.graph))
    np.savez(folder / "inputs.npz", **case.runs[0])


def test_the_example_baseline_and_settings_load(tmp_path):
    (entry,) = parse_baseline(blocks("formats.md", "toml")[0]).entries
    assert entry.accepted.id == id_of("armnn-neon", entry.fingerprints[0], entry.case)
    (tmp_path / "nnconform.toml").write_text(blocks("commands.md", "toml")[0])
    assert load_settings(tmp_path, cli.commands).by_command["fuzz"]["seconds"] == 600


def test_the_example_case_loads(tmp_path):
    (tmp_path / "case.json").write_text(blocks("formats.md", "json")[0])
    assert [node.op for node in load_case(tmp_path / "case.json").graph.nodes] == ["Add", "ReduceSum"]


NATIVE = [
    page
    for page in sorted(ROOT.glob("docs/defects/*/issue.md"))
    if re.search(r"Runtime \| (ort|litert|tflite-converter) ", page.read_text())
]


@pytest.mark.parametrize("report", NATIVE, ids=lambda report: report.parent.name)
def test_the_script_of_a_listed_defect_shows_it(report):
    script = report.with_name("repro.py")
    assert script.read_text() in report.read_text()
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "The defect shows.")
