"""A run as its readers see it: live while it is written, and stored once its verdict is on the disk."""

import contextlib
import hashlib
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from observer.bounded import forget_oldest
from observer.errors import ObserverError
from observer.evaluator import Evaluator, Verdict
from observer.evaluator.offline import judge_batches
from observer.evaluator.trials import doubted
from observer.policy import parse_policy
from observer.recording import EVENTS_FILE, POLICY_FILE, SUMMARY_FILE, VERDICT_FILE, Cursor, DamagedRecording
from observer.rules.model.gaps import Gap
from observer.store.files import digest_of
from observer.store.folder import Descriptor, Folder
from observer.store.layout import DELIVERED_FILE, disk_errors
from observer.store.progress import RunProgress, RunUpdate, Seals
from observer.store.summary import RaisedFinding, RunSummary, start_event
from observer.store.tail import RecordingTail
from observer.v1.events_pb2 import Batch

_CLOCK_GRAIN_NS = 2_000_000_000  # Within this time, a second change could leave a file's times as they were.
_REMEMBERED_DIGESTS = 1024
_digests: dict[tuple[int, ...], bytes] = {}
_digests_lock = threading.Lock()


class _RunInFolder:
    def __init__(self, root: Folder, path: Path, progress: RunProgress) -> None:
        self.id = path.name
        self.path = path
        self.progress = progress
        self._root = root

    @contextlib.contextmanager
    def folder(self) -> Iterator[Folder]:
        with disk_errors(self.path), self._root.open_folder(self.id) as folder:
            yield folder

    def open_recording(self) -> Descriptor:
        raise NotImplementedError

    def policy_text(self) -> str:
        with self.open_recording() as events, self.folder() as folder, folder.open(POLICY_FILE) as policy:
            return Cursor(events.fd, self.path / EVENTS_FILE).read_policy(policy.fd)

    def batches(self) -> Iterator[Batch]:
        """The batches that are stored at this moment."""
        size = self.progress.size
        with self.open_recording() as events, disk_errors(self.path):
            cursor = Cursor(events.fd, self.path / EVENTS_FILE)
            while (batch := cursor.read(size)) is not None:
                yield batch

    def judge_again(self, *more: Batch, final: bool = True) -> Verdict:
        """Judges the stored events, followed by `more`. This takes as long as an audit."""
        evaluator = Evaluator(parse_policy(self.policy_text(), f"the policy stored in {self.path}"))
        return judge_batches(evaluator, lambda: itertools.chain(self.batches(), more), final=final)

    def _changed(self, name: str) -> DamagedRecording:
        return DamagedRecording(f"{self.path / name} was changed after the observer wrote it; restore it, or rerun")


class LiveRun(_RunInFolder):
    """A run that is being written, in this process or in a worker. Any thread may read it."""

    def __init__(
        self, root: Folder, path: Path, progress: RunProgress, ask_writer: Callable[[], Verdict | None]
    ) -> None:
        """`ask_writer` gives the verdict so far, or None if the writer does not answer."""
        super().__init__(root, path, progress)
        self.tail = RecordingTail(path, self.open_recording)
        self._ask_writer = ask_writer
        self._findings: list[RaisedFinding] = []
        self._verdict: Verdict | None = None
        self._inode = 0

    def take(self, update: RunUpdate) -> None:
        self._findings[update.first_finding :] = update.findings
        self._inode = update.inode
        if update.result:
            self._verdict = update.result.verdict
        self.progress = update.progress

    def verdict(self) -> Verdict:
        """The verdict on the events so far. If the writer is stalled, this thread judges what it has stored."""
        if verdict := self._verdict or self._ask_writer() or self._verdict:
            return verdict
        progress = self.progress
        if not progress.stored_seq or progress.stored_seq < progress.info.last_seq:
            return self.verdict_without_writer("the latest events could not be read, since they are not yet stored")
        return self.judge_again(final=False)

    def verdict_without_writer(self, why_incomplete: str) -> Verdict:
        """The verdict on as much as can be read from the disk. It is never a pass."""
        gap = Gap(reason="observer_fault", detail=why_incomplete)
        if self.progress.stored_seq:
            with contextlib.suppress(ObserverError):
                return doubted(self.judge_again(final=False), gap)
        evaluator = Evaluator(parse_policy("{}"), rules=())
        evaluator.feed([start_event(self.progress.info)])
        return doubted(evaluator.verdict(), gap)

    def unchanged(self) -> RunUpdate:
        """An update that brings no news."""
        return RunUpdate(self.progress, first_finding=len(self._findings), inode=self._inode)

    def findings(self) -> Sequence[RaisedFinding]:
        """The run's findings, in the order in which they arose."""
        return self._findings

    def open_recording(self) -> Descriptor:
        with self.folder() as folder:
            events = folder.open(EVENTS_FILE)
            if os.fstat(events.fd).st_ino != self._inode:
                raise self._changed(EVENTS_FILE)
            return events


