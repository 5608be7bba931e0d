from pathlib import Path

import pytest
from cases import ROOT

from nnconform import InputError
from nnconform.cli import cli
from nnconform.graph.ops.slack import Slack
from nnconform.settings import load_settings, overlay

SAMPLE = (ROOT / "tests/samples/settings-format-1.toml").read_text()
IN_PYPROJECT = "[tool.nnconform]\n" + SAMPLE.replace("[suite", "[tool.nnconform.suite").replace(
    "[loosen", "[tool.nnconform.loosen"
)
SHARED = {"targets": ("ort", "armnn-neon,fp16=on"), "baseline": Path("known.toml"), "timeout": 30}


def load(folder, files):
    for name, data in files.items():
        (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return load_settings(folder, cli.commands)


@pytest.mark.parametrize(
    "files",
    [
        {"nnconform.toml": SAMPLE, "pyproject.toml": "not even TOML"},
        {"pyproject.toml": IN_PYPROJECT},
        {"NNConform.TOML": SAMPLE.replace("\n", "\r\n").encode("utf-8-sig")},
        {"nnconform.toml": SAMPLE.encode("utf-16")},
        {"pyproject.toml": IN_PYPROJECT.replace("min-judged", "Min_Judged").replace("nnconform", "NNconform")},
        {"nnconform.toml": SAMPLE, "pyproject.toml": "[tool.nnconform]\ncases = 9\nmin-judged = 7"},
    ],
)
def test_format_1_however_it_is_saved(tmp_path, files):
    settings = load(tmp_path, files)
    own = {"seconds": 300, "ops": ("Add", "Mul"), "nodes": (5, 5)}
    assert settings.by_command["fuzz"] == {**SHARED, **own, "min_judged": 200}
    assert settings.by_command["suite"] == {**SHARED, "quick": True, "min_judged": 100}
    assert settings.by_command["accept"] == {"baseline": Path("known.toml")}
    assert settings.loosen == [("ort", Slack("Tanh", "a table lookup", relative=0.001))]


def test_a_flag_for_the_length_replaces_either_setting():
    assert overlay({"seconds": 300, "seed": 1}, {"cases": 5}) == {"seed": 1, "cases": 5}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("basline = 'x'", "unknown key 'basline'; did you mean 'baseline'"),
        ("[suite]\nseed = 1", "suite: unknown key 'seed'"),
        ("jobs = 0", "jobs: 0 is not in the range"),
        ("seed = true", "seed must be N"),
        ("seed = 1.5", "seed: '1.5' is not"),
        ("out = ['a', 'b']", "out must be DIR"),
        ("time = 'soon'", "not a duration"),
        ("time = 5\ncases = 5", "not both"),
        ("target = 'ort'\nTargets = ['ort']", "appears twice"),
        ("format = 2\nfuture = 1", "has format 2"),
        ("fuzz = 3", "fuzz: it must be"),
        ("[[loosen]]\nop = 'Tanh'\nrelative = 0.1", "'reason' is missing"),
        ("[[loosen]]\nop = 'Tanh'\nreason = 'r'\nabsolute = -1", "positive"),
        ("seed = ", "is not valid TOML"),
    ],
)
def test_a_bad_setting_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"^nnconform.toml: .*{cause}"):
        load(tmp_path, {"nnconform.toml": text})
