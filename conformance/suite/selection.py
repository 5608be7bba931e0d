"""Which cases of the suite a run is to judge, and in which blocks."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nnconform.conformance.without import is_left_out
from nnconform.generators.suite.groups import SuiteCase, fixed_cases
from nnconform.graph.casefile import load_case
from nnconform.graph.errors import InputError

OWN = "own"
"""The group of the user's case files. Their numbers move as files come and go, so no baseline records them."""
MAX_CASE_FILES = 10_000
_FEWEST_BLOCKS, _SMALLEST_BLOCK, _LARGEST_BLOCK = 16, 25, 400


@dataclass(frozen=True)
class Selection:
    blocks: Sequence[Sequence[SuiteCase]]
    """One process runs a block in order, and uses nothing that another block has shown. So the findings do not
    depend on how blocks are shared among jobs and shards."""
    words: tuple[str, ...]
    """The flags that chose the cases. They hold no path, so they are the same on every shard's machine."""

    @property
    def cases(self) -> list[SuiteCase]:
        return [case for block in self.blocks for case in block]


def select(
    quick: bool, keyword: str | None, case_dirs: Sequence[Path], shard: tuple[int, int], without: Sequence[str] = ()
) -> Selection:
    files = {path.resolve(): name for folder in case_dirs for path, name in _case_files(folder).items()}
    # Reading them all now refuses a bad one before anything has run.
    digest = hashlib.sha256(b"".join(load_case(path).digest for path in files)).hexdigest()[:12]
    own = [SuiteCase(OWN, number, files[path], partial(load_case, path)) for number, path in enumerate(files)]
    cases, words = [*fixed_cases(quick), *own], ["--quick"] * quick + [f"case files {digest}"] * bool(files)
    if keyword := (keyword or "").strip():
        cases, words = _matching(keyword, cases), [*words, f"-k {keyword}"]
    if without and not (cases := [case for case in cases if not is_left_out(case.build(), without)]):
        raise InputError(f"--without {','.join(without)} leaves out every case that was selected")
    size = min(max(-(-len(cases) // _FEWEST_BLOCKS), _SMALLEST_BLOCK), _LARGEST_BLOCK)
    blocks = [cases[start : start + size] for start in range(0, len(cases), size)]
    if shard[1] > len(blocks):
        raise InputError(f"these {len(cases):,} cases fill at most {len(blocks)} shards, not {shard[1]}")
    return Selection(blocks[shard[0] - 1 :: shard[1]], tuple(words))


def _case_files(folder: Path) -> dict[Path, str]:
    files = {}
    for path in _walk(folder):
        if path.suffix.lower() == ".json":
            files[path] = str(path.relative_to(folder).with_suffix(""))
        if len(files) > MAX_CASE_FILES:
            raise InputError(f"--case-dir {folder} is past the limit of {MAX_CASE_FILES:,} case files")
    if not files:
        raise InputError(f"--case-dir {folder} holds no .json file")
    return files


def _walk(folder: Path) -> Iterator[Path]:
    """Yield the files below a folder. Unlike `rglob`, this raises an error if a folder cannot be read."""
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"--case-dir {folder} cannot be read: {error.strerror}") from None
    for path in paths:
        yield from _walk(path) if path.is_dir() and not path.is_symlink() else [path]


def _matching(keyword: str, cases: Sequence[SuiteCase]) -> list[SuiteCase]:
    from _pytest.mark.expression import Expression  # pytest has no public name for its parser.

    try:
        expression = Expression.compile(keyword)
        matching = [case for case in cases if expression.evaluate(partial(_holds, case.id.lower()))]
    except Exception as error:  # Its class differs between pytest's versions.
        raise InputError(f"-k {keyword!r} is not an expression: {getattr(error, 'msg', error)}") from None
    if not matching:
        raise InputError(f"-k {keyword!r} matches no case")
    return matching


def _holds(text: str, word: str, /, **arguments: object) -> bool:
    if arguments:
        raise ValueError("a word takes no arguments")
    return word.lower() in text
