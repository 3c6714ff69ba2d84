import json
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

RELEASED = sorted(file.parent for file in Path(__file__).parent.glob("v[0-9]*/answers.json"))


@dataclass(frozen=True)
class Release:
    fixtures: Path
    answers: dict


@pytest.fixture(scope="module", params=RELEASED, ids=lambda folder: folder.name)
def release(request, tmp_path_factory):
    """Runs a module's tests in a copy of the folder that a release left behind."""
    fixtures, folder = request.param, tmp_path_factory.mktemp("study")
    with tarfile.open(fixtures / "study.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("CADSEARCH_TRUST", "1")  # some of its models hold code
        yield Release(fixtures, upgraded((fixtures / "answers.json").read_text()))


def upgraded(answers):
    """The release's answers after the steps that CHANGELOG.md gives."""
    answers = json.loads(answers.replace("--lag", "--overlap").replace(" --prune", ""))
    del answers["json"]["evaluate"]["groups"]
    for command in ("evaluate", "score", "validate"):  # these work out an AUC's interval anew
        _drop("auc_interval", answers["json"].get(command))
    return answers


def _drop(key, answer):
    if isinstance(answer, dict):
        answer.pop(key, None)
        answer = list(answer.values())
    for part in answer if isinstance(answer, list) else ():
        _drop(key, part)
