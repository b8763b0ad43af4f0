"""Decides which rules receive an event, from the filters that they declare."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from observer.evaluator.screen import Screen, screen_of
from observer.rules import EVERYTHING, NOTHING, Filter, Verb
from observer.rules.model.changes import UNPLACED
from observer.v1 import events_pb2 as pb

Handler = Callable[..., None]
_BLOCK_DEVICE = pb.FILE_TYPE_BLOCK_DEVICE


class Route:
    """The handlers of one kind of event, each with its filter."""

    __slots__ = ("_by_mask", "_filters", "_screen", "filtered", "unfiltered", "used")

    def __init__(self) -> None:
        self.used = False
        """Whether any handler wants any event."""
        self.unfiltered: tuple[Handler, ...] = ()
        self._filters: dict[Handler, Filter] = {}
        self.filtered: dict[Handler, Filter] = {}
        self._screen: Screen | None = None
        """Built when an event needs it, since the filters often change several at a time."""
        self._by_mask: dict[int, tuple[Handler, ...]] = {}

    def set(self, handler: Handler, wanted: Filter) -> None:
        before, self._filters[handler] = self.filtered, wanted
        # Testing identity is enough. A filter that only equals EVERYTHING or NOTHING is screened, with the same result.
        self.unfiltered = tuple(handler for handler, each in self._filters.items() if each is EVERYTHING)
        self.filtered = {
            handler: each for handler, each in self._filters.items() if each is not EVERYTHING and each is not NOTHING
        }
        if self.filtered != before:
            self._screen = None
        self._by_mask = {}
        self.used = bool(self.unfiltered or self.filtered)

    def of_file(self, event: pb.Event, path: bytes, source: int, file_type: int) -> tuple[Handler, ...]:
        """The handlers that want an event about one file. This runs for nearly every event."""
        screen = self._screen or self._new_screen()
        folder, _, leaf = path.rpartition(b"/")
        mask = screen.folders.get(folder, -1) | screen.leaves.get(leaf, -1)
        if mask < 0:
            mask = screen.of_path(path)
        if source in UNPLACED:
            mask |= screen.unplaced
        if file_type == _BLOCK_DEVICE:
            mask |= screen.block_device
        if screen.failed and event.error:
            mask |= screen.failed
        if screen.hard_linked and event.open.hard_linked:
            mask |= screen.hard_linked
        if not mask:
            return self.unfiltered
        return self._by_mask.get(mask) or self._of_mask(mask)

    def of_event(self, event: pb.Event, kind: str) -> tuple[Handler, ...]:
        if not self.filtered or ((self._screen or self._new_screen()).only_failures and not event.error):
            return self.unfiltered
        call: Any = getattr(event, kind, None)
        file_type = call.type if kind in ("open", "create") else 0
        handlers = self.of_file(event, getattr(call, "path", b""), getattr(call, "path_source", 0), file_type)
        if kind not in ("rename", "link"):
            return handlers
        return tuple(dict.fromkeys(handlers + self.of_file(event, call.new_path, call.new_path_source, 0)))

    def _new_screen(self) -> Screen:
        self._screen = screen_of(tuple(self.filtered.values()))
        return self._screen

    def _of_mask(self, mask: int) -> tuple[Handler, ...]:
        chosen = (handler for place, handler in enumerate(self.filtered) if mask >> place & 1)
        handlers = self._by_mask[mask] = (*self.unfiltered, *chosen)
        return handlers


@lru_cache(maxsize=1024)
def for_verb(wanted: Filter, verb: Verb) -> Filter:
    """The part of a filter that is left to test on a change once its verb is known."""
    if wanted == EVERYTHING or verb in wanted.verbs:
        return EVERYTHING
    rest = replace(wanted, verbs=(), only_verbs=None)
    if wanted.only_verbs is not None and verb not in wanted.only_verbs:
        rest = replace(rest, starts=(), ends=(), contains=(), outside=None)
    return NOTHING if rest == NOTHING else rest
