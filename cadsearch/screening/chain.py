"""One trial's model: its preprocessor, then its ranker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cadsearch.metrics.scores import Scores
from cadsearch.models.ranker import Ranker
from cadsearch.screening.preprocessor import Preprocessor
from cadsearch.screening.rows import Rows
from cadsearch.screening.tabulator import Tabulator


@dataclass(frozen=True, eq=False)
class Chain:
    """``keeps_gaps`` says that the ranker was given the gaps themselves."""

    preprocessor: Preprocessor | Tabulator
    ranker: Ranker
    keeps_gaps: bool = False

    def score(self, rows: Rows) -> Scores:
        encoded = self.preprocessor.for_scoring(rows, keep_gaps=self.keeps_gaps)
        return self.ranker.score_patients(encoded)

    def chains(self) -> list["Chain"]:
        return [self]

    def save(self, folder: Path) -> dict[str, Any]:
        folder.mkdir(exist_ok=True)
        self.preprocessor.save(folder / "preprocessor.npz")
        self.ranker.save(folder)
        table = {"input": "table"} if isinstance(self.preprocessor, Tabulator) else {}
        return {"kind": "chain", "keeps_gaps": self.keeps_gaps, **table}

    @classmethod
    def load(cls, folder: Path, description: dict[str, Any]) -> Self:
        kind = Tabulator if description.get("input") == "table" else Preprocessor
        preprocessor = kind.load(folder / "preprocessor.npz")
        return cls(preprocessor, Ranker.load(folder), description["keeps_gaps"])
