"""How to read a table: the options that the command line and the Python API share."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, field_validator


class TableLayout(BaseModel):
    """The options that say how to read a table.

    Each field is a keyword argument in Python and a flag on the command line.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    patient_column: str | None = Field(
        None, description="Column of patient ids (default patient_id), or none for one per row."
    )
    visit_column: str | None = Field(
        None,
        description="Column of dates, times or numbers, for one decision at each of a patient's "
        "visits (default for a model: its own), or none.",
    )
    label_column: str | None = Field(
        None, description="Column of candidate labels (default label), or none."
    )
    patient_label_column: str | None = Field(
        None, description="Column of patient labels (default patient_label, if present)."
    )
    positive: str | None = Field(None, description="The label value that means positive.")
    negative: str | None = Field(
        None,
        description="The label value that means negative. Alone, it makes other grades positive.",
    )
    ignore: tuple[str, ...] = Field((), description="Columns to drop, as a,b or 'prefix_*'.")
    keep: tuple[str, ...] = Field((), description="Columns to keep without learning from them.")
    baseline: tuple[str, ...] = Field(
        (), description="Columns with an existing score or a reader's call, to compare against."
    )
    categorical: tuple[str, ...] = Field(
        (), description="Columns to read as categories whatever they hold, such as numeric codes."
    )
    missing_values: tuple[str, ...] = Field(
        (), description="Codes that mean missing, as 999,-999, or in one column, as chol=0."
    )
    no_header: bool = Field(
        False, description="The file has no header: name columns by position, from 1 or from -1."
    )
    labels: Path | None = Field(None, description="A file of labels, row for row with the data.")
    encoding: str = Field("utf-8-sig", description="The file's text encoding.")

    @field_validator("ignore", "keep", "baseline", "categorical", "missing_values", mode="before")
    @classmethod
    def _listed(cls, value: object) -> object:
        """The items of a list option. One string or number is read as the flag reads it."""
        if isinstance(value, str | int | float):
            return [item.strip() for item in str(value).split(",") if item.strip()]
        return value
