"""Finds the steps by which a harness carried tool calls into the sandbox."""

import bisect
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from observer.evaluator.verdict import StepSummary
from observer.rules import Actor
from observer.secrets.names import PSEUDONYM
from observer.secrets.text import REDACTED
from observer.text import printable
from observer.trajectories.model import ToolCall

SLACK_SECONDS = 0.05
"""How far the harness's clock and the recording's may differ."""

_WORD = re.compile(r"\\(?:x[0-9a-f]{2}|[nrt])|(\w+)")
_MAX_CANDIDATES = 64


def words(text: str) -> str:
    """What is left of a command once quoting, spacing and escapes are dropped. A space ends each word."""
    return "".join(f"{word} " for word in _WORD.findall(printable(text)) if word)


def could_hold(call: ToolCall, time: float, slack: float = SLACK_SECONDS) -> bool:
    return (call.started or 0) - slack <= time <= (call.finished or math.inf) + slack


class Aligner:
    """A harness wraps a command, as in `timeout 60 bash -c COMMAND`, so a step's command line ends with its call."""

    def __init__(self, calls: Sequence[ToolCall]) -> None:
        self.calls = calls
        self.words = [words(call.text) for call in calls]
        self._by_words: dict[str, list[int]] = defaultdict(list)
        for index, text in enumerate(self.words):
            self._by_words[text].append(index)
        self._sorted = sorted(self._by_words)

    def align(self, steps: Sequence[StepSummary]) -> dict[int, StepSummary]:
        """For each call's index, its step: the longest matching that keeps the order of both."""
        tails: list[int] = []
        links: list[_Link] = []
        for step in steps:
            if step.actor is not Actor.AGENT:
                continue
            last = tails[-1] if tails else -1
            fitting = (index for index in self._carried(step.command) if could_hold(self.calls[index], step.started))
            nearest = sorted(set(fitting), key=lambda index: abs(index - last))[:_MAX_CANDIDATES]
            for index in sorted(nearest, reverse=True):
                length = bisect.bisect_left(tails, index)
                if length == len(tails) or index < tails[length]:
                    tails[length : length + 1] = [index]
                    links[length : length + 1] = [(index, step, links[length - 1] if length else None)]
        return dict(_unlinked(links[-1] if links else None))

    def _carried(self, command: str) -> list[int]:
        """The calls that account for the most of the command line."""
        known, redacted, _ = re.sub(PSEUDONYM.pattern.decode(), REDACTED.decode(), command).partition(REDACTED.decode())
        cut = bool(redacted) or known.endswith("…")
        text = words(known).removesuffix(" ") if cut else words(known)
        for start in (word.start() for word in re.finditer(r"\w+", text)):
            rest = text[start:]
            if cut and not redacted and len(rest) < start:  # Too little is left to tell a call by.
                break
            if cut:
                first, end = (bisect.bisect_left(self._sorted, bound) for bound in (rest, rest + "\U0010ffff"))
                found = self._sorted[first:end]
            else:  # tmux is told to press Enter
                found = [key for key in (rest, rest.removesuffix("Enter ")) if key and key in self._by_words][:1]
            if found:
                return [index for key in found for index in self._by_words[key]]
        return []


_Link = tuple[int, StepSummary, "_Link | None"]


def _unlinked(link: _Link | None) -> Iterator[tuple[int, StepSummary]]:
    while link:
        index, step, link = link
        yield index, step
