"""Reads a recording, trusting none of its bytes."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

import zstandard
from google.protobuf.message import DecodeError

from observer import disk
from observer.errors import InputError
from observer.recording import format
from observer.recording.format import CutRecording, DamagedRecording
from observer.v1.events_pb2 import Batch, Event

_USUAL_EVENT_BYTES = 256
_MAX_EVENT_BYTES = 128 << 10
# Events of these kinds may fill a batch. The rules keep more of the other kinds in memory, so their size is limited, in
# case the recording was forged.
_LARGE_KINDS = ("exec", "output", "shell_input", "file_content", "environment", "run_start", "descriptors")
_MAX_MARK_BYTES = 256 << 10
# zstd expands at most 32,768 times, so a slice this long cannot overshoot a batch's limit by more than 16 MiB.
_SLICE_BYTES = 512


class Cursor:
    """A position in an open recording, which may still be growing. `name` is only for messages."""

    def __init__(self, fd: int, name: Path) -> None:
        self._fd = fd
        self._name = name
        self._from_seq = 1
        self._frame: zstandard.ZstdDecompressionObj | None = None
        self._policy_hash = self._read_file_header()
        self.offset = format.FILE_HEADER.size
        self.next_seq = 1
        self.data = b""
        """The bytes that the last batch was parsed from, before `skip_to` left any event out."""

    def skip_to(self, seq: int) -> None:
        """Leaves out the events before `seq`. Whole frames are passed over by their headers alone."""
        self._from_seq = seq
        offset, size = self.offset, format.RECORD_HEADER.size + format.FIRST_SEQ.size
        while self.next_seq < seq and len(data := disk.read_at(self._fd, size, offset)) == size:
            word, _ = format.RECORD_HEADER.unpack_from(data)
            if word & format.STARTS_FRAME:
                (first_seq,) = format.FIRST_SEQ.unpack_from(data, format.RECORD_HEADER.size)
                if not self.next_seq <= first_seq <= seq:
                    return
                self.offset, self.next_seq = offset, first_seq
            elif word == 0:
                return
            offset += format.RECORD_HEADER.size + (word & ~format.STARTS_FRAME)

    def read(self, size: int | None = None) -> Batch | None:
        """The next batch within the file's first `size` bytes, or None when there is none yet."""
        while (size is None or self.offset < size) and (batch := self._read_record()) is not None:
            if self.next_seq > self._from_seq:
                del batch.events[: max(0, self._from_seq - batch.events[0].seq)]
                return batch
        return None

    def passes_checksums(self) -> bool:
        """Checks the rest of the file's checksums without decoding it, which is many times quicker than reading it."""
        try:
            while (record := self._read_checked()) is not None:
                self.offset += format.RECORD_HEADER.size + len(record[1])
        except DamagedRecording:
            return False
        return True

    def read_policy(self, fd: int) -> str:
        """The text of the policy file open as `fd`, provided that the recording was made under it."""
        data = disk.read_at(fd, min(os.fstat(fd).st_size, format.MAX_POLICY_BYTES), 0)
        if hashlib.sha256(data).digest() != self._policy_hash:
            raise DamagedRecording(
                f"{self._name.with_name(format.POLICY_FILE)} has changed since the run was recorded; "
                "restore it, or name a policy with --policy"
            )
        return data.decode(errors="replace")

    def _read_file_header(self) -> bytes:
        data = disk.read_at(self._fd, format.FILE_HEADER.size, 0)
        if not format.MAGIC.startswith(data[: len(format.MAGIC)]):
            raise DamagedRecording(f"{self._name} is not a recording; copy the run's folder again, unchanged")
        _, version, policy_hash = format.FILE_HEADER.unpack(data.ljust(format.FILE_HEADER.size, b"\0"))
        if version > format.VERSION:
            raise DamagedRecording(
                f"{self._name} has format version {version}, and this release reads up to {format.VERSION}; "
                "upgrade sandbox-observer"
            )
        if len(data) < format.FILE_HEADER.size or version == 0:
            raise DamagedRecording(f"{self._name} has a cut or corrupt header; restore it from a copy, or rerun")
        return bytes(policy_hash)

    def _read_checked(self) -> tuple[int, bytes] | None:
        """The next record's first word and its body."""
        header = disk.read_at(self._fd, format.RECORD_HEADER.size, self.offset)
        if not header:
            return None
        if len(header) < format.RECORD_HEADER.size:
            raise self._cut()
        word, checksum = format.RECORD_HEADER.unpack(header)
        length = word & ~format.STARTS_FRAME
        if length > format.MAX_BODY_BYTES:
            raise self._corrupt(f"a batch claims {length} bytes")
        body = disk.read_at(self._fd, length, self.offset + len(header))
        if len(body) < length:
            raise self._cut()
        if format.checksum(word, body) != checksum:
            raise self._corrupt("a batch fails its checksum")
        return word, body

    def _read_record(self) -> Batch | None:
        if (record := self._read_checked()) is None:
            return None
        word, body = record
        length = len(body)
        if word & format.STARTS_FRAME:
            self._frame = zstandard.ZstdDecompressor(max_window_size=1 << format.WINDOW_LOG).decompressobj()
            body = body[format.FIRST_SEQ.size :]
        try:
            self.data = self._decompress(body)
            batch = Batch.FromString(self.data)
        except (zstandard.ZstdError, DecodeError, UnicodeDecodeError):
            raise self._corrupt("a batch cannot be decoded") from None
        events = batch.events
        if not events or events[0].seq != self.next_seq or events[-1].seq != self.next_seq + len(events) - 1:
            raise self._corrupt("events are missing or out of order")
        if len(self.data) > _USUAL_EVENT_BYTES * len(events) and any(map(_is_oversized, events)):
            raise self._corrupt("an event is larger than any that an observer writes")
        self.offset += format.RECORD_HEADER.size + length
        self.next_seq += len(events)
        return batch

    def _decompress(self, body: bytes) -> bytes:
        if self._frame is None:
            raise self._corrupt("the first batch is missing")
        data = bytearray()
        for start in range(0, len(body), _SLICE_BYTES):
            data += self._frame.decompress(body[start : start + _SLICE_BYTES])
            if len(data) > format.MAX_BATCH_BYTES:
                raise self._corrupt(f"a batch expands past the limit of {format.MAX_BATCH_BYTES >> 20} MiB")
        return bytes(data)

    def _cut(self) -> CutRecording:
        return CutRecording(
            f"{self._name} is cut short after event {self.next_seq - 1}; "
            "if the run has ended, restore it from a copy, or rerun"
        )

    def _corrupt(self, cause: str) -> DamagedRecording:
        return DamagedRecording(
            f"{self._name} is corrupt after event {self.next_seq - 1}: {cause}; restore it from a copy, or rerun"
        )


