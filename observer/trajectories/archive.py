"""Opens the members of a zip archive, trusting none of the sizes that it states."""

import io
import os
import struct
import zipfile
import zlib
from typing import Any, BinaryIO, cast

import zstandard

from observer.inputs import TooLarge

MAX_UNPACKED_BYTES = 16 << 30
MAX_INDEX_BYTES = 12 << 20  # about 130,000 samples
# Logs repeat themselves, so they compress well. An archive that expands more than this would take minutes to read.
MAX_RATIO, _ANY_RATIO_BYTES = 500, 256 << 20

ARCHIVE_FAULTS = (zipfile.BadZipFile, zstandard.ZstdError, zlib.error, struct.error, EOFError, OverflowError)
_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and of the extra field


class Archive:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._zip = zipfile.ZipFile(cast(BinaryIO, _ShortReads(file)))
        # A member that was written again is there twice, and the later copy counts.
        self.sizes = {member.filename: member.file_size for member in self._zip.infolist()}
        limit = min(MAX_UNPACKED_BYTES, max(_ANY_RATIO_BYTES, MAX_RATIO * file.seek(0, os.SEEK_END)))
        if sum(self.sizes.values()) > limit:
            raise TooLarge(f"it unpacks to more than {limit >> 20:,} MiB, the limit for an archive of its size")

    def open(self, name: str) -> BinaryIO:
        """Only one member can be read at a time."""
        member = self._zip.getinfo(name)
        if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return cast(BinaryIO, self._zip.open(member))
        if member.compress_type != _ZSTANDARD:
            raise zipfile.BadZipFile(f"compression method {member.compress_type}")
        return cast(BinaryIO, _ZstandardMember(self._file, member))


class _ShortReads:
    """A file that refuses large reads. zipfile reads the index at once, into objects of ten times the size."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int = -1) -> bytes:
        if size > MAX_INDEX_BYTES:
            raise TooLarge(f"its list of members is over the limit of {MAX_INDEX_BYTES >> 20} MiB")
        return self._file.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


class _ZstandardMember(io.RawIOBase):
    """Reads a member that is compressed with Zstandard, which Python's zipfile supports only from 3.14 on."""

    def __init__(self, file: BinaryIO, member: zipfile.ZipInfo) -> None:
        file.seek(member.header_offset)
        file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
        self._stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True, closefd=False)
        self._member, self._left, self._checksum = member, member.file_size, 0

    def read(self, size: int = -1) -> bytes:
        data = self._stream.read(self._left if size < 0 else min(size, self._left))
        self._left, self._checksum = self._left - len(data), zlib.crc32(data, self._checksum)
        if not data and self._checksum != self._member.CRC:
            raise zipfile.BadZipFile(f"wrong checksum of {self._member.filename}")
        return data
