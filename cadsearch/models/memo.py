"""Work that trials share because it depends on a fold's rows alone: bins, clusters, scales."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar


class HasSize(Protocol):
    @property
    def nbytes(self) -> int: ...


Derived = TypeVar("Derived", bound=HasSize)


@dataclass
class _Shelf:
    free_bytes: int
    values: dict[Hashable, Any] = field(default_factory=dict)


class Memo:
    """Keeps derived values until ``capacity`` bytes are used; the default keeps nothing.

    Nothing is evicted: trials visit the folds in a cycle, where evicting the oldest value
    would drop each one just before its next use. Callers must not change what they get.
    """

    def __init__(self, capacity: int = 0) -> None:
        self._shelf = _Shelf(capacity)
        self._scope: tuple[Hashable, ...] = ()

    def within(self, scope: Hashable) -> "Memo":
        """A memo with the same storage, for values derived from other rows."""
        inner = Memo()
        inner._shelf, inner._scope = self._shelf, (*self._scope, scope)
        return inner

    def get(self, key: Hashable, compute: Callable[[], Derived]) -> Derived:
        """``compute()``, which must depend on nothing but this scope's rows and ``key``."""
        shelf, place = self._shelf, (self._scope, key)
        if place in shelf.values:
            return shelf.values[place]
        value = compute()
        if value.nbytes < shelf.free_bytes:
            shelf.free_bytes -= value.nbytes
            shelf.values[place] = value
        return value
