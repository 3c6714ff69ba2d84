import signal
import sys

import pytest

from cadsearch.models.external.blame import OwnCodeError, blamed
from cadsearch.signals import handling


def test_code_that_exits_is_blamed():
    with pytest.raises(OwnCodeError, match="SystemExit: no GPU"), blamed():
        sys.exit("no GPU")


def test_code_that_runs_when_its_worker_is_terminated_is_not():
    with handling(lambda *_: sys.exit(1), signal.SIGTERM), pytest.raises(SystemExit), blamed():
        signal.raise_signal(signal.SIGTERM)