class Recording:
    """The recording in a run's folder.

    Reading yields every intact batch, and then raises `DamagedRecording` if more was there. A recording that stops
    between batches reads without an error: only its lack of a `run_end` event shows that it is not whole.
    """

    def __init__(self, run_dir: str | Path) -> None:
        self.path = Path(run_dir)
        if self.path.name == format.EVENTS_FILE and os.path.isfile(self.path):
            self.path = self.path.parent
        with self._open(format.EVENTS_FILE) as fd:
            Cursor(fd, self.path / format.EVENTS_FILE)

    @property
    def policy_text(self) -> str:
        """The policy that the run was recorded under."""
        with self._open(format.EVENTS_FILE) as events, self._open(format.POLICY_FILE) as policy:
            return Cursor(events, self.path / format.EVENTS_FILE).read_policy(policy)

    def passes_checksums(self) -> bool:
        with self._open(format.EVENTS_FILE) as fd:
            return Cursor(fd, self.path / format.EVENTS_FILE).passes_checksums()

    def batches(self, from_seq: int = 1) -> Iterator[Batch]:
        with self._open(format.EVENTS_FILE) as fd:
            cursor = Cursor(fd, self.path / format.EVENTS_FILE)
            cursor.skip_to(from_seq)
            while (batch := cursor.read()) is not None:
                yield batch

    def batches_with_bytes(self) -> Iterator[tuple[Batch, bytes]]:
        """Every batch, with the bytes that it was parsed from."""
        with self._open(format.EVENTS_FILE) as fd:
            cursor = Cursor(fd, self.path / format.EVENTS_FILE)
            while (batch := cursor.read()) is not None:
                yield batch, cursor.data

    def events(self, from_seq: int = 1) -> Iterator[Event]:
        for batch in self.batches(from_seq):
            yield from batch.events

    @contextlib.contextmanager
    def _open(self, name: str) -> Iterator[int]:
        path = self.path / name
        try:
            fd = disk.open_file(path, os.O_RDONLY)
            try:
                if not stat.S_ISREG(os.fstat(fd).st_mode):
                    raise DamagedRecording(f"{path} is not a regular file; copy the run's folder again, unchanged")
                yield fd
            finally:
                os.close(fd)
        except (FileNotFoundError, NotADirectoryError):
            raise self._missing(name) from None
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}; check its permissions and its disk") from None

    def _missing(self, name: str) -> InputError:
        if name == format.POLICY_FILE:
            return DamagedRecording(f"{self.path / name} is missing; restore it, or name a policy with --policy")
        if os.path.lexists(self.path / format.SUMMARY_FILE):
            return InputError(f"{self.path / name} is missing; restore it from a copy, or rerun")
        if inner := next(self.path.glob(f"*/{name}"), None):
            return InputError(f"{self.path} is a folder of runs; name one of them, such as {inner.parent}")
        cause = f"it holds no {name}" if self.path.exists() else "it does not exist"
        return InputError(f"{self.path} is not a run's folder: {cause}; name a folder like observer-runs/<run id>")


def _is_oversized(event: Event) -> bool:
    limit = _MAX_MARK_BYTES if event.HasField("mark") else _MAX_EVENT_BYTES
    return event.ByteSize() > limit and event.WhichOneof("kind") not in (*_LARGE_KINDS, None)
