"""A run as terminal text. Nothing here is markup: text from a target or a user stays text."""

from collections.abc import Iterator
from pathlib import Path

from rich.text import Text

from nnconform.conformance.results.run import STATUSES, Reported, Run
from nnconform.graph.prose import one_line, plural, printable
from nnconform.graph.text import case_lines
from nnconform.reports import wording

SHOWN_REASONS = 5


def report(run: Run, out: Path) -> Iterator[Text]:
    for entry in run.new():
        yield Text()
        yield Text.assemble(
            (entry.finding.fingerprint.kind, "bold red"),
            f"  {wording.with_version(run, entry.finding.fingerprint.target)}  ",
            (one_line(entry.finding.title), "bold"),
            f"    {plural(entry.hits, 'hit')}",
        )
        yield Text()
        yield from finding_lines(entry, out)
    yield from _baseline(run)
    yield from _tallies(run)
    yield Text()
    for remark in run.all_remarks():
        line = wording.remark_line(remark)
        yield Text(f"FAILED  {line}", "bold red") if remark.fails else Text(f"note  {line}")
    yield Text(f"{wording.extent(run)}. Results are in {printable(str(out))}")
    for shortfall in run.shortfalls():
        yield Text(f"COULD NOT TEST  {one_line(shortfall, 800)}", "bold yellow")
    if run.reported() or not run.shortfalls():
        yield Text(wording.headline(run), "bold red" if run.exit_code() else "bold green")


def _baseline(run: Run) -> Iterator[Text]:
    if run.known() or run.fixed():
        yield Text()
    for entry in run.known():
        line = one_line(f"{entry.finding.fingerprint.target}: {entry.finding.title}")
        yield Text(f"known  {line}    {plural(entry.hits, 'hit')}", "dim")
    for target, accepted in run.fixed():
        yield Text(f"fixed  {one_line(f'{target}: {accepted.title} ({accepted.id})')}", "green")


def finding_lines(entry: Reported, out: Path = Path()) -> Iterator[Text]:
    """The lines that follow a finding's title. Every line is printable, and indented unless it is empty."""
    finding = entry.finding
    yield from (Text(f"  {printable(line)}") for line in case_lines(finding.case))
    yield Text()
    rows = [
        (", ".join(finding.evidence.confirmed_by), wording.expected(finding), "green"),
        (one_line(finding.fingerprint.target), wording.actual(finding), "red"),
    ]
    width = max(len(who) for who, *_ in rows)
    yield from (Text.assemble(f"  {who:{width}}   ", (what, style)) for who, what, style in rows)
    yield Text()
    passes_on = f"        passes on   {one_line(', '.join(finding.passes_on))}" if finding.passes_on else ""
    yield Text(f"  needs    {wording.needs(finding)}{passes_on}")
    if others := wording.also_in(entry):
        yield Text(f"  also in  {others}")
    if finding.culprit:
        yield Text(f"  culprit  {one_line(finding.culprit.text)}")
    yield Text(f"  replay   {wording.replay_command(entry, out)}")


def _tallies(run: Run) -> Iterator[Text]:
    if not run.targets:
        return
    names = {text: wording.with_version(run, text) for text in run.targets}
    width = max(map(len, names.values()))
    yield Text()
    yield Text(" " * width + "".join(f"{status:>13}" for status in STATUSES), "bold")
    for text, name in names.items():
        yield Text(f"{name:{width}}" + "".join(f"{count:>13,}" for count in run.counts(text).values()))
    for text, target in run.targets.items():
        reasons = run.tallies[text].listed_reasons()
        lines = [f"{count:>8,}  {status}: {one_line(reason, 140)}" for status, reason, count in reasons[:SHOWN_REASONS]]
        if rest := reasons[SHOWN_REASONS:]:
            lines.append(
                f"{sum(count for *_, count in rest):>8,}  for {plural(len(rest), 'more reason')}, in summary.json"
            )
        lines += [f"loosened  {loosening}" for loosening in wording.loosenings(target)]
        if rewrites := run.tallies[text].rewrites:
            commonest = ", ".join(name for name, _ in rewrites.most_common(3))
            lines.append(f"{len(rewrites):>8,}  kinds of rewrite seen in a sample, such as: {one_line(commonest, 140)}")
        if lines:
            yield Text(f"\n{one_line(text)}")
            yield from (Text(line, "dim") for line in lines)
    if run.disputes:
        yield Text("\noracle disputes")
        yield from (Text(f"{count:>8,}  {dispute}", "dim") for dispute, count in run.disputes.most_common())
