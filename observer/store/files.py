"""One run's folder: locked and private to the observer while it is written, then sealed and handed over."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

import structlog

from observer.evaluator import Verdict
from observer.recording import EVENTS_FILE, POLICY_FILE, SUMMARY_FILE, VERDICT_FILE, Cursor, DamagedRecording, WireBatch
from observer.recording.format import FILE_HEADER
from observer.recording.membership import unsaved_note
from observer.recording.writer import RecordEncoder, append_bytes, file_header
from observer.store.folder import Descriptor, Folder
from observer.store.layout import RUN_FILES
from observer.store.progress import Seals
from observer.store.summary import RunSummary
from observer.v1.events_pb2 import Batch

log = structlog.get_logger()

_LOCK_SECONDS = 2  # A worker that has just died, or an observer that is starting, may hold a lock for a moment.

DamageKinds = tuple[type[DamagedRecording], ...]


class RunFiles:
    """Writes the files of one run. Not safe for threads.

    What the disk refuses is held in memory, compressed, and written as soon as there is room.
    """

    def __init__(self, parent: Folder, path: Path, policy_text: str = "") -> None:
        """The run's folder is made at the first `flush`, unless `reopen` comes first."""
        self.path = path
        self.policy_text = policy_text
        self.size = self.stored_seq = self.inode = 0
        self.refusal: OSError | None = None
        """Why the last `flush` failed."""
        self._parent = parent
        self._folder: Folder | None = None
        self._events: Descriptor | None = None
        self._encoder = RecordEncoder()
        self._held = bytearray()
        self._held_seq = 0
        self._held_summary: bytes | None = None
        self._trials: list[str] = []
        # Empty files that record the run's trials while the summary does not fit on the disk.
        self._notes: set[str] = set()
        self._has_made_folder = False

    @property
    def held_bytes(self) -> int:
        return len(self._held)

    def reopen(self, discard: DamageKinds, *, patient: bool) -> Iterator[Batch]:
        """Sets `policy_text`, and returns the stored batches. Read them to the end before writing more.

        Damage of a kind in `discard` is cut off. Raises BlockingIOError if another observer is writing the run.
        """
        self._folder = folder = self._parent.open_folder(self.path.name)
        folder.lock(_LOCK_SECONDS if patient else 0)
        if (status := folder.stat(EVENTS_FILE)) is None or status.st_size < FILE_HEADER.size:
            return iter(())  # The run was begun on a full disk.
        events = folder.open(EVENTS_FILE, writing=True)
        cursor = Cursor(events.fd, self.path / EVENTS_FILE)
        with folder.open(POLICY_FILE) as policy:
            self.policy_text = cursor.read_policy(policy.fd)

        def batches() -> Iterator[Batch]:
            try:
                yield from iter(cursor.read, None)
            except discard:
                os.ftruncate(events.fd, cursor.offset)
            self._use(events, cursor.offset)
            self.stored_seq = self._held_seq = cursor.next_seq - 1

        return batches()

    def batches(self) -> Iterator[Batch]:
        """The batches that have been flushed."""
        assert self._events
        return iter(Cursor(self._events.fd, self.path / EVENTS_FILE).read, None)

    def add(self, batch: WireBatch) -> None:
        self._held += self._encoder.encode(batch)
        self._held_seq = batch.last_seq

    def add_summary(self, summary: RunSummary) -> None:
        self._held_summary, self._trials = summary.dump(), list(summary.info.trials)

    def flush(self) -> bool:
        """Writes what was added, and tells whether the disk took it all."""
        try:
            folder = self._folder or self._make_folder()
            # The summary goes first, so that a run whose events do not fit is still known to its trial.
            if self._held_summary is not None:
                folder.replace({SUMMARY_FILE: self._held_summary})
                self._held_summary = None
                self._parent.remove(*self._notes)
                self._notes.clear()
            events = self._events or self._begin_recording(folder)
            self.size = append_bytes(events.fd, self.size, self._held)
        except OSError as error:
            if self.refusal is None:
                log.error("cannot write a recording yet", run=self.path.name, cause=error.strerror)
            self.refusal = error
            self._leave_notes()
            return False
        self._held.clear()
        self.stored_seq, self.refusal = self._held_seq, None
        return True

    def drop_held(self) -> None:
        """Discards the events that the disk refused. Use this only if their sender will offer them again."""
        self._held.clear()
        self._held_seq, self._encoder = self.stored_seq, RecordEncoder()

    def seal(self, summary: RunSummary, verdict: Verdict) -> Seals:
        """Stores the results of a flushed run, and hands its folder over. After a failure it may be called again."""
        assert self._folder and self._events
        seals = store_results(self._folder, self._events, summary, verdict)
        self._folder.hand_over(*RUN_FILES)
        self.close()
        return seals

    def close(self) -> None:
        for opened in (self._events, self._folder):
            if opened:
                opened.close()
        self._folder = self._events = None

    def _make_folder(self) -> Folder:
        if self._has_made_folder:  # An earlier attempt may have failed after it had made the folder.
            with contextlib.suppress(OSError):
                os.rmdir(self.path.name, dir_fd=self._parent.fd)
        self._has_made_folder = self._has_made_folder or self._parent.stat(self.path.name) is None
        folder = self._parent.make_folder(self.path.name)
        folder.lock(_LOCK_SECONDS)
        self._folder = folder
        return folder

    def _leave_notes(self) -> None:
        wanted = {unsaved_note(trial, self.path.name) for trial in self._trials if self._held_summary is not None}
        for name in wanted - self._notes:
            with contextlib.suppress(OSError):
                self._parent.create(name).close()
            if self._parent.stat(name):
                self._notes.add(name)

    def _begin_recording(self, folder: Folder) -> Descriptor:
        folder.remove(EVENTS_FILE, POLICY_FILE)
        folder.write(POLICY_FILE, self.policy_text.encode())
        events = folder.create(EVENTS_FILE)
        self._use(events, append_bytes(events.fd, 0, file_header(self.policy_text)))
        folder.open_up(os.fstat(events.fd).st_mode)
        return events

    def _use(self, events: Descriptor, size: int) -> None:
        self._events, self.size, self.inode = events, size, os.fstat(events.fd).st_ino


def store_results(folder: Folder, events: Descriptor, summary: RunSummary, verdict: Verdict) -> Seals:
    """Writes the verdict and the summary, and returns the digests of the run's files.

    The summary goes last, because a restart judges the run again until the summary has a gate and the recording's size.
    """
    files = {VERDICT_FILE: json.dumps(verdict.to_json(), indent=2).encode() + b"\n", SUMMARY_FILE: summary.dump()}
    seals = {name: hashlib.sha256(data).digest() for name, data in files.items()}
    seals[EVENTS_FILE] = digest_of(events, summary.size)
    folder.replace(files)
    return seals


def digest_of(file: Descriptor, size: int) -> bytes:
    digest, offset = hashlib.sha256(), 0
    while data := os.pread(file.fd, min(1 << 20, size - offset), offset):
        digest.update(data)
        offset += len(data)
    return digest.digest()
