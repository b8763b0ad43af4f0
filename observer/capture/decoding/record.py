"""One record from the ring, and what all its decoders share."""

import errno
import struct
from collections.abc import Callable
from ctypes import Structure, sizeof
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from observer.capture.files.descriptor_links import leads_to_descriptor
from observer.capture.files.dns_settings import DnsSettings
from observer.capture.files.resolver import Resolver
from observer.capture.files.root import Root
from observer.capture.files.tree import is_private
from observer.capture.files.walk import Resolved
from observer.capture.processes import LiveProcesses
from observer.capture.records import BlobState, Header, ViewBlob
from observer.capture.redaction import Redactor
from observer.v1 import events_pb2 as pb

_Body = TypeVar("_Body", bound=Structure)

Blob = tuple[bytes, int, int]
"""Its bytes, their state, and how many of them to skip."""

_HEADER_BYTES = sizeof(Header)
BLOB = struct.Struct("IHH")
_SOURCES = (pb.PATH_SOURCE_KERNEL, pb.PATH_SOURCE_TRUNCATED, pb.PATH_SOURCE_UNKNOWN, pb.PATH_SOURCE_ANONYMOUS)


class GivenName(NamedTuple):
    """A name as a process gave it."""

    view: bytes  # a ViewBlob, or empty if only the sandbox's own mounts matter
    directory: Blob
    string: Blob


@dataclass
class Context:
    """What the decoders know of one sandbox, and the events that they have made."""

    root: Root
    resolver: Resolver
    dns: DnsSettings
    clock_offset: int  # from the boot clock to Unix time
    processes: LiveProcesses = field(default_factory=LiveProcesses)
    redactor: Redactor = field(default_factory=Redactor)
    events: list[pb.Event] = field(default_factory=list)
    memory_limit: Callable[[], int] = lambda: 0
    wants_sample: bool = False
    said: set[object] = field(default_factory=set)

    def is_first(self, fact: object) -> bool:
        """Whether a fact is new since the last mark.

        Facts are forgotten if there are too many, and then count as new.
        """
        if fact in self.said:
            return False
        if len(self.said) > 10_000:
            self.said.clear()
        self.said.add(fact)
        return True


class RingRecord:
    """A record that is read in order: the body, then each blob.

    If it is too short, ValueError or struct.error is raised.
    """

    __slots__ = ("_at", "_data", "context", "header")

    def __init__(self, context: Context, records: bytes, offset: int) -> None:
        self.context = context
        self.header = Header.from_buffer_copy(records, offset)
        self._data = records[offset : offset + self.header.size]
        self._at = _HEADER_BYTES

    def body(self, layout: type[_Body]) -> _Body:
        self._at = _HEADER_BYTES + sizeof(layout)
        return layout.from_buffer_copy(self._data, _HEADER_BYTES)

    @property
    def has_more(self) -> bool:
        return self._at < len(self._data)

    def blob(self) -> Blob:
        size, state, skip = BLOB.unpack_from(self._data, self._at)
        self._at += BLOB.size + size
        return self._data[self._at - size : self._at], state, skip

    def pieces(self) -> tuple[bytes, bool]:
        """All remaining blobs as one, and whether each could be read."""
        blobs = []
        while self.has_more:
            blobs.append(self.blob())
        return b"".join(data for data, _, _ in blobs), all(state != BlobState.UNKNOWN for _, state, _ in blobs)

    def path(self) -> Resolved:
        data, state, _ = self.blob()
        return _kernel_path(data, state)

    def start(self) -> tuple[bytes, Blob]:
        """The view and the directory with which a name begins."""
        blob = self.blob()
        return (blob[0], self.blob()) if blob[1] == BlobState.VIEW else (b"", blob)

    def given_name(self) -> GivenName:
        return GivenName(*self.start(), self.blob())

    def name(self, *, follow: bool, absent: bool = False) -> Resolved:
        return self.resolve(self.given_name(), follow=follow, absent=absent)

    def resolve(self, name: GivenName, *, follow: bool, absent: bool = False) -> Resolved:
        (base, base_state, _), (given, state, skip) = name.directory, name.string
        resolver, at = self.context.resolver, self.header.time
        if state != BlobState.WHOLE:
            return Resolved(base + b"/" + given.lstrip(b"/") if given else b"", _SOURCES[state])
        if not given and self.header.error == errno.ENOENT:  # as from `rm -f "$UNSET"`
            return Resolved(b"", pb.PATH_SOURCE_ANONYMOUS)
        start = place_of(name.directory)
        if skip:
            view = resolver.views.get(ViewBlob.from_buffer_copy(name.view).view) if name.view else None
            if (follow or given[skip:]) and leads_to_descriptor(resolver, given, view, at):
                given = given[skip:].lstrip(b"/")
            elif view is not None:  # The link itself is meant, or it is not the usual link.
                return resolver.resolve_from_root(view, given, at, follow=follow)
            else:
                start = b""
        if not given:
            return _kernel_path(base, base_state)
        if start is None:
            return Resolved(
                base + b"/" + given, _SOURCES[BlobState.CUT if base_state == BlobState.CUT else BlobState.UNKNOWN]
            )
        return resolver.resolve(start, given, at, follow=follow, absent=absent, view=name.view)

    def emit(self, **fields: Any) -> pb.Event:
        header = self.header
        event = pb.Event(
            time_ns=header.time + self.context.clock_offset,
            process=header.process,
            pid=header.pid,
            step=header.step,
            error=header.error,
            **fields,
        )
        self.context.events.append(event)
        return event

    def emit_gap(self, gap: pb.Event) -> None:
        if self.context.is_first((gap.gap.detail, self.header.process)):
            self.emit(gap=gap.gap).error = 0


def place_of(path: Blob) -> bytes | None:
    """A path from the kernel as the resolver takes it, or None if no name can be followed from there."""
    data, state, _ = path
    if state == BlobState.ANONYMOUS and is_private(data[1:]):
        return data[1:]
    return data if state == BlobState.WHOLE else None


def _kernel_path(data: bytes, state: int) -> Resolved:
    if state == BlobState.ANONYMOUS:
        return Resolved(data[1:], pb.PATH_SOURCE_ANONYMOUS)
    return Resolved(data or (b"/" if state == BlobState.WHOLE else b""), _SOURCES[state])
