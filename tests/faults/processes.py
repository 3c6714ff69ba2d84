"""A process that a test has started, together with everything that it starts in turn."""

import os
import re
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

_CHATTER = re.compile(r"Traceback|Exception|\.py\b|raylet|pid=|\d\d:\d\d:\d\d|INFO|WARNING|ERROR")


def wait_until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.1)
    return result


class Job:
    """In a session of its own, as under a terminal, so that its orphans can still be found."""

    def __init__(self, command, **popen):
        self._files = [tempfile.NamedTemporaryFile() for _ in range(2)]  # noqa: SIM115
        self.process = subprocess.Popen(
            [str(word) for word in command],
            stdout=self._files[0],
            stderr=self._files[1],
            start_new_session=True,
            # A test run in the background would pass on its deafness to Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **popen,
        )

    @property
    def out(self):
        return Path(self._files[0].name).read_text()

    @property
    def err(self):
        return Path(self._files[1].name).read_text()

    def family(self):
        members = []
        for process in psutil.process_iter():
            with suppress(psutil.NoSuchProcess, ProcessLookupError):
                if os.getsid(process.pid) == self.process.pid and process.status() != "zombie":
                    members.append(process)
        return members

    def runs_until(self, condition):
        def is_met():
            has_ended, result = self.process.poll() is not None, condition()
            assert result or not has_ended, f"It ended too soon:\n{self.out}\n{self.err}"
            return result

        return wait_until(is_met)

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def ends(self, status=0, within=900):
        """With that status, in plain words, and leaving no process behind."""
        self.process.wait(within)
        print(f"$ {' '.join(self.process.args)}\n{self.err}")
        assert self.process.returncode == status
        with suppress(TimeoutError):
            wait_until(lambda: not self.family(), 30)
        assert self.family() == []
        assert not _CHATTER.search(self.err)
        assert status == 0 or self.out == ""
        return self

    def signal_all(self, number):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def kill_all(self):
        self.signal_all(signal.SIGKILL)
        self.process.wait()
