"""Interpreters that lack nnconform. Each function gives the path of one."""

import venv
from importlib.util import find_spec
from pathlib import Path

from nnconform.backends.registry import parse

OLD_ORT = "ort,version=1.18.1"


def old_ort_python():
    spec = parse(OLD_ORT)
    return spec.kind.set_up(spec.options, print).command[0]


def python_with(folder, *packages):
    """A new environment with links to these of our own packages, and nothing else."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/python*/site-packages")
    for package in packages:
        for path in Path(find_spec(package).origin).parents[1].glob(f"{package}*"):
            (site / path.name).symlink_to(path)
    return folder / "bin/python"
