"""Handling Ctrl-C and SIGTERM for a while, then giving them back."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def handling(handler: Callable[..., Any] | int | None, *signals: signal.Signals) -> Iterator[None]:
    """Does nothing outside the main thread, where Python allows no handlers."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in signals if is_main}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous or signal.SIG_DFL)
