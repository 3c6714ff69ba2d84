"""Finding out before the first image, and not after the last, that results have nowhere to go."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile

from cadsearch.data.formats.folders import is_read_from
from cadsearch.errors import InputError


def prepare_cohort_file(out: Path, inputs: Iterable[object]) -> None:
    if out.suffix.lower() != ".parquet" or out.is_dir():
        raise InputError(f"--out must be a .parquet file, but is {out}.")
    for path in inputs:
        if isinstance(path, str | Path) and is_read_from(out, path):
            raise InputError(f"--out would overwrite the input {path}. Give another name.")
    prepare_folder(out.parent)


def prepare_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}.") from error
