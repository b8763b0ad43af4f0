"""Reads runs while they grow."""

import bisect

from observer.recording import EVENTS_FILE, Cursor, DamagedRecording
from observer.store.folder import Descriptor
from observer.store.run import Progress, Run
from observer.v1.events_pb2 import Batch

# Small batches are joined up to about this size, so that a reader which is behind catches up quickly.
_JOIN_BYTES = 256 << 10

READS_PER_TURN = 16
"""How long to stay with a run that is behind. Coming back to it may mean decompressing about as much again."""


class Reader:
    """Takes the latest events from memory and older ones from the disk. Not safe for threads.

    It keeps its place in one recording only, so its memory does not grow with the number of runs.
    """

    def __init__(self) -> None:
        self._place: tuple[Run, Descriptor, Cursor] | None = None

    def read(self, run: Run, progress: Progress, from_seq: int) -> Batch:
        """Some events from that one on: at least one, if `progress` has it."""
        if from_seq > progress.stored_seq:
            return Batch()
        index = bisect.bisect_right(progress.recent, from_seq, key=lambda part: part.first_seq) - 1
        if index < 0:
            return self._from_disk(run, progress, from_seq)
        batch = Batch.FromString(b"".join(part.data for part in progress.recent[index:]))
        del batch.events[: from_seq - batch.events[0].seq]
        return batch

    def _from_disk(self, run: Run, progress: Progress, from_seq: int) -> Batch:
        # Until this read succeeds, the place is not worth keeping.
        place, self._place = self._place, None
        if place is None or place[0] is not run or place[2].next_seq > from_seq:
            recording = run.open_recording()
            place = run, recording, Cursor(recording.fd, run.path / EVENTS_FILE)
        cursor, joined, size = place[2], Batch(), 0
        cursor.skip_to(from_seq)
        while size < _JOIN_BYTES and (batch := cursor.read(progress.size)) is not None:
            size += batch.ByteSize()
            joined.MergeFrom(batch)
        if not joined.events:
            raise DamagedRecording(f"{run.path / EVENTS_FILE} has lost its end; restore it, or rerun")
        if not progress.finished or cursor.next_seq <= progress.stored_seq:
            self._place = place
        return joined