class StoredRun(_RunInFolder):
    """A run whose verdict is on the disk. It holds no file open. After a late mark, a new object replaces it."""

    def __init__(self, root: Folder, path: Path, progress: RunProgress, seals: Seals) -> None:
        super().__init__(root, path, progress)
        self._seals = seals

    def verdict(self) -> Verdict:
        with self.folder() as folder:
            events = folder.stat(EVENTS_FILE)
        if events is None or events.st_size < self.progress.size:
            raise DamagedRecording(f"the recording in {self.path} is missing or cut short; restore it, or rerun")
        return Verdict.from_json(self._read(VERDICT_FILE), str(self.path / VERDICT_FILE))

    def summary(self) -> RunSummary:
        return RunSummary.load(self._read(SUMMARY_FILE), self.path / SUMMARY_FILE)

    def findings(self) -> Sequence[RaisedFinding]:
        """The run's findings, in the order in which they arose."""
        return self.summary().findings

    def open_recording(self, *, writing: bool = False) -> Descriptor:
        with self.folder() as folder:
            events = folder.open(EVENTS_FILE, writing=writing)
            # A late mark may be adding to the file, so only the part that this object describes is checked.
            self._check(EVENTS_FILE, lambda: _cached_digest(events, self.progress.size))
            return events

    @property
    def is_delivered(self) -> bool:
        """Whether an evaluator service is known to hold the whole recording."""
        with contextlib.suppress(OSError, ValueError), self._root.open_folder(self.id) as folder:
            return int(folder.read(DELIVERED_FILE)) == self.progress.size
        return False

    def note_delivered(self) -> None:
        with self.folder() as folder:
            folder.replace({DELIVERED_FILE: b"%d\n" % self.progress.size})

    def sync(self) -> None:
        """Waits until the recording would survive a loss of power."""
        with self.folder() as folder:
            for name in (POLICY_FILE, EVENTS_FILE):
                with folder.open(name) as file:
                    os.fsync(file.fd)
            os.fsync(folder.fd)
            os.fsync(self._root.fd)

    def _read(self, name: str) -> bytes:
        with self.folder() as folder:
            data = folder.read(name)
        self._check(name, lambda: hashlib.sha256(data).digest())
        return data

    def _check(self, name: str, digest: Callable[[], bytes]) -> None:
        if name in self._seals and self._seals[name] != digest():
            raise self._changed(name)


def _cached_digest(file: Descriptor, size: int) -> bytes:
    """The digest of a recording, cached because a stream reopens it often. Any change to a file changes its `ctime`."""
    status = os.fstat(file.fd)
    key = status.st_dev, status.st_ino, status.st_ctime_ns, size
    if (digest := _digests.get(key)) is None:
        digest = digest_of(file, size)
        if time.time_ns() - status.st_ctime_ns > _CLOCK_GRAIN_NS:
            with _digests_lock:
                _digests[key] = digest
                forget_oldest(_digests, _REMEMBERED_DIGESTS)
    return digest


AnyRun = LiveRun | StoredRun
