"""Whether the user has agreed to run the code that a stored model holds."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar

from cadsearch.environment import set_to
from cadsearch.errors import InputError, listed

TRUST = "CADSEARCH_TRUST"
TRUSTED_PACKAGES = "CADSEARCH_TRUSTED_PACKAGES"

_is_given = ContextVar("trust", default=False)


class Untrusted(InputError):
    """The error for a model that holds code which the user has not agreed to run.

    ``code`` is what would run. Trusting the ``packages`` would be enough, if there are any.
    """

    def __init__(self, code: Sequence[str], packages: Sequence[str] = ()) -> None:
        message = (
            f"The model holds code, and loading it would run {listed(code)}. If you trust "
            f"whoever made it, add --trust, or set {TRUST}=1 for a server."
        )
        if packages:
            message += f" Or set {TRUSTED_PACKAGES}={','.join(packages)}."
        super().__init__(message)
        self.code = code
        self.packages = packages

    def __reduce__(self) -> tuple[type, tuple[Sequence[str], Sequence[str]]]:
        return type(self), (self.code, self.packages)


def trusting(trust: bool = True) -> AbstractContextManager[None]:
    return set_to(_is_given, trust)


def is_trusted() -> bool:
    return _is_given.get() or os.environ.get(TRUST, "").strip().casefold() in ("1", "true", "yes")


def trusted_packages() -> list[str]:
    return os.environ.get(TRUSTED_PACKAGES, "").replace(",", " ").split()
