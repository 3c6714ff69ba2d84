import subprocess
import sys

import pytest

import cadsearch
from cadsearch import InputError
from tests.running import write_quick_inputs

NOTEBOOK = """
import json, os, signal, sys, threading, warnings
import numpy, threadpoolctl, torch
import cadsearch

def state():
    threads = {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return threads, dict(os.environ), handlers, numpy.geterr(), torch.get_num_threads()

import cadsearch.models.linear.svm
torch.set_num_threads(3)
threadpoolctl.threadpool_limits(3)
threads, *before = state()
result = cadsearch.sweep("osrbm-svm", "clinic.csv", trials=2, folds=2, **json.loads(sys.argv[1]))
threads_after, *after = state()
assert result.trials.finished == 2 and result.best.worker == os.getpid()
assert after == before and threads.items() <= threads_after.items()
assert not [name for name in sys.modules if name.partition(".")[0] == "ray"]
"""


@pytest.mark.parametrize("options", ['{"in_process": true}', '{"workers": 1}'])
def test_it_imports_no_ray_and_leaves_the_callers_settings(tmp_path, options):
    write_quick_inputs(tmp_path)
    ran = subprocess.run(
        [sys.executable, "-c", NOTEBOOK, options],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (ran.returncode, ran.stdout) == (0, ""), ran.stderr


@pytest.mark.parametrize(
    "option",
    [{"workers": 2}, {"address": "auto"}, {"trial_timeout": 9}, {"wait": 9}],
    ids=str,
)
def test_flags_that_need_ray_are_refused(option, tmp_path):
    [name] = option
    with pytest.raises(InputError, match=f"starts no Ray. Leave it out, or {name}="):
        cadsearch.sweep("svm", "wdbc", in_process=True, workspace=tmp_path, **option)
