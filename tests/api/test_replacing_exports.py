"""An export is replaced whole or not at all, whoever reads it and whenever its writer dies."""

import ctypes
import errno
import os
import re
import subprocess
import sys
from contextlib import chdir
from types import SimpleNamespace

import mlflow.pyfunc
import pytest

import cadsearch
from cadsearch import InputError
from cadsearch.folders import drafts_folder
from tests.tables import ward

NEW = ward(20, seed=9)
TIME = rb"[-\d]+ [:\d]+ UTC"

WRITER = """
import itertools, sys
import cadsearch

target, *models = sys.argv[1:]
for model in itertools.cycle(models):
    cadsearch.export(model, target)
    print(flush=True)
"""

# Export number N is killed just before the Nth thing that it does to the files near its target.
KILLER = """
import itertools, os, shutil, signal, sys
from pathlib import Path
import cadsearch

old, new, root = map(Path, sys.argv[1:])
cadsearch.export(new, root / "warming-up")

def export_until(step, target):
    steps = itertools.count()
    def die_when_due(event, arguments):
        is_write = event == "open" and "w" in str(arguments[1]) or event == "os.mkdir"
        is_near = is_write and str(target.parent) in str(arguments[0])
        is_move = event in ("os.rename", "ctypes.dlopen")
        is_removal = event == "shutil.rmtree" and str(target.parent) in str(arguments[0])
        if (is_near or is_move or is_removal) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)
    sys.addaudithook(die_when_due)
    cadsearch.export(new, target)

for before in ("replaced", "empty"):
    for step in itertools.count():
        target = root / before / str(step) / "model"
        shutil.copytree(old, target) if before == "replaced" else target.mkdir(parents=True)
        if os.fork() == 0:
            export_until(step, target)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.wait()[1])
        assert status in (0, -signal.SIGKILL)
        if status == 0:
            break
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Two exports with files of the same names, so that a mixture of them would load."""
    folder = tmp_path_factory.mktemp("exports")
    options = {"trials": 1, "folds": 2, "in_process": True, "workspace": folder}
    exports = []
    for seed in (0, 1):
        uri = cadsearch.sweep("svm", ward(200, seed), **options).model_uri
        exports.append(cadsearch.export(uri, folder / f"model-{seed}", workspace=folder))
    return exports


def answer(decisions):
    scores = decisions["score"].clip(upper=1e9)
    return tuple(zip(scores, decisions["decision"], decisions["model"], strict=True))


def predicted(folder):
    return answer(cadsearch.predict(folder, NEW))


def served(folder):
    return answer(mlflow.pyfunc.load_model(str(folder)).predict(NEW))


def contents(folder):
    """Every file's bytes, less the time at which the card was written."""
    files = (each for each in folder.rglob("*") if each.is_file())
    return {x.relative_to(folder): re.sub(TIME, b"", x.read_bytes()) for x in files}


def test_while_it_is_written_over_every_answer_is_one_models(models, tmp_path):
    expected = {predicted(each) for each in models}
    assert len(expected) == 2
    target = tmp_path / "model"
    command = [sys.executable, "-c", WRITER, target, *models]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            for ask in (predicted, served):
                answers = [ask(target) for _ in range(25)]
                assert set(answers) == expected
            assert writer.poll() is None
        finally:
            writer.kill()


@pytest.fixture(scope="module")
def killed(models, tmp_path_factory):
    root = tmp_path_factory.mktemp("killed")
    # A killed export cannot remove its temporary copies.
    environment = os.environ | {"TMPDIR": str(tmp_path_factory.mktemp("left"))}
    command = [sys.executable, "-c", KILLER, *models, root]
    subprocess.run(command, env=environment, check=True, timeout=600)
    return root


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_the_old_model_or_the_new(models, killed):
    old, new = map(contents, models)
    targets = sorted(killed.glob("replaced/*/model"), key=lambda x: int(x.parent.name))
    are_new = [contents(target) == new for target in targets]
    assert are_new == sorted(are_new)
    assert 2 <= sum(are_new) < len(are_new) - 10
    answers = [predicted(each) for each in models]
    for target, is_new in zip(targets, are_new, strict=True):
        assert contents(target) == (new if is_new else old)
        assert predicted(target) == answers[is_new]
        assert contents(cadsearch.export(models[0], target)) == old
        assert list(target.parent.iterdir()) == [target]


@pytest.mark.slow
def test_a_kill_while_the_current_folder_is_filled_leaves_it_whole_or_refused(models, killed):
    answers = set()
    for target in killed.glob("empty/*/model"):
        try:
            answers.add(predicted(target))
        except InputError:
            answers.add("no model")
            with chdir(target):
                cadsearch.export(models[0], ".")
        else:
            cadsearch.export(models[0], target)
        assert contents(target) == contents(models[0])
    assert answers == {"no model", predicted(models[1])}


def test_the_draft_of_a_writer_that_is_alive_is_left_alone(models, tmp_path):
    with drafts_folder(tmp_path / "model") as draft:
        target = cadsearch.export(models[0], tmp_path / "model")
        assert set(map(str, tmp_path.iterdir())) == {str(target), draft}


def test_the_current_folder_is_filled_but_not_replaced(models, tmp_path):
    with chdir(tmp_path):
        cadsearch.export(models[0], ".")
        with pytest.raises(InputError, match="Run this from outside it"):
            cadsearch.export(models[1], ".")
    assert contents(tmp_path) == contents(models[0])


def test_a_file_system_that_cannot_exchange_folders_still_gets_the_new_model(
    models, tmp_path, monkeypatch
):
    def refuse(*_):
        ctypes.set_errno(errno.EINVAL)
        return -1

    target = cadsearch.export(models[0], tmp_path / "model")
    monkeypatch.setattr(ctypes, "CDLL", lambda *_, **__: SimpleNamespace(renameat2=refuse))
    cadsearch.export(models[1], target)
    assert contents(target) == contents(models[1])
    assert list(tmp_path.iterdir()) == [target]
