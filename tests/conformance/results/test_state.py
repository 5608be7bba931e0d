import json
import shutil
from dataclasses import fields, replace

import pytest
from cases import ROOT

from nnconform import InputError
from nnconform.conformance.results.merging import merge
from nnconform.conformance.results.schema import FORMAT, RECORDS
from nnconform.conformance.results.state import format_state, load_run

SAMPLES = ROOT / "tests/samples"


def sample(number, folder):
    shutil.copy(SAMPLES / f"run-format-{number}.json", folder / "run.json")
    return load_run(folder)


def test_the_schema_names_every_field_that_is_stored():
    assert {record: list(keys) for record, keys in RECORDS.items()} == {
        record: [field.name for field in fields(record)] for record in RECORDS
    }


def test_the_present_format_is_written_as_its_sample_is(tmp_path):
    stored = json.loads((SAMPLES / f"run-format-{FORMAT}.json").read_text())
    assert json.loads(format_state(sample(FORMAT, tmp_path))) == stored


def test_format_1_keeps_its_findings_with_their_ids_and_hits(tmp_path):
    run = sample(1, tmp_path)
    assert [(entry.id, entry.hits, bool(entry.finding.known)) for entry in run.reported()] == [
        ("rejected-valid-arithmetic-7555", 3, False),
        ("crash-comparison-093b", 3, False),
        ("rejected-valid-comparison-0d68", 6, True),
    ]
    (tmp_path / "run.json").write_bytes(format_state(run))
    assert format_state(load_run(tmp_path)) == format_state(run)


@pytest.mark.parametrize(("old", "new"), [('"hits"', '"hit"'), ('"valid_judged"', '"judged"'), ('"needs"', '"wants"')])
def test_a_renamed_key_is_an_error_and_not_a_default(tmp_path, old, new):
    (tmp_path / "run.json").write_text((SAMPLES / f"run-format-{FORMAT}.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=r"is damaged: .* is (missing|unknown)"):
        load_run(tmp_path)


def test_the_cases_of_two_generators_are_not_merged(tmp_path):
    old, new = sample(1, tmp_path), sample(FORMAT, tmp_path)
    with pytest.raises(InputError, match="seeds give different cases"):
        merge([old, replace(new, requests=[replace(new.requests[0], seed=9)])])
