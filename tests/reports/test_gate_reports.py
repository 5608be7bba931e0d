"""What each report says of severity, of rules, and of `--against`."""

import json
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from cases import changing, counting, f32, lone

from nnconform.backends.runtime import Intent
from nnconform.reports.files import run_files
from nnconform.reports.terminal import report

RANKS, LONG = lone("Sub", counting(2, 3), counting(3)), lone("Sub", counting(20), counting(20))
NAN = lone("Max", f32([np.nan]), f32([1]))


def reports_of(run):
    files = {
        name: data.decode() for name, data in run_files(run).items() if name.endswith(("md", "ml", "summary.json"))
    }
    return files | {"terminal": "\n".join(line.plain for line in report(run, Path("out")))}


def test_every_report_puts_the_worst_first_and_says_whose_rule_is_broken(run_on):
    run = run_on([NAN, NAN, RANKS], changing("five"))
    high, low = run.new()
    reports = reports_of(run)
    severities = {
        "terminal": r"^(\w+)  wrong-value",
        "summary.json": r'"severity": "(\w+)"',
        "summary.md": r"^\| (high|low) \|",
        "junit.xml": r'<failure [^>]*message="(\w+):',
        "report.html": r'class="badge \w+">(\w+)<',
    }
    for name, pattern in severities.items():
        assert re.findall(pattern, reports[name], re.M) == ["high", "low"], name
        assert reports[name].count("NaN must propagate") == 1, name
    issues = [reports[f"findings/{entry.id}/issue.md"] for entry in (high, low)]
    assert [re.search(r"\| Severity \| (\w+)", issue)[1] for issue in issues] == ["high", "low"]
    assert ["Rule: nnconform's: NaN must propagate" in issue for issue in issues] == [False, True]

    gated = reports_of(replace(run, fail_on="medium"))
    assert gated["terminal"].endswith("2 findings, 1 below --fail-on medium")
    assert ElementTree.fromstring(gated["junit.xml"]).find(".//skipped").get("message") == "low: below --fail-on medium"


def test_a_finding_that_the_makers_intend_says_so(run_on, monkeypatch):
    intent = Intent("its makers align ranks on the left", "Sub.cpp")
    monkeypatch.setattr("nnconform.conformance.findings.finding.intent_of", lambda _: intent)
    for name, text in reports_of(run_on([RANKS], changing("ranks"))).items():
        assert "its makers align ranks on the left (Sub.cpp)" in text, name


def test_against_shows_regressions_and_shared_failures_and_its_commands_carry_it(run_on):
    run = run_on([RANKS, LONG], new := changing("ranks_and_long"), against=(old := changing("ranks")))
    run.fail_on = "high"
    reports = reports_of(run)
    assert reports["terminal"].endswith("1 regression, 1 known")
    assert f"--target {new} --against {old} --fail-on high\n" in reports["terminal"]
    for name in ("summary.md", "report.html", "junit.xml"):
        assert "it also fails on" in reports[name], name
        assert re.search(
            r"nnconform fuzz --target \S+:ranks_and_long --against \S+:ranks --fail-on high", reports[name]
        )
    assert "It is no regression" in reports[f"findings/{run.known()[0].id}/issue.md"]
    summary = json.loads(reports["summary.json"])
    assert [(found["target"], found["known"]) for found in summary["findings"]] == [(new, False), (new, True)]
    assert (list(summary["targets"]), summary["fail_on"]) == ([new, *summary["against"]], "high")


def test_against_shows_fixes_and_support_that_has_shrunk(run_on):
    clip = lone("Clip", f32([1]), min=-5.0, max=-1.0)
    run = run_on([clip, RANKS], changing("declines_ranks"), against=changing("negative_maximum"))
    ((_, fix),) = run.fixed()
    for name, text in reports_of(run).items():
        assert fix.title in text, name
        assert "support has shrunk by 1 case" in text, name
        assert "baseline" not in text.replace("align-items: baseline", "").replace("align: baseline", ""), name
