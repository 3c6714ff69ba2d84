"""Users' learners as earlier formats stored them.

Format 1 used skops alone, with no manifest. Formats 2 and 3 ran each of a user's files as a module
whose name began with a hash of them all.
"""

import io
import re
import sys
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import PurePath
from typing import Any

from cadsearch.errors import InputError
from cadsearch.models.external.identity import digest_of_modules

_MODULE_PREFIX = re.compile(rb"_cadsearch_own_[0-9a-f]+_")
_SCHEMA = "schema.json"  # the member of a skops archive that names its types
_MOVED_MODULES = {
    "cadsearch.models.adaboost": "cadsearch.models.boosting.adaboost",
    "cadsearch.models.osrbm": "cadsearch.models.oversampling.osrbm",
    "cadsearch.models.ssrbm": "cadsearch.models.rbm.ssrbm",
    "cadsearch.models.svm": "cadsearch.models.linear.svm",
}


def upgraded_classifier(stored: bytes) -> tuple[bytes, dict[str, Any]]:
    """The skops archive with today's modules of cadsearch's estimators, and its manifest."""
    upgraded = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(stored)) as old, zipfile.ZipFile(upgraded, "w") as new:
        schema = old.read(_SCHEMA)
        for before, now in _MOVED_MODULES.items():
            schema = schema.replace(f'"{before}"'.encode(), f'"{now}"'.encode())
        for name in old.namelist():
            new.writestr(name, schema if name == _SCHEMA else old.read(name))
    manifest = {"name": "the model", "keeps_rows": b'"support_vectors_"' in schema}
    return upgraded.getvalue(), manifest


def upgraded_files(name: str, files: Mapping[str, bytes]) -> tuple[str, dict[str, bytes]]:
    """The import path of a learner that is named FILE.py:NAME, and its files as modules."""
    file, _, attribute = name.rpartition(":")
    modules = {f"{_module_of(each)}.py": content for each, content in files.items()}
    return f"{_module_of(file)}:{attribute}", modules


@contextmanager
def earlier_module_names(pickled: bytes, files: Iterable[str]) -> Iterator[None]:
    """Give the files' modules, for the block, the names by which an earlier pickle knows them."""
    prefix = _MODULE_PREFIX.search(pickled)
    with ExitStack() as stack:
        for module in map(_module_of, files):
            if prefix and prefix[0] + module.encode() in pickled:
                earlier = prefix[0].decode() + module
                sys.modules[earlier] = import_module(module)
                stack.callback(sys.modules.pop, earlier)
        yield


def require_unedited(digests: Mapping[str, str]) -> None:
    """Refuse a model that skops loads from a user's own modules, if one has changed since."""
    for module, digest in digests.items():
        if digest_of_modules(module) != digest:
            raise InputError(
                f"{module} has been edited since this model was made, which could change its "
                "decisions. Add --trust to run the copy that the model holds."
            )


def _module_of(file: str) -> str:
    return PurePath(file).stem.replace(".", "_")
