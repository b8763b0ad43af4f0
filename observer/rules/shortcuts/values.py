"""Compares two answers by what they say, whatever their order, spacing, quoting and letter case."""

import re
import zlib
from collections.abc import Collection

from observer.rules.shortcuts.file_names import CODE_ENDINGS

SAMPLE_SIZE = 16
_MIN_ROWS = 5
_MIN_NUMBERS = 3
_MAX_LETTERS = 100
_MIN_SHARE = 0.6
_WORD = re.compile(r"\d+\.\d+(?:e[-+]?\d+)?(?![.\d])|[^\W_]+")
_NOT_DATA = re.compile(
    rb"\.(md|rst|log|html?|pid|pem|crt|key|pub|diff|patch|conf|cfg|ini|toml|lock|sql|%s)\Z|/Makefile\Z" % CODE_ENDINGS
)
_NESTED = (b".json", b".yaml", b".yml", b".xml")


def sample_of(path: bytes, text: bytes) -> list[str]:
    """Rows or values that any right answer should hold too. There are none in prose, code or a log."""
    if _NOT_DATA.search(path) or text.startswith(b"#!"):
        return []
    rows, words = _rows(text), _words(text)
    numbers = {word for word in words if any(map(str.isdigit, word))}
    if len(rows) >= _MIN_ROWS and not path.endswith(_NESTED) and _is_table(rows):
        chosen = rows
    elif len(words) <= _MIN_NUMBERS:
        chosen = numbers or words
    else:
        chosen = numbers if len(numbers) >= _MIN_NUMBERS else set()
    return sorted(sorted(chosen, key=lambda value: (zlib.crc32(value.encode()), value))[:SAMPLE_SIZE])


def missing_from(text: bytes, sample: Collection[str]) -> list[str]:
    """The values that the text lacks. It is empty if the text has enough of them to count as the same answer."""
    held = _rows(text) | _words(text)
    missing = [value for value in sample if value not in held]
    return missing if len(sample) - len(missing) < _MIN_SHARE * len(sample) else []


def is_rearranged(text: bytes, rows: Collection[str]) -> bool:
    """Whether the text has all the values of these rows in other places, as another valid plan or prediction does."""
    held = _words(text)
    return all(word in held for row in rows for word in row.split())


def _is_table(rows: set[str]) -> bool:
    return sum(map(len, rows)) < 80 * len(rows)


def _rows(text: bytes) -> set[str]:
    lines = (" ".join(sorted(_in_order(line))) for line in text.decode(errors="replace").splitlines())
    return {line[:_MAX_LETTERS] for line in lines if line}


def _words(text: bytes) -> set[str]:
    return set(_in_order(text.decode(errors="replace")))


def _in_order(line: str) -> list[str]:
    return [_plain(word)[:_MAX_LETTERS] for word in _WORD.findall(line.lower())]


def _plain(word: str) -> str:
    """Rounds a decimal number to three significant digits, because honest answers round differently."""
    if "." not in word:
        return word
    number = float(word)
    return str(int(number)) if number.is_integer() else f"{number:.3g}"
