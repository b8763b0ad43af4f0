"""Appends batches to a recording."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from typing import NamedTuple

import zstandard

from observer.recording import format
from observer.v1.events_pb2 import Batch

_BATCH_BYTES = 1 << 20
# A reader that resumes has to decompress at most about this much that it does not want.
_FRAME_BYTES = 4 << 20
# Small tables and a window well within what readers allow, since every live run holds a compressor.
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(3, window_log=18, hash_log=15, chain_log=14)


class Part(NamedTuple):
    """A serialized batch."""

    first_seq: int
    data: bytes


class Writer:
    """Writes to a descriptor that the caller owns, after the `size` bytes that it already holds."""

    def __init__(self, fd: int, size: int) -> None:
        self.size = size
        self._fd = fd
        self._frame: zstandard.ZstdCompressionObj | None = None
        self._frame_bytes = 0

    @classmethod
    def begin(cls, fd: int, policy_text: str) -> "Writer":
        """Starts a recording in an empty file."""
        writer = cls(fd, 0)
        policy_hash = hashlib.sha256(policy_text.encode()).digest()
        writer._write(format.FILE_HEADER.pack(format.MAGIC, format.VERSION, policy_hash))
        return writer

    def append(self, batch: Batch) -> list[Part]:
        """Stores all of its numbered events or none: OSError from the disk, ValueError for an oversized event."""
        parts = list(_serialize(batch))
        try:
            self._write(b"".join([self._record(*part) for part in parts]))
        except OSError:
            # The compressor now remembers text that no reader will see.
            self._frame = None
            with contextlib.suppress(OSError):
                os.ftruncate(self._fd, self.size)
            raise
        return parts

    def _record(self, first_seq: int, batch: bytes) -> bytes:
        flag, body = 0, b""
        if self._frame is None or self._frame_bytes >= _FRAME_BYTES:
            self._frame = zstandard.ZstdCompressor(compression_params=_COMPRESSION).compressobj()
            self._frame_bytes = 0
            flag, body = format.STARTS_FRAME, format.FIRST_SEQ.pack(first_seq)
        self._frame_bytes += len(batch)
        body += self._frame.compress(batch) + self._frame.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        word = flag | len(body)
        return format.RECORD_HEADER.pack(word, format.checksum(word, body)) + body

    def _write(self, data: bytes) -> None:
        written = 0
        while written < len(data):
            written += os.pwrite(self._fd, data[written:], self.size + written)
        self.size += written


def _serialize(batch: Batch) -> Iterator[Part]:
    """Splits a batch that is large."""
    events, data = batch.events, batch.SerializeToString(deterministic=True)
    if len(data) > _BATCH_BYTES and len(events) > 1:
        share = max(1, len(events) // (len(data) // _BATCH_BYTES + 1))
        for start in range(0, len(events), share):
            yield from _serialize(Batch(events=events[start : start + share]))
    elif len(data) > format.MAX_BATCH_BYTES:
        raise ValueError(f"an event of {len(data)} bytes is too large to store")
    elif events:
        yield Part(events[0].seq, data)
