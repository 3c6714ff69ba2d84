"""deploy/compose.yaml with its variables at their defaults, read without Compose."""

import re
import shlex
from pathlib import Path

from ruamel.yaml import YAML

SERVICES = YAML(typ="safe").load(Path(__file__).parents[2] / "deploy/compose.yaml")["services"]


def script_of(service):
    """What its container runs, as a line for a shell."""
    command = SERVICES[service]["command"]
    line = command if isinstance(command, str) else command[-1].removeprefix("exec ")
    return re.sub(r"\$\{\w+:-(\w+)}", r"\1", line).replace("$$", "$")


def words_of(service):
    return shlex.split(script_of(service))
