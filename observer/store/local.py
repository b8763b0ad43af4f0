"""A live run whose writer is in this process, as in `observer evaluator`."""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from observer.evaluator import Verdict
from observer.recording import CutRecording
from observer.store.folder import Folder
from observer.store.layout import disk_errors
from observer.store.progress import RunProgress, RunUpdate
from observer.store.runs import LiveRun
from observer.store.writer import RunWriter
from observer.v1.events_pb2 import Batch, Event
from observer.v1.service_pb2 import RunInfo


class LocalRun(LiveRun):
    """A live run that any thread may write to. While idle, it can close its writer, and resume later from the disk."""

    def __init__(self, root: Folder, path: Path, writer: RunWriter, publish: Callable[[RunUpdate], None]) -> None:
        super().__init__(root, path, RunProgress(RunInfo(run_id=path.name)), self._verdict_so_far)
        self.last_used = time.monotonic()
        self._writer: RunWriter | None = writer
        self._publish = publish
        self._lock = threading.RLock()

    def append(self, events: Sequence[Event]) -> None:
        """Numbers, stores and judges events."""
        self._write(lambda writer: writer.append(events))

    def receive(self, batch: Batch) -> None:
        """Takes numbered events from another store.

        It ignores events that it already has, or that would leave a hole.
        """

        def take(writer: RunWriter) -> None:
            known = writer.next_seq - batch.events[0].seq
            if 0 <= known < len(batch.events):
                del batch.events[:known]
                writer.receive(batch)
            if writer.has_ended:
                writer.finish()

        self._write(take)

    def finish(self, cause: str = "recording stopped before the run ended") -> Verdict:
        """Writes the verdict and hands the folder over. If the disk is full, it may be called again."""
        self._write(lambda writer: writer.finish(cause))
        return self.verdict()

    def evict(self) -> None:
        """Frees all that can be read from the disk again, unless the run is busy."""
        if self._lock.acquire(blocking=False):
            if self._writer and not self._writer.waits_for_room:
                self._writer.close()
                self._writer = None
            self._lock.release()

    def _verdict_so_far(self) -> Verdict:
        with self._lock, disk_errors(self.path):
            return self._verdict or self._resumed().verdict()

    def _write(self, change: Callable[[RunWriter], None]) -> None:
        with self._lock, disk_errors(self.path):
            if self.progress.saved:
                return
            writer = self._resumed()
            try:
                change(writer)
            finally:
                self.last_used = time.monotonic()
                self._publish(writer.take_update())

    def _resumed(self) -> RunWriter:
        if self._writer is None:
            # The daemon will send again whatever a crash left half written.
            self._writer = RunWriter.resume(self._root, self.path, (CutRecording,))
        return self._writer
