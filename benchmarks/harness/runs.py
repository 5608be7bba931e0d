"""Running the installed command from a benchmark."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, "-m", "nnconform"]


def fuzz(*arguments: object, out: Path | None = None) -> dict[str, Any]:
    """The summary of one run. A run that could not test ends the benchmark."""
    with tempfile.TemporaryDirectory() as scratch:
        out = out or Path(scratch)
        done = subprocess.run([*COMMAND, "fuzz", *map(str, arguments), "--out", out], capture_output=True, text=True)
        if done.returncode > 1:
            sys.exit(done.stdout + done.stderr)
        (out / "terminal.txt").write_text(done.stdout)
        return json.loads((out / "summary.json").read_text())


def naming(targets: list[str]) -> list[str]:
    return [word for target in targets for word in ("--target", target)]
