"""Reads a run's recording while it grows."""

from observer.recording import EVENTS_FILE, Cursor, DamagedRecording
from observer.store.folder import Descriptor
from observer.store.run import Progress, Run
from observer.v1.events_pb2 import Batch

# Small batches are joined up to about this size, so that a reader which is behind catches up quickly.
_JOIN_BYTES = 256 << 10


class Follower:
    """A place in a run. Not safe for threads."""

    def __init__(self, run: Run, next_seq: int) -> None:
        self.run = run
        self.next_seq = max(1, next_seq)
        self._open: tuple[Descriptor, Cursor] | None = None

    def read(self, progress: Progress) -> Batch:
        """The next events that `progress` covers. None at all means that it has caught up."""
        joined, size = Batch(), 0
        if self.caught_up(progress):
            return joined
        if self._open is None:
            recording = self.run.open_recording()
            self._open = recording, Cursor(recording.fd, self.run.path / EVENTS_FILE, self.next_seq)
        cursor = self._open[1]
        while size < _JOIN_BYTES and (batch := cursor.read(progress.size)) is not None:
            size += batch.ByteSize()
            joined.MergeFrom(batch)
        self.next_seq += len(joined.events)
        if not joined.events and cursor.offset < progress.size:
            raise DamagedRecording(f"{self.run.path / EVENTS_FILE} has lost its end; restore it, or rerun")
        return joined

    def caught_up(self, progress: Progress) -> bool:
        if not progress.size or self.next_seq > progress.info.last_seq:
            return True
        # Events that the disk refused have numbers, but are not there to be read.
        return self._open is not None and self._open[1].offset >= progress.size
