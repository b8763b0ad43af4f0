"""Fits the sections of a digest into a number of bytes."""

import json
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from observer.text import clip, printable

QUOTED_LENGTH = 240
_HEADING_BYTES = len(" (999,999 of 999,999 shown)\n\n## \n")


@dataclass(frozen=True)
class DigestEntry:
    events: list[int]
    text: str

    @property
    def line(self) -> str:
        return " ".join([*(f"#{seq}" for seq in self.events), self.text]) + "\n"


@dataclass(frozen=True)
class Digest:
    text: str
    events: frozenset[int]
    """The numbers of the events that the text cites."""

    def __add__(self, other: "Digest") -> "Digest":
        return Digest(self.text + other.text, self.events | other.events)


def fit(sections: Mapping[str, Sequence[DigestEntry]], budget: int, last: Collection[str] = ()) -> Digest:
    """The sections take turns to add their next entry, and those in `last` get what room is left.

    The digest is empty if not even the headings fit.
    """
    room = budget - sum(len(title) + _HEADING_BYTES for title in sections)
    if room < 0:
        return Digest("", frozenset())
    chosen: dict[str, list[DigestEntry]] = {title: [] for title in sections}
    for group in ([title for title in sections if title not in last], last):
        turns = deque((title, iter(sections[title])) for title in group)
        while turns:
            title, entries = turn = turns.popleft()
            if (entry := next(entries, None)) and (cost := len(entry.line.encode())) <= room:
                room -= cost
                chosen[title].append(entry)
                turns.append(turn)
    parts = []
    for title, shown in chosen.items():
        total = len(sections[title])
        note = ": none" if not total else f" ({len(shown):,} of {total:,} shown)" * (len(shown) < total)
        parts += [f"\n## {title}{note}\n", *(entry.line for entry in sorted(shown, key=lambda entry: entry.events[:1]))]
    return Digest(
        "".join(parts), frozenset(seq for shown in chosen.values() for entry in shown for seq in entry.events)
    )


def quoted(text: str | bytes, limit: int = QUOTED_LENGTH) -> str:
    """The text as a JSON string, in which a sandbox's words cannot start a line of the digest."""
    return json.dumps(clip(printable(text), limit), ensure_ascii=False)
