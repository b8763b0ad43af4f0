"""Sees through colour codes, escapes and nested quotes, so that no pattern has to know of them."""

import re
from array import array
from bisect import bisect_right

from observer.secrets.shapes import Span

ESCAPED_BREAK = b"\v"
"""Stands for `\\n`, which ends a word, but neither a line nor a quoted value."""

_COLOUR = rb"(?:\[[0-9;:?]{0,32}[A-Za-z]|\(B)"
_ESCAPE = re.compile(
    rb"\x1b%b|\\\\{0,15}(?:(?:u001[bB]|x1[bB]|033|e)%b|[nrt/]|u00[2-7][0-9a-fA-F]|[\"'](?:[\\\"']*[\"'])?)"
    rb"|\"[\\\"']*[\"']|'[\\\"']*[\"']"
    rb"|%%(?:2[0267CcFf]|3[AaDdFf]|40)|&(?:quot|amp);" % (_COLOUR, _COLOUR)
)
_PLAIN = {b"n": ESCAPED_BREAK, b"r": ESCAPED_BREAK, b"t": b"\t", b"/": b"/", b"&quot;": b'"', b"&amp;": b"&"}


class Unescaped:
    """A text with its escapes decoded, which can map a span back to the original text."""

    def __init__(self, original: bytes) -> None:
        # From each of `_starts` in the plain text onwards, the original is further along by the matching `_shifts`.
        self._starts, self._shifts = array("q", [0]), array("q", [0])
        self.text = _ESCAPE.sub(self._replace, original)

    def original(self, span: Span) -> Span:
        start, last = span[0], span[1] - 1
        return self._place(start), self._place(last) + 1

    def _place(self, index: int) -> int:
        return index + self._shifts[bisect_right(self._starts, index) - 1]

    def _replace(self, escape: re.Match[bytes]) -> bytes:
        plain = _meaning(escape[0])
        shift = self._shifts[-1] + len(escape[0]) - len(plain)
        self._starts.append(escape.end() - shift)
        self._shifts.append(shift)
        return plain


def _meaning(escape: bytes) -> bytes:
    code = escape.replace(b"\\", b"")
    if code[0] in b"\"'":
        # Shells write one quote inside others as '\'' or '"'"'. Two may be an empty string.
        return code if len(code) <= 2 else code[:1]
    if code.startswith(b"%") or (code.startswith(b"u") and len(code) == 5):
        return bytes([int(code[-2:], 16)])
    return _PLAIN.get(code, b"")
