"""The lease by which one driver at a time runs a sweep, whichever host it is on.

A driver takes it by writing the next of the run's parameters ``driver.N``, which MLflow lets only
one writer set. It then keeps a heartbeat in a tag. Others watch that for a change, since hosts'
clocks need not agree.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import psutil
from mlflow.entities import Run
from pydantic import BaseModel

from cadsearch.errors import CadsearchError
from cadsearch.tracking import tags
from cadsearch.tracking.outages import try_once, with_retries
from cadsearch.tracking.store import Store, ignoring, retried

SECONDS_TO_SEEM_DEAD = 15
SECONDS_TO_TAKE_OVER = 45

_BEAT_SECONDS = 3
_LONG_AGO = 600  # seconds
_DRIVER = "driver.{}"


class Heartbeat(BaseModel, frozen=True):
    """A driver's latest sign of life.

    Attributes:
        number: The number of its lease.
        system, process, began: What another process on the same system can look it up by.
    """

    number: int
    host: str
    system: str = ""
    process: int = 0
    began: float = 0.0
    time: float = 0.0
    seconds_left: float | None = None
    has_ended: bool = False

    @classmethod
    def of(cls, run: Run) -> Self | None:
        """The heartbeat of the run's latest driver, who may have only just taken the lease."""
        params = run.data.params
        latest = sum(name.startswith(_DRIVER.format("")) for name in params) - 1
        if latest < 0:
            return None
        if text := run.data.tags.get(tags.HEARTBEAT):
            beat = cls.model_validate_json(text)
            if beat.number == latest:
                return beat
        return cls.model_validate_json(params[_DRIVER.format(latest)])

    @property
    def age(self) -> float:
        return time.time() - self.time

    @property
    def is_known_alive(self) -> bool | None:
        """Whether its driver lives, or None if only watching can tell."""
        is_here = self.system == _system()
        if self.has_ended or (is_here and not self._is_running()):
            return False
        # A notebook's process outlives a sweep that could not tell the store of its end.
        return True if is_here and self.age < SECONDS_TO_TAKE_OVER else None

    def _is_running(self) -> bool:
        with suppress(psutil.Error):
            process = psutil.Process(self.process)
            return abs(process.create_time() - self.began) < 2 and process.status() != "zombie"
        return False


def _system() -> str:
    """A name for the processes that this one can see. Each container on a host has its own."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        return f"{boot}-{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return f"{socket.gethostname()}-{uuid.getnode()}"


class Lease:
    """One sweep's lease, as any process sees it and as its holder keeps it.

    Attributes:
        seconds_left: What the holder expects of its search, for others to read.
        is_asked_to_stop: Whether someone has asked the holder to end its search.
    """

    def __init__(self, store: Store, run_id: str, name: str) -> None:
        self.store = store
        self._run_id = run_id
        self._name = name
        self.seconds_left: float | None = None
        self.is_asked_to_stop = False
        self.is_lost = False
        self._own: Heartbeat | None = None
        self._confirmed = 0.0

    @retried
    def heartbeat(self) -> Heartbeat | None:
        return Heartbeat.of(self.store.client.get_run(self._run_id))

    def holder(self, silence: float = SECONDS_TO_SEEM_DEAD) -> Heartbeat | None:
        """The living driver's heartbeat. One on another host is watched for up to ``silence``."""
        first = self.heartbeat()
        if first and first.age > _LONG_AGO:  # unless its clock is wrong, as a few beats would show
            silence = 3 * _BEAT_SECONDS
        deadline = time.monotonic() + silence
        beat = first
        while beat and beat.is_known_alive is not False:
            if beat.is_known_alive or beat != first:
                return beat
            if time.monotonic() > deadline:
                break
            time.sleep(0.5)
            beat = self.heartbeat()
        return None

    def require_free(self) -> None:
        if holder := self.holder(SECONDS_TO_TAKE_OVER):
            raise self._refusal(holder.host)

    @retried
    def ask_to_stop(self, holder: Heartbeat) -> None:
        self.store.client.set_tag(self._run_id, tags.STOP, str(holder.number))

    @contextmanager
    def held(self) -> Iterator[None]:
        """Take the lease, from a dead driver if need be, and keep its heartbeat going."""
        before = self.heartbeat()
        self.require_free()
        self._take(before.number + 1 if before else 0)
        is_over = threading.Event()
        beating = threading.Thread(target=self._beat_until, args=(is_over,), daemon=True)
        beating.start()
        try:
            yield
        finally:
            is_over.set()
            beating.join(timeout=1)
            try_once(self.store.uri, lambda: self._beat(has_ended=True))

    def require_held(self) -> None:
        """Refuse to write once another driver has taken over, as after this one was suspended."""
        if self._own and self._own.has_ended:  # so that a write that was left behind gives up
            raise CadsearchError(f"This driver has let go of {self._name!r}.")
        if self._own and time.time() - self._confirmed > SECONDS_TO_SEEM_DEAD:
            with_retries(self.store.uri, self._beat)
        if self.is_lost:
            raise CadsearchError(
                f"This driver was silent for too long, and another has taken {self._name!r} over."
            )

    @retried
    def _take(self, number: int) -> None:
        process = psutil.Process(os.getpid())
        key = _DRIVER.format(number)
        self._own = self._own or Heartbeat(
            number=number,
            host=socket.gethostname(),
            system=_system(),
            process=process.pid,
            began=process.create_time(),
            time=time.time(),
        )
        client = self.store.client
        with ignoring("INVALID_PARAMETER_VALUE", "BAD_REQUEST"):  # another was quicker
            client.log_param(self._run_id, key, self._own.model_dump_json(exclude_defaults=True))
        written = Heartbeat.model_validate_json(client.get_run(self._run_id).data.params[key])
        if written != self._own:
            raise self._refusal(written.host)
        self._confirmed = time.time()

    def _beat_until(self, is_over: threading.Event) -> None:
        while not (is_over.wait(_BEAT_SECONDS) or self.is_lost):
            with suppress(CadsearchError):  # the driver's own writes will meet the same trouble
                with_retries(self.store.uri, self._beat, patience=0)

    def _beat(self, *, has_ended: bool = False) -> None:
        assert self._own
        if has_ended:
            self._own = self._own.model_copy(update={"has_ended": True})
        run = self.store.client.get_run(self._run_id)
        now = time.time()
        self.is_lost = _DRIVER.format(self._own.number + 1) in run.data.params
        self.is_asked_to_stop = run.data.tags.get(tags.STOP) == str(self._own.number)
        if not self.is_lost:
            beat = self._own.model_copy(update={"time": now, "seconds_left": self.seconds_left})
            self.store.client.set_tag(self._run_id, tags.HEARTBEAT, beat.model_dump_json())
            self._confirmed = now

    def _refusal(self, host: str) -> CadsearchError:
        return CadsearchError(
            f"The sweep {self._name!r} is already running on {host}. Wait for it, or end it with "
            "cadsearch stop, and then run this command again."
        )
