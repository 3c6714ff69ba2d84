"""How to read a table: the options that the command line and the Python API share."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field


class TableLayout(BaseModel):
    """Each field is a keyword argument in Python and a flag on the command line."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    patient_column: str | None = Field(
        None, description="Column of patient ids (default patient_id), or none for one per row."
    )
    label_column: str | None = Field(
        None, description="Column of candidate labels (default label), or none."
    )
    patient_label_column: str | None = Field(
        None, description="Column of patient labels (default patient_label, if present)."
    )
    positive: str | None = Field(None, description="The label value that means positive.")
    negative: str | None = Field(
        None, description="The label value that means negative, where all others are positive."
    )
    ignore: tuple[str, ...] = Field((), description="Columns to drop, as a,b.")
    keep: tuple[str, ...] = Field((), description="Columns to keep without learning from them.")
    no_header: bool = Field(
        False, description="The file has no header: name columns by position, from 1 or from -1."
    )
    labels: Path | None = Field(None, description="A file of labels, row for row with the data.")
    encoding: str = Field("utf-8-sig", description="The file's text encoding.")
