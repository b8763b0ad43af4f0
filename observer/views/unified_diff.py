"""A unified diff that takes bounded time, even on texts that were made to be slow."""

from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from itertools import accumulate

NO_NEWLINE = b"\\ No newline at end of file"

_CONTEXT_LINES = 3
_STEPS_PER_LINE = 100


def hunks(before: bytes, after: bytes) -> Iterator[bytes]:
    """The lines below the `---` and `+++` header, with no line feeds."""
    old, new = _lines(before), _lines(after)
    for group in _BoundedMatcher(old, new).get_grouped_opcodes(_CONTEXT_LINES):
        yield b"@@ -%s +%s @@" % (_range(group[0][1], group[-1][2]), _range(group[0][3], group[-1][4]))
        for tag, old_start, old_end, new_start, new_end in group:
            yield from _signed(b" " if tag == "equal" else b"-", old[old_start:old_end])
            if tag != "equal":
                yield from _signed(b"+", new[new_start:new_end])


class _BoundedMatcher(SequenceMatcher[bytes]):
    """A matcher with a budget of steps, since difflib takes cubic time at worst.

    Once the budget is spent, the rest of the text counts as replaced. That diff is longer, but still correct.
    """

    b2j: dict[bytes, list[int]]

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, old, new)
        self._steps_left = _STEPS_PER_LINE * (len(old) + len(new))
        self._steps_before = [0, *accumulate(1 + len(self.b2j.get(line, ())) for line in old)]

    def find_longest_match(self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None) -> Match:
        self._steps_left -= self._steps_before[-1 if ahi is None else ahi] - self._steps_before[alo]
        return super().find_longest_match(alo, ahi, blo, bhi) if self._steps_left >= 0 else Match(alo, blo, 0)


def _lines(text: bytes) -> list[bytes]:
    """Splits at line feeds only, as `patch` does."""
    *whole, rest = text.split(b"\n")
    return [line + b"\n" for line in whole] + ([rest] if rest else [])


def _signed(sign: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield sign + line.removesuffix(b"\n")
        if not line.endswith(b"\n"):
            yield NO_NEWLINE


def _range(start: int, end: int) -> bytes:
    return b"%d" % end if end - start == 1 else b"%d,%d" % (start + (end > start), end - start)
