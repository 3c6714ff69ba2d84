"""Reading the spools of the jobs that are running, on whichever nodes they are."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import ray
from ray.exceptions import RayError

from cadsearch.search.on_ray.nodes import on_node
from cadsearch.search.spool import Piece, Relay, Spool

SECONDS_BETWEEN_READINGS = 1.0

_SECONDS_FOR_LAST_READING = 30


@dataclass(frozen=True)
class Watched:
    """One run of a job, which has this ``number`` in a ``spool`` on a ``node``."""

    node: str
    spool: Spool
    number: int
    relay: Relay


class SpoolReader:
    """The reader of running jobs' spools. It asks each node once at a time, and never waits."""

    def __init__(self) -> None:
        self._asked: dict[str, tuple[ray.ObjectRef, list[Watched]]] = {}
        self._latest = 0.0

    def poll(self, running: Iterable[Watched]) -> None:
        if time.monotonic() - self._latest < SECONDS_BETWEEN_READINGS:
            return
        self._latest = time.monotonic()
        by_node = defaultdict(list)
        for each in running:
            by_node[each.node].append(each)
        for node, (answer, watched) in list(self._asked.items()):
            if ray.wait([answer], timeout=0)[0]:
                del self._asked[node]
                with suppress(RayError):  # the node has gone
                    for each, pieces in zip(watched, ray.get(answer), strict=True):
                        each.relay.take(pieces)
        for node in by_node.keys() - self._asked.keys():
            wanted = [(each.spool, each.number, each.relay.taken) for each in by_node[node]]
            self._asked[node] = on_node(node, _news).remote(wanted), by_node[node]


def salvage(lost: Sequence[Watched]) -> None:
    """Pass on what a dead worker's jobs had left, unless its node has gone too."""
    for each in lost:
        with suppress(RayError):
            answer = on_node(each.node, _emptied).remote(each.spool, each.number)
            each.relay.take(ray.get(answer, timeout=_SECONDS_FOR_LAST_READING))


@ray.remote(num_cpus=0, max_retries=0)
def _news(wanted: Sequence[tuple[Spool, int, Mapping[Path, int]]]) -> list[list[Piece]]:
    return [spool.news(number, taken) for spool, number, taken in wanted]


@ray.remote(num_cpus=0, max_retries=0)
def _emptied(spool: Spool, number: int) -> list[Piece]:
    return spool.emptied(number) if spool.output(number).exists() else []
