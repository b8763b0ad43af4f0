"""Reads one file that may be huge, sparse, changing or special."""

import hashlib
import os
import re
import stat
from typing import BinaryIO, NamedTuple

from observer.capture.contents import limits
from observer.capture.files.root import Root
from observer.v1.events_pb2 import FileContent

_CHUNK_BYTES = 1 << 20
_CONTROL = re.compile(rb"[\x01-\x06\x0e-\x1a\x1c-\x1f]")


class Reading(NamedTuple):
    omitted: FileContent.Omitted
    """Why there is no text, if there is none."""
    size: int = 0
    sha256: str = ""
    """The hash of the bytes before redaction. Empty if they were not all read."""
    text: bytes | None = None
    """The text before redaction."""
    is_folder: bool = False

    @property
    def waits_for_hash(self) -> bool:
        return not self.sha256 and limits.FILE_TEXT_BYTES < self.size <= limits.FILE_HASH_BYTES


UNREADABLE = Reading(FileContent.OMITTED_UNREADABLE)
NO_ROOM = Reading(FileContent.OMITTED_NO_ROOM)
FOLDER = Reading(FileContent.OMITTED_UNREADABLE, is_folder=True)


class FileReader:
    """Reads files until its allowances of bytes are used up."""

    def __init__(self, user: tuple[int, int] | None, *, text_bytes: int, read_bytes: int) -> None:
        """With a `user`, which is a uid and a gid, it reads only files whose mode lets that user read them."""
        self._user = user
        self._text_bytes = text_bytes
        self._read_bytes = read_bytes
        self._texts: dict[str, bytes] = {}

    def allow(self, read_bytes: int) -> None:
        """Adds to the allowance for hashing files that are too long to be kept as text."""
        self._read_bytes += read_bytes

    def read(self, root: Root, path: bytes, *, unchanged_since_ns: int = 0, text_up_to: int | None = None) -> Reading:
        """`unchanged_since_ns` refuses a file that changed after that time. `text_up_to` lowers the limit on text."""
        try:
            with root.exactly(path) as handle:
                status = os.fstat(handle)
                if stat.S_ISDIR(status.st_mode):
                    return FOLDER
                # The kernel's own file systems have no blocks. Reading a file there can have effects, or reveal the
                # host's data.
                if not (stat.S_ISREG(status.st_mode) and self._may_read(status) and os.fstatvfs(handle).f_blocks):
                    return UNREADABLE
                if unchanged_since_ns and status.st_ctime_ns > unchanged_since_ns:
                    return Reading(FileContent.OMITTED_CHANGING, status.st_size)
                with _reopen(handle) as file:
                    return self._read(file, status, text_up_to or limits.FILE_TEXT_BYTES)
        except OSError:
            return UNREADABLE

    def _may_read(self, status: os.stat_result) -> bool:
        if self._user is None or self._user[0] in (0, status.st_uid):
            return True
        return bool(status.st_mode & (stat.S_IRGRP if status.st_gid == self._user[1] else stat.S_IROTH))

    def _read(self, file: BinaryIO, before: os.stat_result, text_up_to: int) -> Reading:
        size = before.st_size
        head = file.read(min(size, limits.FILE_TEXT_BYTES))
        omitted = FileContent.OMITTED_BINARY if _is_binary(head) else FileContent.OMITTED_TOO_LARGE
        if size > limits.FILE_HASH_BYTES or size - len(head) > self._read_bytes:
            return Reading(omitted, size)
        self._read_bytes -= size - len(head)
        digest, left = hashlib.sha256(head), size - len(head)
        while left and (chunk := file.read(min(left, _CHUNK_BYTES))):
            digest.update(chunk)
            left -= len(chunk)
        after = os.fstat(file.fileno())
        if left or (after.st_size, after.st_mtime_ns) != (size, before.st_mtime_ns):
            return Reading(FileContent.OMITTED_CHANGING, after.st_size)
        sha256 = digest.hexdigest()
        if omitted == FileContent.OMITTED_BINARY or size > text_up_to:
            return Reading(omitted, size, sha256)
        if sha256 not in self._texts:
            if size > self._text_bytes:
                return Reading(FileContent.OMITTED_NO_ROOM, size, sha256)
            self._text_bytes -= size
        return Reading(FileContent.OMITTED_UNSPECIFIED, size, sha256, self._texts.setdefault(sha256, head))


def _reopen(handle: int) -> BinaryIO:
    """Opens an O_PATH handle for reading. O_NONBLOCK avoids waiting for a lease, and O_NOATIME leaves no trace."""
    path, flags = f"/proc/self/fd/{handle}", os.O_RDONLY | os.O_NONBLOCK
    try:
        return open(os.open(path, flags | os.O_NOATIME), "rb")
    except PermissionError:  # O_NOATIME needs CAP_FOWNER, which a hardened service does not have.
        return open(os.open(path, flags), "rb")


def _is_binary(head: bytes) -> bool:
    """Whether a file is binary. Text in an older encoding is not UTF-8 either, but it has no control characters."""
    return b"\0" in head or (_CONTROL.search(head) is not None and "\ufffd" in head.decode(errors="replace"))
