"""The pages that report on a whole run: `report.html`, `junit.xml` and `summary.md`."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

import jinja2

from nnconform.conformance.findings.finding import Finding
from nnconform.conformance.findings.traits import TRAITS
from nnconform.conformance.results.run import STATUSES, Run
from nnconform.graph.model import DTYPES, Graph
from nnconform.graph.ops.table import OPS
from nnconform.graph.prose import one_line, plural, printable
from nnconform.graph.text import case_lines
from nnconform.graph.validity import with_true_shapes
from nnconform.reports import matrix, wording
from nnconform.reports.html import alignment, drawing, heat_map
from nnconform.reports.job_summary import job_summary
from nnconform.reports.junit import junit
from nnconform.reports.public import public


def page_files(run: Run) -> dict[str, bytes]:
    run = public(run)
    return {
        "report.html": _template().render(run=run).encode(),
        "junit.xml": junit(run),
        "summary.md": job_summary(run),
    }


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["thousands"] = "{:,}".format
    environment.globals |= {"wording": wording, "drawing": drawing, "heat_map": heat_map, "matrix": matrix}
    environment.globals |= {"alignments": alignment.alignments, "case_lines": case_lines, "as_it_failed": _as_it_failed}
    environment.globals |= {"STATUSES": STATUSES, "TRAITS": TRAITS, "DTYPES": DTYPES, "OPS": OPS}
    environment.globals |= {"one_line": one_line, "plural": plural, "version": version("nnconform")}
    return environment.get_template("report.html.jinja")


def _shown(value: object) -> object:
    """Make a string printable, as HTML escaping leaves control characters and lone surrogates alone.

    A macro's output is not a plain `str`, and has been through this already.
    """
    return printable(value) if type(value) is str else value


def _as_it_failed(finding: Finding) -> Graph:
    """The graph with the sizes of the run that failed, because a dynamic size differs between runs."""
    graph = finding.case.graph
    return with_true_shapes(graph, finding.case.runs[finding.evidence.run]) if graph.dynamic else graph
