"""Pickles that carry a user's own classes and functions, and what such a pickle would hold."""

import io
import marshal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from cadsearch.arrays import Matrix
from cadsearch.data.images import Images
from cadsearch.models.external.origins import (
    is_users_file,
    is_users_module,
    package_of,
    users_modules,
)

# Where scikit-learn keeps some of the rows, perhaps as an earlier step has transformed them.
_ATTRIBUTES = {"support_vectors_", "_fit_X", "X_fit_", "X_train_", "component_indices_"}


def dumps(thing: Any) -> bytes:
    _dump(_Pickler(buffer := io.BytesIO()), thing)
    return buffer.getvalue()


def visit_parts(thing: Any, visit: Callable[[Any], None]) -> None:
    """Call ``visit`` with every object that the pickle of ``thing`` would hold."""

    class Visitor(_Pickler):
        def persistent_id(self, part: Any) -> int | None:
            visit(part)
            return 0 if isinstance(part, np.ndarray) and part.dtype != object else None

    _dump(Visitor(io.BytesIO()), thing)


def packages_in(thing: Any) -> set[str]:
    """The libraries that its pickle names."""
    modules: set[str] = set()

    def visit(part: Any) -> None:
        if isinstance(part, ModuleType):
            modules.add(part.__name__)
        elif isinstance(part, type | FunctionType):
            modules.add(part.__module__)

    visit_parts(thing, visit)
    packages = {package_of(name) for name in modules if not is_users_module(name)}
    return packages - sys.stdlib_module_names


def move_to_cpu(estimator: Any) -> None:
    """Move its torch tensors, and change its ``device``, so that it loads where there is no GPU."""
    if not (torch := sys.modules.get("torch")):
        return
    moved = []

    def visit(part: Any) -> None:
        if isinstance(part, torch.Tensor) and part.is_cuda:
            part.grad, part.data = None, part.data.cpu()
            moved.append(part)

    visit_parts(estimator, visit)
    if moved and "device" in (own := vars(estimator)):
        own["device"] = "cpu" if isinstance(own["device"], str) else torch.device("cpu")


def holds_bytecode(pickled: bytes) -> bool:
    """Whether a pickle holds compiled code, which ties it to one version of Python."""
    return b"_make_function" in pickled


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, CodeType) and is_users_file(thing.co_filename):
            # cloudpickle leaves out the file, whose name an error must show.
            return marshal.loads, (marshal.dumps(_without_folders(thing)),)
        reduced = super().reducer_override(thing)
        if isinstance(thing, type) and reduced is not NotImplemented and len(reduced) > 2:
            # Without its tracking id, a class loads as a new one. With it, loading would
            # overwrite the methods of the class that is live in the user's notebook.
            make, (*arguments, _, extra), *rest = reduced
            return make, (*arguments, None, extra), *rest
        return reduced


def _without_folders(code: CodeType) -> CodeType:
    inner = (_without_folders(each) if type(each) is CodeType else each for each in code.co_consts)
    return code.replace(co_filename=Path(code.co_filename).name, co_consts=tuple(inner))


def _dump(pickler: _Pickler, thing: Any) -> None:
    registered = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as stack:
        for module in users_modules():
            if module.__name__ not in registered:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        pickler.dump(thing)


def keeps_rows(estimator: Any, rows: Matrix, images: Images | None = None) -> bool:
    found, paths = [], set() if images is None else set(images.paths) - {""}

    def visit(part: Any) -> None:
        is_path = isinstance(part, str | Path) and str(part) in paths
        if is_path or _is_patient_data(part, rows) or (images and _holds_images(part, images)):
            found.append(True)

    visit_parts(estimator, visit)
    return bool(found)


def _holds_images(part: Any, images: Images) -> bool:
    """Whether it is the images, or an array of several of their size. A mean image is not."""
    shape = getattr(part, "shape", None)
    is_stack = isinstance(shape, tuple) and len(shape) > 2 and shape[0] > 3
    return isinstance(part, Images) or (is_stack and part.shape[-2:] == images.shape[-2:])


def _is_patient_data(part: Any, rows: Matrix) -> bool:
    if isinstance(part, pd.DataFrame):
        return len(part) > 0
    if isinstance(part, dict):
        return not _ATTRIBUTES.isdisjoint(part)
    if isinstance(part, list):
        return len(part) == len(rows) and isinstance(part[0], list | tuple | dict | np.ndarray)
    shape = getattr(part, "shape", None)
    if not isinstance(shape, tuple) or len(shape) != 2 or not shape[0]:
        return False
    if shape[0] == len(rows):
        return True
    is_comparable = isinstance(part, np.ndarray) and part.dtype.kind == "f"
    if not (is_comparable and shape[1] == rows.shape[1] > 0):
        return False
    with np.errstate(over="ignore"):
        return bool((rows == part[0].astype(rows.dtype)).all(axis=1).any())
