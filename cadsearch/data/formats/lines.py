"""The lines of a text file, plain or gzipped."""

import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Final, Self

from cadsearch.data.limits import MAX_LINE_LENGTH, require_modest_expansion
from cadsearch.errors import InputError

Line = tuple[int, str]
Block = tuple[int, str]  # a count of whole lines, and their text

BLOCK_CHARACTERS: Final = 8_000_000
_FEWEST_LINES: Final = 200  # in a block, since each column of it is read on its own


def without_gz(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


class Lines:
    """An iterator over lines, numbered from 1, which can also give a whole block at once."""

    def __init__(self, blocks: Iterator[Block]) -> None:
        self._blocks = blocks
        self._text, self._start = "", 0
        self._number = self._end = 1  # of the next line, and of the next block's first
        self._is_tried = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Line:
        if not self._has_more():
            raise StopIteration
        start, self._number = self._start, self._number + 1
        self._start = self._text.find("\n", start) + 1 or len(self._text)
        return self._number - 1, self._text[start : self._start]

    def untried(self) -> tuple[int, int, str] | None:
        """The rest of the block: its first line's number, its count of lines, and its text.

        Each block is offered once. After that, the result is None.
        """
        if not self._has_more() or self._is_tried:
            return None
        self._is_tried = True
        return self._number, self._end - self._number, self._text[self._start :]

    def skip_block(self) -> None:
        self._number = self._end

    def _has_more(self) -> bool:
        if self._number == self._end:
            count, self._text = next(self._blocks, (0, ""))
            self._start, self._end, self._is_tried = 0, self._end + count, False
        return self._number < self._end


def read_lines(path: Path, encoding: str) -> Lines:
    return Lines(_blocks(path, encoding))


def _blocks(path: Path, encoding: str) -> Iterator[Block]:
    gzipped = without_gz(path) != path
    try:
        with (
            path.open("rb") as file,
            io.TextIOWrapper(gzip.GzipFile(fileobj=file) if gzipped else file, encoding) as text,
        ):
            lines = characters = 0
            size = BLOCK_CHARACTERS
            while block := text.read(size):
                block += text.readline(MAX_LINE_LENGTH + 1)
                count = block.count("\n", 0, -1) + 1
                lines += count
                characters += len(block)
                if len(block) - block.rfind("\n", 0, -1) - 1 > MAX_LINE_LENGTH:
                    raise InputError(
                        f"{path}, line {lines}: longer than the limit of {MAX_LINE_LENGTH:,} "
                        "characters. Check that the file is a table with one row per line."
                    )
                if gzipped:
                    require_modest_expansion(file.tell(), characters, str(path))
                yield count, block
                size = min(max(size, _FEWEST_LINES * characters // lines), MAX_LINE_LENGTH)
    except UnicodeError:
        raise InputError(
            f"{path} is not text in the encoding {encoding}. Save it as UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is unknown. Try utf-8 or cp1252.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path} is not a whole gzip file. Copy or export it again.") from None
