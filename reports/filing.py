"""The files for a bug report on a finding: `issue.md`, and the programs from its runtime's templates."""

import math
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from nnconform.backends import literals
from nnconform.backends.native.qemu import cpu_setting
from nnconform.backends.registry import kind_of, runtime_of
from nnconform.backends.target import BACKENDS, EMULATED_PACE
from nnconform.backends.worker import thread_settings
from nnconform.conformance.findings.finding import Finding
from nnconform.conformance.results.run import Reported, Run
from nnconform.conformance.runner import FLAKY_ATTEMPTS
from nnconform.graph import bulk
from nnconform.graph.casefile import format_case
from nnconform.graph.formats.onnx.writer import to_onnx
from nnconform.graph.formats.tflite.writer import to_tflite
from nnconform.graph.limits import work_of
from nnconform.graph.model import Graph
from nnconform.graph.prose import one_line, printable
from nnconform.graph.text import case_lines
from nnconform.graph.validity import defects
from nnconform.reports import wording
from nnconform.reports.public import ELIDED, path_shortener, public
from nnconform.reports.repro.answers import answers
from nnconform.reports.repro.onnx_source import onnx_source
from nnconform.reports.repro.source import Source, Unreadable, expected_source, inputs_source
from nnconform.reports.repro.tflite_source import tflite_source

PRIVATE_FILE = "private-values.txt"
MOST_PASTED = 50_000
"""`issue.md` quotes a program of at most this many characters. GitHub takes 65,536 for the whole text."""
PATIENCE = 6
"""Unless the defect is a hang, a script waits this many of the run's timeouts, as a debug build is slow.

For a large graph it also waits as long as an emulator may take.
"""

_FORMS: Mapping[str, Callable[[Graph], bytes]] = {"onnx": to_onnx, "tflite": to_tflite}
_SOURCES: Mapping[str, Callable[[bytes, literals.Withheld], Source]] = {"onnx": onnx_source, "tflite": tflite_source}
_FILTERS: Sequence[Callable[..., object]] = (
    literals.literal, literals.comment, wording.markdown, literals.code_block, one_line,
    printable, format_case, literals.names_in,
)  # fmt: skip
_VALUE_FILTERS: Sequence[Callable[[Any, literals.Withheld], str]] = (
    inputs_source, expected_source, literals.packed, literals.cpp_numbers, literals.json_as_python,
)  # fmt: skip
"""A template writes values only through these, which withhold those that are private or too many."""


def filing_files(run: Run) -> dict[str, bytes]:
    shown = public(run)
    typed = dict(zip(shown.targets, run.targets, strict=True))
    return {
        f"findings/{entry.id}/{name}": data
        for entry in shown.reported()
        for name, data in _files(shown, entry, typed[entry.finding.fingerprint.target]).items()
    }


def _files(run: Run, entry: Reported, typed_target: str) -> bulk.Files:
    """If a template fails, its file holds the error instead, so that the run's results are never lost."""
    finding = entry.finding
    about = {"run": run, "finding": finding, "kind": finding.fingerprint.kind, "case": finding.case}
    withheld = literals.Withheld(bool(finding.case.graph.private))
    try:
        texts = _programs(run, finding, typed_target, about, withheld)
    except Exception as error:
        texts = {"repro.py": _render("unwritten.py.jinja", why=one_line(path_shortener(run)(repr(error))))}
    name, program = next(iter(texts.items()))
    try:
        has_values = bool(withheld.files)
        issue = _render("issue.md.jinja", **about, entry=entry, name=name, program=program, has_values=has_values)
    except Exception as error:
        issue = f"nnconform could not write this report: {wording.markdown(path_shortener(run)(repr(error)))}\n"
    return withheld.files | {name: text.encode() for name, text in {**texts, "issue.md": issue}.items()}


def _programs(
    run: Run, finding: Finding, typed_target: str, about: Mapping[str, Any], withheld: literals.Withheld
) -> dict[str, str]:
    """Return the files by name, with the one to paste first. `typed_target` keeps its absolute paths."""
    target, kind, graph = run.targets[finding.fingerprint.target], finding.fingerprint.kind, finding.case.graph
    runtime, form = runtime_of(target.name), kind_of(target.name).form
    has_threads = "threads" in kind_of(target.name).options
    context = {
        **about,
        **runtime.helpers,
        "options": target.options,
        "facts": target.facts,
        "threads": int(thread_settings(target.options, finding.case).get("threads", 1)) if has_threads else 1,
        "withheld": withheld,
        "target_checksum": zlib.crc32(ascii(typed_target).encode()),
        "names_no_path": typed_target == finding.fingerprint.target,
        "path_options": re.findall(r",([^,=]+)=[^,]*/", typed_target.lower()),
        "form": form,
        "model": _FORMS[form](graph) if form else b"",
        "source_of": lambda model: _source(form, model, withheld),
        "dtypes": {type_.dtype for type_ in graph.types.values()},
        "answers": answers(finding.case, target),
        "on_refusal": "FIXED" if defects(graph) else "SHOWS" if kind in ("rejected-valid", "flaky") else "CANNOT_RUN",
        "repeats": FLAKY_ATTEMPTS if kind == "flaky" else 1,
        "timeout": math.ceil(target.timeout * (1 if kind == "hang" else PATIENCE))
        + int(work_of(finding.case) / EMULATED_PACE),
    }
    files = {Path(template).stem: _render(template, **context) for template in runtime.templates}
    if graph.private:
        files[PRIVATE_FILE] = _render("private.txt.jinja", **context, name=next(iter(files)))
    return files


def _source(form: str, model: bytes, withheld: literals.Withheld) -> Source | None:
    """Without a source, the script packs the model. A private one may hold the user's values in any of its parts."""
    if not form or withheld.is_private:
        return None
    try:
        return _SOURCES[form](model, withheld)
    except (Unreadable, UnicodeDecodeError):
        return None


def _findable(path: str) -> str:
    """If the folders of a path were left out, keep only the name of the file."""
    return Path(path).name if path.startswith(ELIDED) else path


def _withholding(write: Callable[[Any, literals.Withheld], str]) -> Callable[..., str]:
    return jinja2.pass_context(lambda context, value: write(value, context["withheld"]))


def _render(template: str, /, **context: Any) -> str:
    return _environment().get_template(template).render(context)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).with_name("repro") / "templates", BACKENDS]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals |= {"wording": wording, "case_lines": case_lines, "version": version("nnconform")}
    environment.globals |= {"cpu_setting": cpu_setting}
    environment.globals |= {"MOST_PASTED": MOST_PASTED, "PRIVATE_FILE": PRIVATE_FILE, "VALUES_FOLDER": bulk.FOLDER}
    environment.filters |= {function.__name__: function for function in _FILTERS} | {"findable": _findable}
    environment.filters |= {function.__name__: _withholding(function) for function in _VALUE_FILTERS}
    return environment
