"""Filters, with which a rule says which events it wants. Most events concern no rule, so the evaluator skips them."""

from dataclasses import dataclass

from observer.rules.model.changes import Verb


@dataclass(frozen=True, kw_only=True)
class Filter:
    """An event passes the filter if it meets any one of these conditions."""

    starts: tuple[bytes, ...] = ()
    """The event's path starts with one of these."""
    ends: tuple[bytes, ...] = ()
    """The event's path ends with one of these."""
    contains: tuple[bytes, ...] = ()
    """The event's path contains one of these."""
    outside: tuple[bytes, ...] | None = None
    """The event's path starts with none of these."""
    verbs: tuple[Verb, ...] = ()
    """The event is a change with one of these verbs."""
    only_verbs: tuple[Verb, ...] | None = None
    """If given, the four conditions on the path pass only changes with one of these verbs."""
    failed: bool = False
    """The call failed."""
    hard_linked: bool = False
    """The event opens a file that has several names."""
    block_device: bool = False
    """The event opens or makes a block device."""
    unplaced: bool = True
    """The event's path is cut short or unknown, so the file could be any that the rule looks for."""

    def __post_init__(self) -> None:
        for name in ("starts", "ends", "contains", "outside"):
            texts = getattr(self, name)
            if texts is not None and not (isinstance(texts, tuple) and all(isinstance(each, bytes) for each in texts)):
                raise TypeError(f"a filter's `{name}` must be a tuple of bytes, such as (b'/etc/',)")


EVERYTHING = Filter(starts=(b"",))
NOTHING = Filter(unplaced=False)
