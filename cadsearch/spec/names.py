"""Names that are safe to show: models' inside a URI or a shell, and stores' in any output."""

import re

from cadsearch.errors import InputError

_UNSAFE = re.compile(r"[^\w.-]+")


def model_name_from(*parts: object) -> str:
    return _UNSAFE.sub("-", "-".join(map(str, parts))).strip(".-")[:200]


def checked_model_name(name: str) -> str:
    if name != model_name_from(name):
        raise InputError(
            f"a model's name may hold letters, digits, '_', '.' and '-'; got {name!r}. "
            f"Try {model_name_from(name)!r}."
        )
    return name


def without_credentials(uri: str) -> str:
    scheme, separator, rest = uri.partition("://")
    if scheme == "sqlite" or not separator:
        return uri
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"
