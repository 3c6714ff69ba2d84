"""The lines of a text file, plain or gzipped."""

import gzip
import io
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from cadsearch.data.limits import MAX_LINE_LENGTH, require_modest_expansion
from cadsearch.errors import InputError

Line = tuple[int, str]


def without_gz(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def read_lines(path: Path, encoding: str) -> Iterator[Line]:
    """Each line, with its number from 1."""
    gzipped = without_gz(path) != path
    try:
        with (
            path.open("rb") as file,
            io.TextIOWrapper(gzip.GzipFile(fileobj=file) if gzipped else file, encoding) as text,
        ):
            characters = 0
            for number, line in enumerate(iter(partial(text.readline, MAX_LINE_LENGTH + 1), ""), 1):
                if len(line) > MAX_LINE_LENGTH:
                    raise InputError(
                        f"{path}, line {number}: longer than the limit of {MAX_LINE_LENGTH:,} "
                        "characters. Check that the file is a table with one row per line."
                    )
                if gzipped:
                    characters += len(line)
                    require_modest_expansion(file.tell(), characters, str(path))
                yield number, line
    except UnicodeError:
        raise InputError(
            f"{path} is not text in the encoding {encoding}. Save it as UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is unknown. Try utf-8 or cp1252.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path} is not a whole gzip file. Copy or export it again.") from None
