import subprocess
import sys

import pytest

PROGRAM = """
import signal, time
from cadsearch.signals import interruptible

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

try:
    with interruptible():
        {awkward_moment}
        time.sleep(30)
except KeyboardInterrupt:
    print("heard")
"""

SWALLOWING_MODULE = """
import signal
try:
    signal.raise_signal(signal.SIGINT)
except BaseException:
    pass
"""


@pytest.mark.parametrize("awkward_moment", ["Finalised()", "import swallowing"])
def test_an_interrupt_is_heard_where_python_would_lose_it(awkward_moment, tmp_path):
    (tmp_path / "swallowing.py").write_text(SWALLOWING_MODULE)
    command = [sys.executable, "-c", PROGRAM.format(awkward_moment=awkward_moment)]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert (done.stdout, done.stderr) == ("heard\n", "")
