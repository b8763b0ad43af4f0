"""Most events are reads that concern no rule. Hints let the evaluator pass over those in one test."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple


class ReadHint(NamedTuple):
    """Every read that a rule acts on has a path that starts, ends or matches so. Others may reach it too."""

    starts: tuple[bytes, ...] = ()
    ends: tuple[bytes, ...] = ()
    patterns: tuple[bytes, ...] = ()

    @classmethod
    def union(cls, hints: Iterable["ReadHint"]) -> "ReadHint":
        return cls(*(sum(parts, ()) for parts in zip(cls(), *hints, strict=True)))

    def searcher(self) -> Callable[[bytes], object]:
        return re.compile(b"|".join(self.patterns) or rb"\A(?!)").search


EVERY_READ = ReadHint(starts=(b"",))
