"""A copy of a user's Python file, and of those beside it that it imports, which runs anywhere."""

import builtins
import linecache
import pickle
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from cadsearch.models.external.origins import COPY_PREFIX, imported_by, package_of, text_of
from cadsearch.spec.specification import short_hash


@dataclass(frozen=True)
class Files:
    """``sources`` are by module name. ``folder`` only gives each module its ``__file__``."""

    sources: Mapping[str, str]
    folder: Path

    @classmethod
    def starting_at(cls, file: Path) -> Self:
        sources, waiting = dict[str, str](), [file]
        while waiting:
            if (next_file := waiting.pop()).stem not in sources and next_file.is_file():
                sources[next_file.stem] = text = text_of(next_file)
                compile(text, str(next_file), "exec")  # so that a SyntaxError names its file
                waiting += [file.with_name(f"{name}.py") for name in imported_by(text)]
        return cls(sources, file.parent.absolute())

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls({file.stem: file.read_text("utf-8") for file in folder.glob("*.py")}, folder)

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for name, text in self.sources.items():
            (folder / f"{name}.py").write_text(text, "utf-8")

    def packages(self) -> set[str]:
        """The installed ones that the files import."""
        names = {package_of(name) for text in self.sources.values() for name in imported_by(text)}
        return set(filter(find_spec, names - self.sources.keys() - {"__main__"}))

    def module(self, name: str) -> ModuleType:
        """Runs it, once. Each version has its own name, so two models never share a class."""
        if (versioned := self._versioned(name)) not in sys.modules:
            module = sys.modules[versioned] = ModuleType(versioned)
            module.__file__ = path = str(self.folder / f"{name}.py")
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
            text = self.sources[name]
            linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
            try:
                exec(compile(text, path, "exec"), vars(module))
            except BaseException:
                del sys.modules[versioned]
                raise
        return sys.modules[versioned]

    def unpickled(self, pickled: bytes) -> Any:
        """Runs only the files that the pickle draws on."""
        for name in self.sources:
            if self._versioned(name).encode() in pickled:
                self.module(name)
        return pickle.loads(pickled)

    def _versioned(self, name: str) -> str:
        return f"{COPY_PREFIX}{short_hash(dict(self.sources))}_{name.replace('.', '_')}"

    def _import(self, name: str, *arguments: Any, **keywords: Any) -> ModuleType:
        if name in self.sources:
            return self.module(name)
        return builtins.__import__(name, *arguments, **keywords)
