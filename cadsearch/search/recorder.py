"""Writing a sweep's trials in batches, on a thread, so that no worker waits for the store.

A kill loses none of those that are waiting: the next start works each out from its stored folds.
"""

import threading
from collections.abc import Callable
from typing import Self

from cadsearch.evaluation.records import Trial

# Held during a write. Whoever changes HOME takes it, since the store's credentials may lie there.
writing = threading.Lock()

_SECONDS_APART = 1.0
_MOST_WAITING = 256
_SECONDS_AFTER_AN_ERROR = 10.0  # for the last write, since the store may be what failed


class Recorder:
    """A queue of trials that have ended. All have been written when its block ends."""

    def __init__(self, write: Callable[[list[Trial]], None]) -> None:
        self._write = write
        self._waiting: list[Trial] = []
        self._changed = threading.Condition()
        self._is_awaited = False
        self._is_closed = False
        self._error: BaseException | None = None

    def __enter__(self) -> Self:
        threading.Thread(target=self._write_until_closed, name="recorder", daemon=True).start()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            self._wait(_SECONDS_AFTER_AN_ERROR if error else None)
        finally:
            with self._changed:
                self._is_closed = True
                self._changed.notify_all()
        if self._error and not error:
            raise self._error

    def add(self, trial: Trial, *, at_once: bool = False) -> None:
        """Queue a trial, or wait until it is written. Raises the error of any earlier write."""
        with self._changed:
            self._waiting.append(trial)
            if len(self._waiting) == 1:
                self._changed.notify_all()
        if at_once or len(self._waiting) >= _MOST_WAITING:
            self._wait(None)
        if self._error:
            raise self._error

    def _wait(self, seconds: float | None) -> None:
        with self._changed:
            self._is_awaited = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._error or not self._waiting, seconds)
            self._is_awaited = False

    def _write_until_closed(self) -> None:
        while batch := self._next_batch():
            try:
                with writing:
                    self._write(batch)
            except BaseException as error:
                self._error = error
            with self._changed:
                del self._waiting[: len(batch)]
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._is_awaited and self._waiting, _SECONDS_APART)

    def _next_batch(self) -> list[Trial]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closed)
            return [] if self._is_closed or self._error else list(self._waiting)
