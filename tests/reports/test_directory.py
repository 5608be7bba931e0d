import pytest

from nnconform import InputError
from nnconform.reports.directory import LEDGER, LOCK, RunDirectory


def write(path, files, goes_on=False):
    with RunDirectory(path, goes_on) as directory:
        directory.sync({name: text.encode() for name, text in files.items()})
    return directory.moved_to


def contents(path):
    return {
        str(p.relative_to(path)): p.read_text() for p in path.rglob("*") if p.is_file() and p.name not in (LEDGER, LOCK)
    }


def test_a_run_replaces_one_that_found_nothing(tmp_path):
    write(tmp_path, {"junit.xml": "1", "summary.json": "1"})
    assert not write(tmp_path, {"summary.json": "2"})
    assert contents(tmp_path) == {"summary.json": "2"}


def test_each_run_that_found_something_is_moved_aside_whole(tmp_path):
    first, second = ({f"findings/{n}/case.json": n, "run.json": n, "summary.json": n} for n in "12")
    write(tmp_path, first)
    (tmp_path / "findings/1/notes.txt").write_text("mine")
    aside = [write(tmp_path, second), write(tmp_path, {"summary.json": "3"})]
    assert list(map(contents, aside)) == [{**first, "findings/1/notes.txt": "mine"}, second]
    assert sorted(path.name for path in tmp_path.iterdir()) == [LEDGER, LOCK, "earlier", "summary.json"]


def test_files_that_the_user_added_or_edited_survive(tmp_path):
    write(tmp_path, {"findings/a/case.json": "a", "findings/b/case.json": "b", "findings/c/case.json": "c"})
    for name in ("notes.txt", "findings/a/notes.txt", "findings/b/case.json", "findings/c/case.json"):
        (tmp_path / name).write_text("mine")
    write(tmp_path, {"findings/c/case.json": "new"}, goes_on=True)
    mine = ("notes.txt", "findings/a/notes.txt", "findings/b/case.json", "findings/c/case.kept-1.json")
    assert contents(tmp_path) == {**dict.fromkeys(mine, "mine"), "findings/c/case.json": "new"}


@pytest.mark.parametrize("name", ["summary.json", "findings", LEDGER])
def test_somebody_elses_file_in_the_way_is_an_error(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="not as nnconform wrote it"):
        write(tmp_path, {})
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [(name, "mine")]


def test_nothing_is_removed_through_a_link(tmp_path):
    out, moved = tmp_path / "out", tmp_path / "moved"
    write(out, {"findings/a/case.json": "a"})
    (out / "findings/a").rename(moved)
    (out / "findings/a").symlink_to(moved)
    write(out, {}, goes_on=True)
    assert contents(moved) == {"case.json": "a"}


def test_two_runs_cannot_share_a_directory(tmp_path):
    with RunDirectory(tmp_path), pytest.raises(InputError, match="in use by another run"):
        RunDirectory(tmp_path)


def test_a_file_is_not_a_directory(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(InputError, match="not a folder"):
        RunDirectory(tmp_path / "out")
