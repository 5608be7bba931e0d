"""Reading a baseline file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast, get_args

from nnconform.backends.registry import target_name
from nnconform.conformance.baseline.standing import Baseline
from nnconform.conformance.findings.finding import Accepted, Entry, Fingerprint
from nnconform.conformance.findings.pattern import ANY_OP, Pattern, op_in
from nnconform.conformance.findings.thresholds import parsed, threshold
from nnconform.conformance.findings.traits import TRAITS
from nnconform.conformance.judge import Kind
from nnconform.graph.casefile import parse_case
from nnconform.graph.documents import (
    check_format,
    entries,
    integers,
    located,
    parse_json,
    parse_toml,
    read_text,
    texts,
    typed,
)
from nnconform.graph.errors import InputError, choose_name
from nnconform.graph.model import STORAGE
from nnconform.graph.ops import opaque
from nnconform.graph.ops.table import OPS

FORMAT = 1
_ID = re.compile(r"[a-z0-9][a-z0-9_.-]{0,99}")
_RANGE = re.compile(r"\s*(\d{1,5})\s*(?:-\s*(\d{1,5})\s*)?")


def load_baseline(path: Path) -> Baseline:
    with located(str(path)):
        return parse_baseline(read_text(path), path.resolve().parent)


def parse_baseline(text: str, folder: Path = Path()) -> Baseline:
    """The file lies in `folder`."""
    if not (document := parse_toml(text)):
        return Baseline()
    check_format("a baseline", document, FORMAT)
    fields = entries(document, ("format",), ("known", "supported"))
    known = []
    for position, table in enumerate(typed("known", fields.get("known", []), list), start=1):
        with located(f"entry {position}"):
            known.append(_entry(table, folder))
    supported: dict[str, set[tuple[str, int]]] = {}
    for name, groups in typed("supported", fields.get("supported", {}), dict).items():
        with located(f"supported.{name}"):
            tests = supported.setdefault(target_name(name), set())
            for group, ranges in typed("it", groups, dict).items():
                tests.update((group.lower(), number) for number in _numbers(typed(group, ranges, str)))
    return Baseline(tuple(known), supported)


def _entry(table: Any, folder: Path) -> Entry:
    fields = entries(table, ("id", "target", "kind", "title", "patterns", "case"), ("reason", "link", "passing"))
    words = {key: typed(key, value, str) for key, value in fields.items() if key not in ("patterns", "passing")}
    if not _ID.fullmatch(id_ := words["id"].strip().lower()):
        raise InputError(f"an id names a folder, so it is up to 100 letters, digits, - and _, not {id_[:120]!r}")
    target, kind = target_name(words["target"]), _kind(words["kind"])
    fingerprints = tuple(_fingerprint(target, kind, pattern) for pattern in typed("patterns", fields["patterns"], list))
    if not fingerprints:
        raise InputError("patterns must not be empty")
    with located("case"):
        case = parse_case(parse_json(words["case"]), folder)
    with located("passing"):
        passing = tuple(parse_case(parse_json(text), folder) for text in texts("it", fields.get("passing", [])))
    accepted = Accepted(id_, words["title"], words.get("reason", ""), words.get("link", ""))
    return Entry(accepted, fingerprints, case, passing)


def _kind(text: Any) -> Kind:
    return cast(Kind, choose_name("kind", typed("kind", text, str), get_args(Kind)))


def _fingerprint(target: str, kind: Kind, table: Any) -> Fingerprint:
    fields = entries(table, ("ops",), ("links", "needs", "dtypes", "message", "kind", "culprit", "intended", "spares"))
    ops = tuple(map(_ops, texts("ops", fields["ops"])))
    links = [integers("a link", link) for link in typed("links", fields.get("links", []), list)]
    if not ops or any(len(link) != 2 or not 0 <= link[0] < link[1] < len(ops) for link in links):
        raise InputError("a pattern has at least one node, and a link is the positions of a node and a later one")
    needs = tuple(map(_need, texts("needs", fields.get("needs", []))))
    dtypes = tuple(choose_name("dtype", name, STORAGE) for name in texts("dtypes", fields.get("dtypes", [])))
    pattern = Pattern(ops, tuple((source, reader) for source, reader in links), needs, dtypes)
    message, passes = typed("message", fields.get("message", ""), str), texts("culprit", fields.get("culprit", []))
    intended = typed("intended", fields.get("intended", ""), str)
    spares = _ops(typed("spares", fields["spares"], str)) if "spares" in fields else ()
    return Fingerprint(target, _kind(fields.get("kind", kind)), message, pattern, tuple(passes), "", intended, spares)


def _need(text: str) -> str:
    return threshold(*size) if (size := parsed(text.strip().lower())) else choose_name("trait", text, TRAITS)


def _ops(text: str) -> tuple[str, ...]:
    if opaque.NAME.fullmatch(op_in(text.strip())):
        return (text.strip(),)
    return tuple(choose_name("op", op, (*OPS, *ANY_OP)) for op in text.split("|"))


def _numbers(ranges: str) -> Iterator[int]:
    for part in filter(str.strip, ranges.split(",")):
        if not (match := _RANGE.fullmatch(part)) or int(match[1]) > int(match[2] or match[1]):
            raise InputError(f"{part.strip()[:40]!r} is neither a number such as 7 nor a range such as 0-12")
        yield from range(int(match[1]), int(match[2] or match[1]) + 1)
