"""Records what a release does and stores, once: python -m tests.formats.write_release"""

import json
import pickle
import shutil
import sqlite3
import tarfile
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import typer

import cadsearch
from cadsearch import metrics, models
from cadsearch.cli.main import app
from cadsearch.version import FORMAT_VERSION
from tests.formats import program
from tests.formats.inputs import write_inputs
from tests.formats.program import FAMILIES, STORE, WITH_JSON
from tests.formats.replay import OPTIONS, OUTCOME, Replay

STUDY = Path("/tmp/study")  # MLflow stores absolute paths, so this one says nothing of a machine


def fill_store():
    for call in (*FAMILIES.values(), *WITH_JSON.values()):
        call.in_python()
    with closing(sqlite3.connect("store/mlflow.db", isolation_level=None)) as database:
        database.executescript("""
            UPDATE tags SET value = 'a' WHERE key = 'host';
            UPDATE tags SET value = json_set(value, '$.host', 'a') WHERE value LIKE '%"host":%';
            VACUUM;
        """)
    for made in ("overlays", "store/.cadsearch"):
        shutil.rmtree(made)
    for made in ("found.parquet", "split.csv"):
        Path(made).unlink()


def decisions(table):
    return table.to_dict("list")


def record_answers():
    commands = typer.main.get_command(app).commands
    return {
        "flags": {
            name: [flag for p in command.params for flag in p.opts if flag.startswith("-")]
            for name, command in commands.items()
        },
        "spaces": program.Call("spaces").as_json(),
        "space": program.Call("spaces", "svm").as_json(),
        "json": {name: call.as_json() for name, call in WITH_JSON.items()},
        "predict": decisions(program.PREDICT.in_python()),
        "simulate": program.SIMULATE.in_python().counts(),
        "families": {name: record_family(name) for name in FAMILIES},
    }


def record_family(name):
    result = FAMILIES[name].in_python()
    new = cadsearch.predict(result.model_uri, program.new_patients(name), **STORE)
    return {"result": result.to_dict(), "decisions": decisions(new)}


def record_next_trial(name):
    FAMILIES[name].in_python(trials=3)
    return cadsearch.trials(name, **STORE)[2].model_dump(include=OUTCOME)


def write_pickles():
    cohort = cadsearch.load("cohort.csv")
    rows, labels = cohort.views["features"], cohort.candidate_labels
    classifiers = models.AdaBoost(10, 2), models.LinearSVM(0.1), models.SSRBM(4, epochs=5)
    sampler = models.OSRBM(ratio=0.5, hidden=4, updates=20)
    sampler.fit_resample(rows, labels)
    objects = {
        "classifiers": [(c.fit(rows, labels), c.decision_function(rows)) for c in classifiers],
        "sampler": (sampler, sampler.fit_resample(rows, labels)[1]),
        "cohort": cohort,
        "threshold": metrics.place_threshold(np.arange(40.0), sensitivity=0.8),
        "functions": [models.fp_tolerance_costs, metrics.osps, metrics.auc, metrics.gmean],
        "results": {name: call.in_python() for name, call in WITH_JSON.items()},
    }
    Path("pickles").mkdir()
    for name, value in objects.items():
        Path("pickles", f"{name}.pickle").write_bytes(pickle.dumps(value))


def write_trials(space, file):
    replay, trials = Replay(space, "cohort.csv"), []
    with replay.one_thread():
        for number in range(OPTIONS["trials"]):
            trials.append(replay.run(number, replay.propose()))
            replay.learn(trials[-1])
    lines = ",\n".join(json.dumps(trial, separators=(",", ":")) for trial in trials)
    file.write_text(f'{{"name": "{replay.name}", "trials": [\n{lines}\n]}}\n')


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(fixtures):
    (fixtures / "trials").mkdir()
    STUDY.mkdir()
    with chdir(STUDY):
        write_inputs()
        for space in cadsearch.spaces():
            write_trials(space, fixtures / "trials" / f"{space}.json")
        fill_store()
        kept = [*sorted(Path().iterdir()), Path("pickles")]
        write_pickles()
        with tarfile.open(fixtures / "study.tar.xz", "x:xz") as archive:
            for path in kept:
                archive.add(path, filter=anonymous)
        answers = record_answers()
        for name, family in answers["families"].items():
            family["next_trial"] = record_next_trial(name)
    (fixtures / "answers.json").write_text(json.dumps(answers) + "\n")
    shutil.rmtree(STUDY)


if __name__ == "__main__":
    main(Path(__file__).resolve().with_name(f"v{FORMAT_VERSION}"))
