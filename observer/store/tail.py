"""Follows a recording while it grows."""

import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from observer.recording import EVENTS_FILE, Cursor, DamagedRecording, WireBatch
from observer.store.folder import Descriptor
from observer.store.layout import disk_errors
from observer.store.progress import RunProgress
from observer.v1.events_pb2 import Batch

# Small batches are joined up to about this size, so that a reader that is behind catches up quickly.
_JOIN_BYTES = 256 << 10
_RECENT_BATCHES = 64


class RecordingTail:
    """A place in a recording, with the batches just before it. Readers that keep up share one decompressor this way.

    It costs nothing until it is read. Safe for threads.
    """

    def __init__(self, run_path: Path, open_recording: Callable[[], Descriptor]) -> None:
        self.run_path = run_path
        self._open_recording = open_recording
        self._lock = threading.Lock()
        self._place: tuple[Descriptor, Cursor] | None = None
        self._recent: deque[WireBatch] = deque(maxlen=_RECENT_BATCHES)

    def read(self, progress: RunProgress, from_seq: int) -> Batch | None:
        """Returns events from `from_seq` on, or None if that event is older than the batches that are remembered."""
        with self._lock:
            if not self._recent or from_seq > self._recent[-1].last_seq:
                self._advance(progress, from_seq)
            if from_seq < self._recent[0].first_seq:
                return None
            wanted = (each for each in self._recent if from_seq <= each.last_seq <= progress.stored_seq)
            batch = Batch.FromString(b"".join(each.data for each in wanted))
        if not batch.events:
            return None
        del batch.events[: from_seq - batch.events[0].seq]
        return batch

    def _advance(self, progress: RunProgress, from_seq: int) -> None:
        if self._recent and from_seq > self._recent[-1].last_seq + 1:
            self._recent.clear()
        # Take the cursor and the recent batches out of `self`, so that a failed read leaves neither behind.
        place, self._place = self._place, None
        recent, self._recent = self._recent, deque(maxlen=_RECENT_BATCHES)
        name, size = self.run_path / EVENTS_FILE, 0
        fresh: list[WireBatch] = []
        with disk_errors(self.run_path):
            if place is None:
                recording = self._open_recording()
                place = recording, Cursor(recording.fd, name)
            place[1].skip_to(from_seq)
            while size < _JOIN_BYTES and len(fresh) < _RECENT_BATCHES and (batch := place[1].read(progress.size)):
                fresh.append(WireBatch.of(batch))
                size += len(fresh[-1].data)
        if not fresh:
            raise DamagedRecording(f"{name} has lost its end; restore it, or rerun")
        while recent and size + sum(len(each.data) for each in recent) > _JOIN_BYTES:
            recent.popleft()
        recent += fresh
        self._place, self._recent = place, recent
