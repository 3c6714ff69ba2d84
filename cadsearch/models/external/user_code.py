"""A user's own objects: how they are told from a library's, and pickled."""

import io
import marshal
import os
import site
import sys
import sysconfig
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from cadsearch.models.external.project import COPY_PREFIX

_ON_GPU = "cadsearch_trained_on_gpu"

_LIBRARY_FOLDERS = tuple(
    f"{folder}{os.sep}"
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        Path(__file__).parents[2],
    )
)


def is_users_file(path: str) -> bool:
    """Whether a path is that of the user's own Python code, and not of an installed library.

    A notebook's cell counts, whose name may be in angle brackets.
    """
    is_python = path.endswith((".py", ">")) and not path.startswith("<frozen")
    is_in_a_library_folder = path.startswith(_LIBRARY_FOLDERS) or f"site-packages{os.sep}" in path
    return is_python and not is_in_a_library_folder and not _was_installed(Path(path))


def _was_installed(file: Path) -> bool:
    """Whether an installer put the file where it is, as in a cluster's module on PYTHONPATH."""
    folders = (folder for folder in file.parents if str(folder) in sys.path)
    return any(file.relative_to(each).as_posix() in _installed_in(each) for each in folders)


@cache
def _installed_in(folder: Path) -> frozenset[str]:
    records = (file.read_text("utf-8") for file in folder.glob("*.dist-info/RECORD"))
    return frozenset(line.partition(",")[0] for each in records for line in each.splitlines())


def is_users_module(name: str | None) -> bool:
    """Whether a module is the user's own, or one that no other process could import by its name."""
    module = sys.modules.get(str(name))
    if name == "__main__" or module is None:
        return True
    return is_users_file(str(getattr(module, "__dict__", {}).get("__file__")))


def users_modules() -> list[ModuleType]:
    """The modules that were imported from the user's own files, and not from a project's copy."""
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and name == module.__name__ != "__main__"
        and is_users_module(name)
        and COPY_PREFIX not in str(module.__file__)
    ]


def package_of(name: str) -> str:
    return name.replace(":", ".").partition(".")[0]


def to_pickle(thing: Any) -> bytes:
    """A pickle that carries the user's own classes and functions by value."""
    buffer = io.BytesIO()
    _Pickler(buffer).dump(thing)
    return buffer.getvalue()


def parts_of(thing: Any) -> list[Any]:
    """Every object that its pickle would hold."""
    parts = []

    class Collector(_Pickler):
        def persistent_id(self, part: Any) -> int | None:
            parts.append(part)
            return 0 if isinstance(part, np.ndarray) and part.dtype != object else None

    Collector(io.BytesIO()).dump(thing)
    return parts


def packages_in(thing: Any) -> set[str]:
    """The libraries that its pickle names."""
    parts = parts_of(thing)
    modules = {part.__name__ for part in parts if isinstance(part, ModuleType)}
    modules |= {part.__module__ for part in parts if isinstance(part, type | FunctionType)}
    packages = {package_of(name) for name in modules if not is_users_module(name)}
    return packages - sys.stdlib_module_names


def drop_optimiser_state(estimator: Any) -> None:
    """Empty the gradients, and torch's and scikit-learn's optimisers, which no score needs."""
    from sklearn.neural_network import MLPClassifier  # which scoring has no time to import

    torch = sys.modules.get("torch")
    for part in parts_of(estimator):
        if torch and isinstance(part, torch.optim.Optimizer):
            part.zero_grad()
            if package_of(type(part).__module__) == "torch":  # another may hold averaged weights
                part.state.clear()
        elif isinstance(part, MLPClassifier):
            vars(part).pop("_optimizer", None)


def move_tensors(estimator: Any, device: str) -> None:
    """Move the torch tensors that it trained on a GPU, and change its ``device`` with them.

    Each is marked, in a way that is stored with it, since its code expects the others on the CPU.
    """
    if not (torch := sys.modules.get("torch")):
        return
    tensors = (part for part in parts_of(estimator) if isinstance(part, torch.Tensor))
    moved = [tensor for tensor in tensors if tensor.is_cuda or _ON_GPU in vars(tensor)]
    for tensor in moved:
        vars(tensor)[_ON_GPU] = True
        tensor.grad = None
        tensor.data = tensor.data.to(device)
    if moved and "device" in (own := vars(estimator)):
        own["device"] = device if isinstance(own["device"], str) else torch.device(device)


class _Pickler(cloudpickle.Pickler):
    def dump(self, thing: Any) -> None:
        registered = cloudpickle.list_registry_pickle_by_value()
        with ExitStack() as stack:
            for module in users_modules():
                if module.__name__ not in registered:
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            super().dump(thing)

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
