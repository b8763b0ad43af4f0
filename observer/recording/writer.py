"""Appends batches to a recording."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from typing import NamedTuple

import zstandard

from observer.recording import format
from observer.v1.events_pb2 import Batch

USUAL_BATCH_BYTES = 1 << 20
"""A batch that is larger than this is split, if it has more than one event."""

# A reader can only start at a frame, so this bounds what it decompresses and discards when it resumes.
_FRAME_BYTES = 4 << 20
# Small tables and a window well within what readers allow, since every live run holds a compressor.
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(3, window_log=18, hash_log=15, chain_log=14)


class WireBatch(NamedTuple):
    """A serialized Batch of numbered events, with what its users would otherwise parse it to learn."""

    data: bytes
    first_seq: int
    last_seq: int
    first_time_ns: int
    last_time_ns: int

    @classmethod
    def of(cls, batch: Batch) -> "WireBatch":
        first, last = batch.events[0], batch.events[-1]
        return cls(batch.SerializeToString(deterministic=True), first.seq, last.seq, first.time_ns, last.time_ns)


def serialize(batch: Batch) -> Iterator[WireBatch]:
    """Serializes a batch, and splits it if it is large. Raises ValueError for an event that is too large to store."""
    if not (events := batch.events):
        return
    whole = WireBatch.of(batch)
    size = len(whole.data)
    if size > USUAL_BATCH_BYTES and len(events) > 1:
        share = max(1, len(events) // (size // USUAL_BATCH_BYTES + 1))
        for start in range(0, len(events), share):
            yield from serialize(Batch(events=events[start : start + share]))
    elif size > format.MAX_BATCH_BYTES:
        raise ValueError(f"an event of {size} bytes is too large to store")
    else:
        yield whole


def file_header(policy_text: str) -> bytes:
    return format.FILE_HEADER.pack(format.MAGIC, format.VERSION, hashlib.sha256(policy_text.encode()).digest())


class RecordEncoder:
    """Compresses batches into records. Each record depends on those before it, so none may be left out."""

    def __init__(self) -> None:
        self._frame: zstandard.ZstdCompressionObj | None = None
        self._frame_bytes = 0

    def encode(self, batch: WireBatch) -> bytes:
        flag, body = 0, b""
        if self._frame is None or self._frame_bytes >= _FRAME_BYTES:
            self._frame = zstandard.ZstdCompressor(compression_params=_COMPRESSION).compressobj()
            self._frame_bytes = 0
            flag, body = format.STARTS_FRAME, format.FIRST_SEQ.pack(batch.first_seq)
        self._frame_bytes += len(batch.data)
        body += self._frame.compress(batch.data) + self._frame.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        word = flag | len(body)
        return format.RECORD_HEADER.pack(word, format.checksum(word, body)) + body


def append_bytes(fd: int, size: int, data: bytes | bytearray) -> int:
    """Writes all of `data` after the file's first `size` bytes, or none of it. Returns the new size."""
    written = 0
    try:
        while written < len(data):
            written += os.pwrite(fd, data[written:], size + written)
    except OSError:
        with contextlib.suppress(OSError):
            os.ftruncate(fd, size)
        raise
    return size + written


class Writer:
    """Appends to a recording of `size` bytes, through a descriptor that the caller owns."""

    def __init__(self, fd: int, size: int) -> None:
        self.size = size
        self._fd = fd
        self._encoder = RecordEncoder()

    @classmethod
    def begin(cls, fd: int, policy_text: str) -> "Writer":
        """Starts a recording in an empty file."""
        return cls(fd, append_bytes(fd, 0, file_header(policy_text)))

    def append(self, batch: Batch) -> None:
        """Stores all of the batch or none. Raises OSError for the disk, and ValueError for an oversized event."""
        parts = list(serialize(batch))
        try:
            self.size = append_bytes(self._fd, self.size, b"".join(map(self._encoder.encode, parts)))
        except OSError:
            self._encoder = RecordEncoder()  # The old encoder would refer back to data that was never stored.
            raise
