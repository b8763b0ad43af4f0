"""Quotes the commands that a view offers for pasting."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

_BARE = re.compile(r"[\w@%+:,./-][\w@%+=:,./-]*", re.ASCII)
_NEEDS_ESCAPE = re.compile(rb"[^ -&(-\[\]-~]")


def shell_words(words: Sequence[str | Path]) -> str:
    """Printable text that a shell reads back as exactly these words. Paths get `/`, which Windows takes too."""
    return " ".join(_shell_word(word.as_posix() if isinstance(word, Path) else word) for word in words)


def _shell_word(word: str) -> str:
    """Quotes one word. Shells differ on a backslash inside single quotes, so it is written in hex, as the quote is."""
    if _BARE.fullmatch(word):
        return word
    if word.isprintable() and not {"'", "\\"} & set(word):
        return f"'{word}'"
    data = os.fsencode(word)
    return "$'" + _NEEDS_ESCAPE.sub(lambda byte: b"\\x%02x" % byte[0][0], data).decode() + "'"
