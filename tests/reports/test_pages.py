import shlex
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from cases import counting, lone, unruly
from markdown_it import MarkdownIt
from report_runs import HOSTILE, SHOWN, TARGET, TRACKER, hostile, plain, trusted

from nnconform.cli import cli
from nnconform.conformance.campaign.plan import Request
from nnconform.conformance.findings.finding import Accepted
from nnconform.conformance.results.run import Run
from nnconform.conformance.results.tally import Remark
from nnconform.reports.files import run_files
from nnconform.reports.html.page import page_files
from nnconform.reports.junit import MOST_PASSING
from nnconform.reports.terminal import report
from nnconform.reports.wording import repeat_commands, web_address


def junit_of(run):
    """Each test case with how it ended, once every count has been checked."""
    root = ElementTree.fromstring(page_files(run)["junit.xml"])
    for element in (root, *root):
        cases = list(element.iter("testcase"))
        ends = [case[0].tag for case in cases]
        counts = [len(cases), ends.count("failure"), ends.count("error"), ends.count("skipped")]
        keys = ("tests", "failures", "errors", "skipped")[: 3 if element is root else 4]
        assert [int(element.get(key)) for key in keys] == counts[: len(keys)]
    ended = {case.get("name"): case[0].tag.replace("system-out", "passed") for case in root.iter("testcase")}
    assert bool({"failure", "error"} & set(ended.values())) == bool(run.exit_code())
    return ended


def test_junit_follows_the_verdict():
    run = plain()
    (entry,) = run.new()
    name = f"{entry.finding.title} ({entry.id})"
    assert junit_of(run) == {"judged enough cases": "passed", name: "failure", "Neg": "passed"}

    refused = replace(entry.finding, fingerprint=replace(entry.finding.fingerprint, kind="rejected-valid"))
    for fail_on, end in (("medium", "failure"), ("high", "skipped")):
        gated = replace(run, findings={refused.fingerprint: refused}, fail_on=fail_on)
        assert junit_of(gated)[f"{refused.title} ({entry.id})"] == end

    run.findings = {entry.finding.fingerprint: replace(entry.finding, known=Accepted(entry.id, entry.finding.title))}
    run.cleared, run.remarks = [(TARGET, Accepted("gone", "Gone"))], [Remark("", "only a note")]
    assert junit_of(run) == {"judged enough cases": "passed", name: "skipped", "Gone (gone)": "passed", "Neg": "passed"}

    run.remarks.append(Remark("", "support shrank", fails=True))
    assert junit_of(run)["failed check: support shrank"] == "error"


def test_junit_has_a_case_for_each_group_of_the_suite_up_to_a_limit():
    run = replace(plain(), findings={})
    tests = run.tallies[TARGET].tests
    tests |= {("a", n): "passed" for n in range(5000)} | {("b", 0): "passed", ("b", 1): "failed"}
    tests["c", 0] = "unsupported"
    assert list(junit_of(run)) == ["judged enough cases", "a"]
    tests |= {(f"file {n}", 0): "passed" for n in range(5000)}
    assert len(junit_of(run)) == MOST_PASSING + 2


def test_a_run_that_judged_nothing_passes_on_no_page(run_on):
    for run in (Run(), run_on([lone("Neg", counting(2))], unruly("supports_nothing"))):
        pages = page_files(run)
        assert set(junit_of(run).values()) == {"error"}
        assert pages["summary.md"].startswith(b"## nnconform could not test: no verdict\n")
        assert b"<title>Could not test: no verdict" in pages["report.html"]


def test_hostile_text_stays_text_in_xml_and_in_the_terminal():
    run = hostile()
    assert junit_of(run)[f"{SHOWN} (a)"] == "skipped"
    assert SHOWN in ElementTree.fromstring(run_files(run)["junit.xml"]).find(".//failure").text
    for shown in (report(run, Path("out")), report(trusted(run), Path("out"), verbose=True)):
        assert all(line.plain.isprintable() for line in shown)


def markdown_of(run):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(page_files(run)["summary.md"].decode())
    return [leaf for token in tokens for leaf in token.children or [token]]


@pytest.mark.parametrize("text", [HOSTILE, "# a", "1. b\n\n---", "</table><!--"], ids=range(4))
def test_hostile_text_stays_text_in_markdown(text):
    tokens, tame = markdown_of(hostile(text)), markdown_of(hostile("two words"))
    assert [token.type for token in tokens] == [token.type for token in tame]
    assert [token.attrs["href"] for token in tokens if token.type == "link_open"] == [web_address(TRACKER)]
    assert (SHOWN if text == HOSTILE else " ".join(text.split())) in [token.content for token in tokens]


@pytest.mark.parametrize("link", ["javascript:alert(1)", " JavaScript:x//https://a", "data:text/html,a", "//a", "a"])
def test_only_web_addresses_become_links(link):
    assert web_address(link) == ""


def test_the_job_summary_fits_on_github():
    run = plain()
    run.cleared = [(TARGET, Accepted(str(n), "😀" * 1000, "<" * 1000)) for n in range(300)]
    summary = page_files(run)["summary.md"]
    assert len(summary) < 1 << 20
    assert "y0 = Max(x0, x1)" in summary.decode()
    assert summary.endswith(b"The rest is in `report.html`.\n")


def test_the_printed_command_asks_for_the_same_run():
    asked = Request("fuzz", ("ort", "onnx:a b.py:f"), 0, 500, None, (2, 5), ("Add", "Mul"), ("int32",), (), (2, 3), "b")
    asked = replace(asked, against="ort,level=basic", without=("nan", "empty"))
    (command,) = repeat_commands(Run([asked], fail_on="high"))
    _, name, *arguments = shlex.split(command)
    parsed = cli.commands[name].make_context(name, arguments).params
    assert Request(name, **{key: parsed[key] for key in vars(asked) if key in parsed}) == asked
    assert (parsed["baseline"], parsed["fail_on"]) == (Path("b"), "high")

    shards = [Request("fuzz", ("ort",), 1, seconds=90.0, shard=(n, 2)) for n in (1, 2)]
    assert repeat_commands(Run(shards, merged=True)) == ["nnconform fuzz --target ort --seed 1 --time 90s"]
    suite = Request("suite", ("ort",), selection=("--quick", "case files 12ab", "-k Add or Mul"))
    assert repeat_commands(Run([suite])) == [
        "nnconform suite --quick -k 'Add or Mul' --target ort  # with case files 12ab"
    ]
