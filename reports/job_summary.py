"""`summary.md`, for the summary of a CI job."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from nnconform.conformance.findings.finding import Accepted
from nnconform.conformance.findings.severity import SEVERITIES
from nnconform.conformance.results.run import STATUSES, Reported, Run
from nnconform.graph.prose import plural
from nnconform.reports import wording
from nnconform.reports.terminal import finding_lines
from nnconform.reports.wording import markdown

MOST_BYTES = 1_000_000
"""GitHub drops a summary of more than 1 MiB."""
FINDINGS_IN_FULL = 10


def job_summary(run: Run) -> bytes:
    lines = [f"{line}\n".encode() for line in _lines(run)]
    kept = [line for line, total in zip(lines, accumulate(map(len, lines)), strict=True) if total <= MOST_BYTES]
    return b"".join(kept) + b"\nThe rest is in `report.html`.\n" * (len(kept) < len(lines))


def _lines(run: Run) -> Iterator[str]:
    """The most important lines come first. Code is indented, because a target's text could end a fenced block."""
    yield f"## nnconform {wording.VERDICTS[run.exit_code()].lower()}: {wording.headline(run).lower()}"
    yield f"\n{wording.extent(run)}.\n"
    yield from (f"- **Could not test:** {markdown(shortfall)}" for shortfall in run.shortfalls())
    for remark in sorted(run.all_remarks(), key=lambda remark: not remark.fails):
        yield f"- **{'Failed' if remark.fails else 'Note'}:** {markdown(wording.remark_line(remark))}"
    counts = [[markdown(wording.with_version(run, text)), *wording.target_counts(run, text)] for text in run.tallies]
    yield from _table("Targets", ["Target", *map(str.capitalize, (*STATUSES, *SEVERITIES))], counts)
    new = [_new(entry) for entry in run.new()]
    yield from _table(wording.new_heading(run), ["Severity", "Finding", "Target", "Kind", "Hits"], new)
    for entry in run.new()[:FINDINGS_IN_FULL]:
        finding = entry.finding
        yield f"\n#### {markdown(f'{finding.fingerprint.target}: {finding.title}')} ({finding.severity})\n"
        yield from (f"  {line.plain}".rstrip() for line in finding_lines(run, entry))
    if rest := new[FINDINGS_IN_FULL:]:
        yield f"\n`report.html` has {plural(len(rest), 'more finding')} in full."
    fixed = [_accepted(accepted, target) for target, accepted in run.fixed()]
    yield from _table("Fixed", ["Finding", "Target", "Reason"], fixed)
    known = [
        [finding.severity, *_accepted(finding.known, finding.fingerprint.target), entry.hits]
        for entry in run.reported()
        if (finding := entry.finding).known
    ]
    yield from _table("Known findings", ["Severity", "Finding", "Target", "Reason", "Hits"], known)
    loosened = [
        [markdown(text), markdown(rule)] for text, info in run.targets.items() for rule in wording.loosenings(info)
    ]
    yield from _table("Loosened rules", ["Target", "Rule"], loosened)
    if commands := wording.repeat_commands(run):
        yield "\n### To repeat this run\n"
        yield from (f"    {command}" for command in commands)


def _new(entry: Reported) -> list[str | int]:
    finding, fingerprint = entry.finding, entry.finding.fingerprint
    return [finding.severity, markdown(finding.title), markdown(fingerprint.target), fingerprint.kind, entry.hits]


def _accepted(accepted: Accepted, target: str) -> list[str | int]:
    address = wording.web_address(accepted.link)
    link = f"[link]({address.replace('&', '&amp;')})" if address else markdown(accepted.link)
    return [markdown(accepted.title), markdown(target), f"{markdown(accepted.reason)} {link}".strip()]


def _table(title: str, heads: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    if rows:
        yield f"\n### {title}\n"
        rule = ["--:" if isinstance(cell, int) else "---" for cell in rows[0]]
        for row in (heads, rule, *rows):
            yield f"| {' | '.join(f'{cell:,}' if isinstance(cell, int) else str(cell) for cell in row)} |"
