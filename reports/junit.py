"""`junit.xml`. It has a test case for each finding and each op or group, as one for each case would make thousands."""

from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from nnconform.conformance.findings.severity import reaches
from nnconform.conformance.results.run import Reported, Run
from nnconform.graph.prose import one_line, plural
from nnconform.reports import wording
from nnconform.reports.matrix import matrix
from nnconform.reports.terminal import finding_lines

MOST_PASSING = 200
"""A target lists at most this many passing test cases, and the rest count as one."""
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(run: Run) -> bytes:
    root = Element("testsuites", name="nnconform", time=f"{run.seconds:.1f}")
    facts = [*run.oracles.items(), *(("command", command) for command in wording.repeat_commands(run))]
    root.append(_suite("nnconform", facts, list(_of_the_run(run))))
    for text, target in run.targets.items():
        facts = [("version", target.version), *(("loosened", loosening) for loosening in wording.loosenings(target))]
        root.append(_suite(text, facts, [] if text in run.against else list(_of_a_target(run, text))))
    for element in (root, *root):
        element.attrib |= {count: str(len(list(element.iter(tag)))) for count, tag in _COUNTS.items()}
    del root.attrib["skipped"]  # Jenkins's xUnit plug-in checks against junit-10.xsd, which has it only for one suite.
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True) + b"\n")


def _suite(name: str, facts: list[tuple[str, str]], cases: list[Element]) -> Element:
    suite = Element("testsuite", name=one_line(name))
    properties = SubElement(suite, "properties")
    properties.extend(Element("property", name=one_line(key), value=one_line(value, 4000)) for key, value in facts)
    for case in cases:
        case.set("classname", one_line(name))
    suite.extend(cases)
    return suite


def _case(name: str, tag: str, text: str, **attributes: str) -> Element:
    case = Element("testcase", name=one_line(name, 800))
    SubElement(case, tag, {key: one_line(value, 800) for key, value in attributes.items()}).text = text
    return case


def _of_the_run(run: Run) -> Iterator[Element]:
    problems = [("could not test", one_line(shortfall, 800)) for shortfall in run.shortfalls()]
    if not problems:
        yield _case("judged enough cases", "system-out", wording.extent(run))
    problems += [("failed check", wording.remark_line(remark)) for remark in run.all_remarks() if remark.fails]
    yield from (_case(f"{kind}: {text}", "error", text, type=kind, message=text) for kind, text in problems)


def _of_a_target(run: Run, target: str) -> Iterator[Element]:
    yield from (_finding(run, entry) for entry in run.reported() if entry.finding.fingerprint.target == target)
    for accepted in (accepted for text, accepted in run.fixed() if text == target):
        yield _case(f"{accepted.title} ({accepted.id})", "system-out", "fixed: it no longer fails")
    passing = list(_passing(run, target).items())
    if rest := passing[MOST_PASSING:]:
        passing[MOST_PASSING:] = [("other groups", sum(count for _, count in rest))]
    yield from (_case(name, "system-out", f"{plural(count, 'case')} passed") for name, count in passing)


def _finding(run: Run, entry: Reported) -> Element:
    """A test's name must not change from run to run, so the severity is in its message."""
    finding, severity = entry.finding, entry.finding.severity
    name, text = f"{finding.title} ({entry.id})", "\n".join(line.plain for line in finding_lines(run, entry))
    if known := finding.known:
        why = f"known defect: {known.reason} {known.link}".rstrip(": ")
        return _case(name, "skipped", text, message=f"{severity}: {why}")
    if not reaches(severity, run.fail_on):
        return _case(name, "skipped", text, message=f"{severity}: below --fail-on {run.fail_on}")
    return _case(name, "failure", text, type=finding.fingerprint.kind, message=f"{severity}: {finding.title}")


def _passing(run: Run, target: str) -> Counter[str]:
    """How many cases passed in each group of the suite, or else with each op. A group or op that failed is left out."""
    if tests := run.tallies[target].tests:
        passed = Counter(group for (group, _), status in sorted(tests.items()) if status == "passed")
        failed = {group for (group, _), status in tests.items() if status == "failed"}
    else:
        standings, passed = matrix(run, target), Counter()
        for (op, _), standing in standings.items():
            passed[op] += standing.passed
        failed = {op for (op, _), standing in standings.items() if standing.finding}
    return Counter({name: count for name, count in passed.items() if count and name not in failed})
