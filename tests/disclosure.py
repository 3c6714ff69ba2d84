"""The look-ups by which someone with a patient's features could find them in a folder."""

import gzip
import json
import re
import sqlite3
from contextlib import closing

import numpy as np

NUMBER = re.compile(r"-?\d+\.\d{6,}(?:e-?\d+)?")
LONG_INTEGER = re.compile(r"(?<![\d.])\d{15,20}(?![\d.])")


class Contents:
    """Every text, number and hash in some folders, whatever kind of file holds it."""

    def __init__(self, *folders):
        self.texts, self.numbers, self.hashes = {}, {}, {}
        for file in (each for folder in folders for each in folder.rglob("*") if each.is_file()):
            if ".cadsearch" not in file.parts:
                self._read(file)

    def _read(self, file):
        arrays, text = [], ""
        if file.suffix == ".npz":
            with np.load(file, allow_pickle=False) as stored:
                arrays = [stored[name].ravel() for name in stored]
        elif file.suffix != ".png":  # whose compressed bytes spell short words by chance
            text = _text_of(file)
        floats = [each for each in arrays if each.dtype.kind == "f"]
        self.texts[file] = text
        self.numbers[file] = np.concatenate([np.array(NUMBER.findall(text), float), *floats])
        self.hashes[file] = {int(each) for each in LONG_INTEGER.findall(text)}
        self.hashes[file].update(*(each.tolist() for each in arrays if each.dtype == np.uint64))

    def with_numbers(self, values, most=0):
        """The files that hold more than ``most`` of the values, to float32's precision."""
        values = np.sort(values[np.isfinite(values)])
        counts = {}
        for file, numbers in self.numbers.items():
            numbers = np.sort(numbers[np.isfinite(numbers)])
            slack = 2e-7 * np.abs(values)
            near = np.searchsorted(numbers, values + slack, "right")
            counts[file] = int(np.sum(near > np.searchsorted(numbers, values - slack)))
        return {str(file): count for file, count in counts.items() if count > most}

    def with_hashes(self, hashes):
        hashes = set(hashes.tolist())
        return [str(file) for file, found in self.hashes.items() if found & hashes]

    def with_words(self, pattern):
        return [str(file) for file, text in self.texts.items() if re.search(pattern, text)]

    def longest_list(self):
        """The length of the longest list of numbers in any JSON file."""
        found = (json.loads(text) for file, text in self.texts.items() if file.suffix == ".json")
        return max(map(_longest_list, found))


def _text_of(file):
    raw = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    text = raw.decode(errors="ignore")  # with what a database has freed, and not yet overwritten
    if file.suffix == ".db":
        with closing(sqlite3.connect(f"file:{file}?mode=ro", uri=True)) as connection:
            text += "\n".join(connection.iterdump())
    return text


def _longest_list(value):
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    own = len(value) if isinstance(value, list) and parts and isinstance(value[0], float) else 0
    return max([own, *map(_longest_list, parts)])
