"""The time that a user's model may take to score, wherever it runs."""

import os
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cadsearch.errors import CadsearchError, InputError
from cadsearch.signals import handling

_SCORE_TIMEOUT = "CADSEARCH_SCORE_TIMEOUT"
_SECONDS_TO_SCORE = 600  # and one more for each row


class _Overdue(BaseException):
    """Not an ``Exception``, so that a loop which retries after any error ends too."""


def seconds_to_score(rows: int) -> float:
    written = os.environ.get(_SCORE_TIMEOUT, "").strip() or str(_SECONDS_TO_SCORE + rows)
    if not (re.fullmatch(r"\d+(\.\d+)?", written) and float(written)):
        raise InputError(f"{_SCORE_TIMEOUT} must be a number of seconds above 0; got {written!r}.")
    return min(float(written), threading.TIMEOUT_MAX)


def overdue(seconds: float) -> CadsearchError:
    return CadsearchError(
        f"The model's scoring was ended after {seconds:g} seconds. If it needs longer, set "
        f"{_SCORE_TIMEOUT} to more seconds."
    )


@contextmanager
def interrupted_after(seconds: float) -> Iterator[None]:
    """End the block as Ctrl-C would, which reaches only the main thread, if it is overdue."""

    def give_up(*_: object) -> None:
        raise _Overdue

    thread = threading.current_thread()
    if thread is not threading.main_thread():
        yield
        return
    timer = threading.Timer(seconds, signal.pthread_kill, [thread.ident, signal.SIGRTMIN])
    timer.daemon = True
    try:
        with handling(give_up, signal.SIGRTMIN):
            try:
                timer.start()
                yield
            finally:
                timer.cancel()
                timer.join()  # its signal must not outlast the handler
    except _Overdue:
        raise overdue(seconds) from None
