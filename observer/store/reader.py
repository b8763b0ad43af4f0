"""Reads the events of runs for one stream, at its own pace."""

from observer.store.progress import RunProgress
from observer.store.runs import AnyRun, LiveRun
from observer.store.tail import RecordingTail
from observer.v1.events_pb2 import Batch

READS_PER_TURN = 16
"""How many reads a run that is behind gets before the next run's turn. Switching may mean decompressing again."""


class RunReader:
    """Reads events for one stream. It is not safe for threads.

    While it keeps up with a live run, it shares that run's `tail`. Otherwise it opens the recording itself. It keeps
    its own place in only one recording, so its memory does not grow with the number of runs.
    """

    def __init__(self) -> None:
        self._own: RecordingTail | None = None

    def read(self, run: AnyRun, progress: RunProgress, from_seq: int) -> Batch:
        """Returns some events from `from_seq` on: at least one, if `progress` says that it is stored."""
        if from_seq > progress.stored_seq:
            return Batch()
        batch = run.tail.read(progress, from_seq) if isinstance(run, LiveRun) else None
        if batch is None and self._own and self._own.run_path == run.path:
            batch = self._own.read(progress, from_seq)
        if batch is None:
            self._own = RecordingTail(run.path, run.open_recording)
            batch = self._own.read(progress, from_seq)
        assert batch is not None
        if progress.saved and batch.events[-1].seq >= progress.stored_seq:
            self._own = None
        return batch
