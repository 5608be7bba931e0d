"""The one screen that a command ends with, and the lines before it."""

import io
import math
import re
from dataclasses import replace
from pathlib import Path

import pytest
from cases import counting, i32, lone
from report_runs import TARGET, crowded, plain
from rich.console import Console

from nnconform.conformance.campaign.plan import Request
from nnconform.conformance.findings.finding import Accepted
from nnconform.conformance.findings.pattern import Pattern
from nnconform.conformance.results.comparing import compare
from nnconform.conformance.results.tally import Remark
from nnconform.reports.progress import Progress
from nnconform.reports.terminal import difference_report, report

OUT = Path("out")


def finding(name, kind="wrong-value", needs=(), dtypes=(), case=None, **changes):
    """Each name makes a defect of its own."""
    (entry,) = plain().reported()
    fingerprint = replace(entry.finding.fingerprint, kind=kind, pattern=Pattern(((name,),), (), needs, dtypes))
    case = case or lone("Max", counting(2, 3), counting(3))
    fields = {"fingerprint": fingerprint, "own_id": name, "subjects": (name,), "case": case, "reduced": True}
    return replace(entry.finding, evidence=replace(entry.finding.evidence, first_wrong=0), **fields | changes)


def run_of(findings, hits=None):
    run = replace(plain(), findings={one.fingerprint: one for one in findings}, finished=True)
    run.hits.update(dict(zip(run.findings, hits or range(1, len(findings) + 1), strict=True)))
    run.tallies[TARGET].statuses["failed"] = run.hits.total()
    return run


def busy(count):
    """A third of its findings are known."""
    known = [Accepted(f"id-{n}", f"Defect {n}") if n % 3 == 2 else None for n in range(count)]
    return run_of([finding(f"Op{n}", known=known[n]) for n in range(count)])


def overflowing():
    """It has too much of everything, in lines that wrap."""
    run, long = busy(90), "字" * 130
    run.errors = [f"error {n} {long}" for n in range(50)]
    run.remarks = [Remark("", f"remark {n} {long}", fails=n % 2 == 0) for n in range(100)]
    for n in range(40):
        run.include(f"target-{n}", run.targets[TARGET])
    return run


def all_fixed():
    return replace(busy(9), cleared=[(TARGET, Accepted(f"gone-{n}", "Gone")) for n in range(500)])


def rows_of(lines):
    """How many rows they take in a terminal of 120 columns. Each character that is not ASCII fills two."""
    widths = (sum(1 if character.isascii() else 2 for character in line.plain) for line in lines)
    return sum(max(1, math.ceil(width / 120)) for width in widths)


def text_of(lines):
    return "\n".join(line.plain for line in lines)


def hits_in(text):
    return sum(int(count.replace(",", "")) for count in re.findall(r"    ([\d,]+) hits?$", text, re.M))


@pytest.mark.parametrize("make", [lambda: busy(120), overflowing, all_fixed, crowded])
def test_any_run_fits_on_one_screen_and_its_hits_add_up(make):
    run = make()
    lines = report(run, OUT)
    assert rows_of(lines) <= 80
    text = text_of(lines)
    assert f"out/{run.new()[0].case_path}" in text
    assert "nnconform report out --out out --verbose" in text
    assert hits_in(text) == run.hits.total()
    assert ("COULD NOT TEST  error 0" in text) == ("FAILED  remark 0" in text) == bool(run.errors)


def test_what_is_left_out_is_counted():
    text = text_of(report(busy(90), OUT))
    rest = int(re.search(r"^and (\d+) more findings \(\1 high\)", text, re.M)[1])
    assert len(re.findall(r"^high ", text, re.M)) + rest == 60
    assert re.search(r" 0 +0 +0 +60 +0 +0$", text, re.M)
    assert text.endswith("60 new findings, 30 known")


def test_verbose_and_a_replay_of_one_case_leave_nothing_out():
    assert text_of(report(busy(90), OUT, verbose=True)).count("  replay ") == 90
    large = max(crowded().findings.values(), key=lambda found: len(found.case.graph.nodes))
    run, last_node = run_of([large], hits=[1]), f"{large.case.graph.nodes[-1].output} = Max("
    assert last_node not in text_of(report(run, OUT))
    replayed = text_of(report(replace(run, requests=[Request("replay")]), OUT))
    assert last_node in replayed
    assert "--verbose" not in replayed


def test_what_real_models_meet_comes_first():
    ordered = [
        finding("Frequent", needs=("padding",)),
        finding("Seldom"),
        finding("RareNeed", needs=("unsorted axes",)),
        finding("RareType", case=lone("Max", i32([1]), i32([2]))),
        finding("Loud", "crash"),
        finding("Flaky", "flaky"),
        finding("Medium", "rejected-valid"),
        finding("Low", needs=("NaN",)),
        finding("Known", known=Accepted("Known", "Known")),
    ]
    hits = [2, 1, *range(3, 10)]
    for step in (1, -1):
        assert [entry.id for entry in run_of(ordered[::step], hits[::step]).reported()] == [one.id for one in ordered]
    unreduced = run_of([finding("Loud", "crash"), finding("Unreduced", reduced=False)])
    assert [entry.id for entry in unreduced.reported()] == ["Loud", "Unreduced"]


@pytest.mark.parametrize("new", [lambda: busy(120), overflowing])
def test_a_diff_shows_the_graphs_of_the_worst_new_findings_on_one_screen(new):
    old, new = run_of([finding(f"Gone{n}") for n in range(40)]), new()
    sides = (compare(old, new), (old, Path("old")), (new, Path("new")), new.shortfalls())
    lines = difference_report(*sides, verbose=False)
    assert rows_of(lines) <= 80
    assert lines[1].plain.startswith("new  high  wrong-value")
    assert "y0 = Max(x0, x1)" in text_of(lines)
    assert f"replay new/{sides[0].new[0].case_path}" in text_of(lines)
    assert hits_in(text_of(lines)) == new.hits.total() + sum(entry.hits for entry in sides[0].not_retested)
    assert text_of(difference_report(*sides, verbose=True)).count("  replay ") == len(new.reported()) + 40


def test_a_long_run_with_many_findings_does_not_flood_a_log():
    console, run = Console(file=io.StringIO(), soft_wrap=True), run_of([])
    late = finding("Late", "crash")
    findings = [*(finding(f"Op{n}", needs=("NaN",)) for n in range(70)), late]
    with Progress(console, run) as progress:
        for second in range(7200):
            run.seconds = second
            run.findings |= {one.fingerprint: one for one in findings[second : second + 1]}
            progress.update()
    lines = console.file.getvalue().splitlines()
    assert len(lines) < 50
    assert f"found  high    {TARGET}: Late crashes" in lines
    assert int(lines[-1].split()[0]) > 7200 - 300
