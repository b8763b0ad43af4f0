"""Finds the tool calls that contain a command's text, despite quoting, wrapping and shortening."""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from observer.rules.model.command_table import KEPT_TEXT_BYTES
from observer.secrets.names import PSEUDONYM
from observer.secrets.text import REDACTED
from observer.text import printable
from observer.trajectories.model import ToolCall

_MAX_LINES = 100  # A command may start at this many lines of one call.
_MAX_PLACES = 500_000
_MAX_COMPARED = 4096

_WORD = re.compile(r"\\(?:x[0-9a-f]{2}|[nrt])|(\w+)")
_LINE_END = re.compile(r"\\[nr]")
_SHELL = re.compile(
    r"""\A(?:(?:[^;&|\\]{0,200}?[ /'"])?(?:ba|da|z)?sh(?: -\S+){0,4} -\w*c |timeout(?: -\w \w+){0,4} \d\S* ){1,4}"""
)
_TYPING = re.compile(r"\Atmux send-keys(?: -t \S+| -\S+)* (.*?)(?: Enter)?\Z")
_SIGNALS_ITS_END = re.compile(r"; tmux wait -S \w+")
_PREPARATION = re.compile(r"\A(?:cd|source|\.|export|set) [^;&]*(?:&&|;) *")
_HIDDEN = re.compile(f"{PSEUDONYM.pattern.decode()}|{re.escape(REDACTED.decode())}|…\\Z")


def words(text: str) -> str:
    """What is left of a command once quoting, spacing and escapes are dropped. A space ends each word."""
    return "".join(f"{word} " for word in _WORD.findall(printable(text)) if word)


def is_commonplace(command: str) -> bool:
    """Whether a command is as short as `ls -l`, and so may be in any trajectory."""
    return all(reading.count(" ") < 3 for reading in _readings(command)[-1:])


def _lines(text: str) -> list[str]:
    """The words of each line that has any. A newline ends each."""
    lines = _LINE_END.split(_SIGNALS_ITS_END.sub("", printable(text)))
    plain = (words(_SHELL.sub("", line.lstrip())) for line in lines)
    return [f"{line}\n" for line in plain if line]


class Place(NamedTuple):
    """The line of a call at which a command starts. One call may type several commands."""

    call: int
    offset: int


class CallIndex:
    def __init__(self, calls: Sequence[ToolCall]) -> None:
        self.calls = calls
        self._texts: list[str] = []
        self._by_line: dict[str, list[Place]] = defaultdict(list)
        most_lines = min(_MAX_LINES, max(1, _MAX_PLACES // max(1, len(calls))))
        for number, call in enumerate(calls):
            lines = _lines(call.text)
            self._texts.append("".join(lines))
            offsets = itertools.accumulate(map(len, lines), initial=0)
            for line, offset in zip(lines[:most_lines], offsets, strict=False):
                self._by_line[line].append(Place(number, offset))
        self._sorted = sorted(self._by_line)

    def places(self, command: str, *, typed: bool) -> list[Place]:
        """Where the command starts in the calls, in their order. A typed command may continue in later calls."""
        for text in _readings(command):
            if found := sorted(place for place in self._starting(text) if self._spells(place, text, typed)):
                return found
        return []

    def is_whole(self, place: Place, command: str) -> bool:
        """Whether the command is all that the call holds."""
        return not place.offset and self._texts[place.call] in _readings(command)

    def _starting(self, text: str) -> Iterator[Place]:
        start = "".join(text.partition("\n")[:2])
        first, end = (bisect.bisect_left(self._sorted, bound) for bound in (start, start + "\U0010ffff"))
        return (
            place for line in self._sorted[first : min(end, first + _MAX_COMPARED)] for place in self._by_line[line]
        )

    def _spells(self, place: Place, text: str, typed: bool) -> bool:
        rest = self._texts[place.call][place.offset : place.offset + len(text)]
        return rest == text or (typed and text.startswith(rest))


@lru_cache(maxsize=1 << 15)
def _readings(command: str) -> tuple[str, ...]:
    """The command as it stands, and then without each `cd` or `export` that a harness may have put before it.

    A reading ends in a newline unless the rest of the command was redacted or cut off.
    """
    known, *hidden = _HIDDEN.split(command, 1)
    is_cut = bool(hidden) or len(command.encode(errors="replace")) >= KEPT_TEXT_BYTES
    # Release 1 has only steps. Their text still includes the shell, or under Terminus the `tmux send-keys`.
    known = _SHELL.sub("", known)
    readings = list(dict.fromkeys([known, _TYPING.sub(r"\1", known)]))
    while len(readings) < 8 and (shorter := _PREPARATION.sub("", readings[-1])) != readings[-1]:
        readings.append(shorter)
    texts = ("".join(_lines(reading)) for reading in readings)
    return tuple(text.removesuffix(" \n") if is_cut else text for text in texts if text)
