"""Holding the numerical libraries to a trial's share of the cores."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name

from threadpoolctl import threadpool_limits


@contextmanager
def limited_threads(threads: int, imports: Iterable[str]) -> Iterator[None]:
    """``imports`` come first, since a limit reaches only the libraries that are loaded already."""
    for path in imports:
        resolve_name(path)
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):  # it keeps a count of its own, which fits change
            stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.enter_context(threadpool_limits(threads))
        yield
