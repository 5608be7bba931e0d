"""Running one step of a set-up in such a way that none of its processes outlives ours."""

import os
import subprocess
from pathlib import Path

from nnconform.backends.target import Unavailable


class StepFailed(Unavailable):
    """The message quotes the first error; `output` has everything that the step printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


def run_step(*command: str | Path, cwd: Path) -> None:
    # The guard ends the process group once its pipe closes, which happens even if we are killed outright.
    with subprocess.Popen(["/bin/sh", "-c", "read _; kill -9 0"], stdin=subprocess.PIPE, process_group=0) as guard:
        step = subprocess.run(
            command,
            cwd=cwd,
            env={**os.environ, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=guard.pid,
        )
    if step.returncode:
        output = step.stdout.decode(errors="replace")
        lines = output.strip().splitlines() or [f"exit status {step.returncode}"]
        error = next((line for line in lines if line.startswith("E:") or "error:" in line), lines[-1])
        raise StepFailed(f"{Path(command[0]).name} failed: {' '.join(error.split())[:300]}", output)
