"""AutoGluon's own environment. It needs an older pandas than cadsearch is tested with."""

import os
import shutil
import subprocess
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]
PINS = Path(__file__).with_name("autogluon.txt")


def autogluon_python() -> Path:
    """The interpreter in CADSEARCH_AUTOGLUON_PYTHON, or that of an environment built here."""
    if named := os.environ.get("CADSEARCH_AUTOGLUON_PYTHON"):
        return Path(named).absolute()
    folder = ROOT / "build" / "autogluon"
    python, installed = folder / "bin" / "python", folder / PINS.name
    if not installed.exists() or installed.read_text() != PINS.read_text():
        venv.create(folder, clear=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", PINS], check=True)
        shutil.copy(PINS, installed)
    return python
