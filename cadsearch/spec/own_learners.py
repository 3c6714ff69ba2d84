"""Where a space's own learners come from: a file, Python itself, or an import path."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from cadsearch.spec.domains import Value


@dataclass
class Origins:
    """``folders`` are searched in turn for a file. ``given`` is what came from Python, by name."""

    folders: list[Path] = field(default_factory=lambda: [Path()])
    given: dict[str, Any] = field(default_factory=dict)

    def of(self, name: str) -> Any:
        """A file's path, the thing itself, or None for an import path."""
        file = name.rpartition(":")[0]
        if name in self.given or not file.endswith(".py"):
            return self.given.get(name)
        places = [folder / Path(file).expanduser() for folder in self.folders]
        return next(filter(Path.is_file, places), places[0])

    def as_document(self, written: Any) -> Any:
        """A copy as YAML would give it, with a name in place of each estimator or function."""
        if hasattr(written, "tolist"):  # NumPy's values, without its import at every start
            return written.tolist()
        if isinstance(written, Value):
            return written
        if isinstance(written, Mapping):
            return {
                key: self._named(each) if key in ("name", "learner") else self.as_document(each)
                for key, each in written.items()
            }
        if isinstance(written, list | tuple | range):
            return list(map(self.as_document, written))
        return written

    def _named(self, written: Any) -> Any:
        if isinstance(written, list | tuple):
            return list(map(self._named, written))
        if not (callable(written) or hasattr(written, "fit")):
            return self.as_document(written)
        label = "python:" + getattr(written, "__name__", type(written).__name__).strip("<>")
        names = (f"{label}-{number}" if number > 1 else label for number in count(1))
        name = next(name for name in names if self.given.get(name, written) is written)
        self.given[name] = written
        return name
