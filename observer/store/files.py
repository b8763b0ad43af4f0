"""One run's folder: locked and private to the observer while it is written, then sealed and handed over."""

import contextlib
import hashlib
import os
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

from observer.recording import EVENTS_FILE, POLICY_FILE, VERDICT_FILE, Cursor, DamagedRecording, Part, Writer
from observer.store.folder import Descriptor, Folder
from observer.v1.events_pb2 import Batch

SUMMARY_FILE = "run.json"
DELIVERED_FILE = "delivered"
RUN_FILES = (EVENTS_FILE, POLICY_FILE, SUMMARY_FILE, DELIVERED_FILE, VERDICT_FILE)

# The latest batches stay in memory, so that those who keep up with a run need no decompressor.
_RECENT_PARTS = 64
_RECENT_BYTES = 256 << 10

Damage = tuple[type[DamagedRecording], ...]


class RunFiles:
    """Not safe for threads. A fault of the disk is an OSError, and altered content a `DamagedRecording`."""

    def __init__(self, parent: Folder, path: Path) -> None:
        self._parent = parent
        self.path = path
        self._locked: Folder | None = None
        self._events: Descriptor | None = None
        self._writer: Writer | None = None
        self._shared: Callable[[], Descriptor | None] = lambda: None
        # By file name, what this process left there. The owner may have changed it since.
        self._seals: dict[str, bytes] = {}
        self.size = self.last_seq = 0
        self.recent: tuple[Part, ...] = ()

    @property
    def writable(self) -> bool:
        return self._writer is not None

    def create(self, policy_text: str) -> None:
        """May be tried again after a failure."""
        if self._locked is None:
            self._locked = self._parent.make_folder(self.path.name)
            self._locked.lock()
        self._locked.remove(EVENTS_FILE, POLICY_FILE)
        self._locked.write(POLICY_FILE, policy_text.encode())
        events = self._locked.create(EVENTS_FILE)
        self._use(events, Writer.begin(events.fd, policy_text))
        self._locked.open_up(os.fstat(events.fd).st_mode)

    def reopen(self, discard: Damage) -> tuple[str, Iterator[Batch]]:
        """The policy and the batches. Once those are read to the end, more can be written.

        Damage of a kind in `discard` is cut off. BlockingIOError if another observer is writing the run.
        """
        self._locked = self._parent.open_folder(self.path.name)
        self._locked.lock()
        events = self._open_sealed(self._locked, writing=True)
        cursor = Cursor(events.fd, self.path / EVENTS_FILE)

        def batches() -> Iterator[Batch]:
            try:
                yield from iter(cursor.read, None)
            except discard:
                os.ftruncate(events.fd, cursor.offset)
            self._use(events, Writer(events.fd, cursor.offset))
            self.last_seq, self.recent = cursor.next_seq - 1, ()

        with self._locked.open(POLICY_FILE) as policy:
            return cursor.read_policy(policy.fd), batches()

    def write(self, batch: Batch) -> None:
        assert self._writer
        recent = [*self.recent, *self._writer.append(batch)][-_RECENT_PARTS:]
        size = sum(len(part.data) for part in recent)
        while size > _RECENT_BYTES and len(recent) > 1:
            size -= len(recent.pop(0).data)
        self.size, self.last_seq, self.recent = self._writer.size, batch.events[-1].seq, tuple(recent)

    def seal(self, summary: bytes, verdict: bytes) -> None:
        """Stores the results, the verdict last: a folder without one is taken for a dead observer's."""
        assert self._locked and self._events
        try:
            self._seals[EVENTS_FILE] = _digest(self._events)
            for name, data in ((SUMMARY_FILE, summary), (VERDICT_FILE, verdict)):
                self._locked.replace(name, data)
                self._seals[name] = hashlib.sha256(data).digest()
        except OSError:
            # An earlier verdict would no longer be the recording's.
            self._locked.remove(VERDICT_FILE)
            raise

    def hand_over(self) -> None:
        if self._locked:
            self._locked.hand_over(*RUN_FILES)

    def release(self) -> None:
        if self._locked:
            self._locked.close()
        self._locked = self._events = self._writer = None

    def read(self, name: str) -> bytes:
        with self._folder() as folder:
            data = folder.read(name)
        self._check(name, lambda: hashlib.sha256(data).digest())
        return data

    def note(self, name: str, data: bytes) -> None:
        with self._folder() as folder:
            folder.replace(name, data)

    def sync(self) -> None:
        with self._folder() as folder:
            for name in (POLICY_FILE, EVENTS_FILE):
                with folder.open(name) as file:
                    os.fsync(file.fd)
            os.fsync(folder.fd)
        os.fsync(self._parent.fd)

    def events(self) -> Descriptor:
        """The recording, for reading. The caller drops it and does not close it."""
        if (events := self._shared()) is None:
            with self._folder() as folder:
                events = self._open_sealed(folder, writing=False)
            self._shared = weakref.ref(events)
        return events

    def policy_text(self) -> str:
        events = self.events()
        with self._folder() as folder, folder.open(POLICY_FILE) as policy:
            return Cursor(events.fd, self.path / EVENTS_FILE).read_policy(policy.fd)

    def _use(self, events: Descriptor, writer: Writer) -> None:
        self._events, self._writer, self._shared, self.size = events, writer, weakref.ref(events), writer.size
        self._seals.pop(EVENTS_FILE, None)

    def _folder(self) -> contextlib.AbstractContextManager[Folder]:
        return contextlib.nullcontext(self._locked) if self._locked else self._parent.open_folder(self.path.name)

    def _open_sealed(self, folder: Folder, *, writing: bool) -> Descriptor:
        events = folder.open(EVENTS_FILE, writing=writing)
        self._check(EVENTS_FILE, lambda: _digest(events))
        return events

    def _check(self, name: str, digest: Callable[[], bytes]) -> None:
        if name in self._seals and self._seals[name] != digest():
            raise DamagedRecording(f"{self.path / name} was changed after the run ended; restore it, or rerun")


def _digest(file: Descriptor) -> bytes:
    digest, offset = hashlib.sha256(), 0
    while data := os.pread(file.fd, 1 << 20, offset):
        digest.update(data)
        offset += len(data)
    return digest.digest()
