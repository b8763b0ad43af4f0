"""Decides which rules receive an event, from the filters that they declare."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from observer.rules import EVERYTHING, NOTHING, Change, Filter, Verb
from observer.rules.model.changes import UNPLACED
from observer.v1 import events_pb2 as pb

Handler = Callable[..., None]

# What a filter can ask about an event besides its path, as bits, so that one test answers for all.
IS_UNPLACED, HAS_FAILED, IS_HARD_LINKED, IS_BLOCK_DEVICE = 1, 2, 4, 8
_VERB_BITS = {verb: 16 << place for place, verb in enumerate(Verb)}


class Matcher:
    """The union of some filters, in the form that is quickest to test."""

    __slots__ = ("ends", "inside", "search", "starts", "traits")

    def __init__(self, filters: Sequence[Filter]) -> None:
        self.traits = 0
        for each in filters:
            self.traits |= IS_UNPLACED * each.unplaced | HAS_FAILED * each.failed | IS_HARD_LINKED * each.hard_linked
            self.traits |= IS_BLOCK_DEVICE * each.block_device | sum(_VERB_BITS[verb] for verb in set(each.verbs))
        self.starts = tuple({start for each in filters for start in each.starts})
        self.ends = tuple({end for each in filters for end in each.ends})
        pieces = sorted({piece for each in filters for piece in each.contains})
        self.search = re.compile(b"|".join(map(re.escape, pieces))).search if pieces else None
        spared = [each.outside for each in filters if each.outside is not None]
        self.inside = (
            tuple({head for heads in spared for head in heads if all(map(head.startswith, spared))}) if spared else None
        )
        """A path that starts with none of these is outside, for at least one of the filters."""

    def admits(self, path: bytes, traits: int) -> bool:
        return bool(
            traits & self.traits
            or path.startswith(self.starts)
            or path.endswith(self.ends)
            or (self.inside is not None and not path.startswith(self.inside))
            or (self.search and self.search(path))
        )


@lru_cache(maxsize=1024)
def _matcher(*filters: Filter) -> Matcher:
    return Matcher(filters)


class Route:
    """The handlers of one kind of event, each with its filter."""

    def __init__(self) -> None:
        self.unfiltered: tuple[Handler, ...] = ()
        self.filtered: tuple[tuple[Matcher, Handler], ...] = ()
        self.screen = _matcher()
        """Admits whatever some filtered handler wants."""
        self._filters: dict[Handler, Filter] = {}

    def set(self, handler: Handler, wanted: Filter) -> None:
        if self._filters.get(handler) == wanted:
            return
        self._filters[handler] = wanted
        self.unfiltered = tuple(handler for handler, each in self._filters.items() if each == EVERYTHING)
        partial = {handler: each for handler, each in self._filters.items() if each not in (EVERYTHING, NOTHING)}
        self.filtered = tuple((_matcher(each), handler) for handler, each in partial.items())
        self.screen = _matcher(*partial.values())

    def of_path(self, path: bytes, traits: int) -> Sequence[Handler]:
        if not self.screen.admits(path, traits):
            return self.unfiltered
        return [*self.unfiltered, *(handler for matcher, handler in self.filtered if matcher.admits(path, traits))]

    def of_change(self, event: pb.Event, change: Change) -> Sequence[Handler]:
        traits = _VERB_BITS[change.verb] | _traits(event, change.source, change.type)
        return self.of_path(change.path, traits)

    def of_event(self, event: pb.Event, kind: str) -> Sequence[Handler]:
        if not self.filtered:
            return self.unfiltered
        call: Any = getattr(event, kind, None)
        traits = _traits(event, getattr(call, "path_source", 0), call.type if kind in ("open", "create") else 0)
        handlers = self.of_path(getattr(call, "path", b""), traits)
        if kind not in ("rename", "link"):
            return handlers
        return list(dict.fromkeys((*handlers, *self.of_path(call.new_path, _traits(event, call.new_path_source, 0)))))


def _traits(event: pb.Event, source: int, file_type: int) -> int:
    return (
        IS_UNPLACED * (source in UNPLACED)
        | HAS_FAILED * (event.error != 0)
        | IS_HARD_LINKED * event.open.hard_linked
        | IS_BLOCK_DEVICE * (file_type == pb.FILE_TYPE_BLOCK_DEVICE)
    )
