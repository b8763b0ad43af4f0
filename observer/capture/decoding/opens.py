"""Opens. encode.c writes nearly all of these events, and must give the same bytes."""

import errno
import os

from observer.capture.decoding.descriptors import file_type
from observer.capture.decoding.record import GivenName, RingRecord
from observer.capture.files.walk import Resolved
from observer.capture.records import FileId, OpenRecord, PartialReadRecord, RepeatRecord
from observer.v1 import events_pb2 as pb

_FMODE_CREATED = 0x100000


def opened(record: RingRecord) -> None:
    file = record.body(OpenRecord).file
    emit_open(record, record.path(), file.flags, file)


def failed_open(record: RingRecord) -> None:
    flags = record.body(OpenRecord).file.flags
    emit_open(record, opened_name(record, record.given_name(), flags), flags, None)


def repeat(record: RingRecord) -> None:
    body = record.body(RepeatRecord)
    record.emit(repeat=pb.Repeat(device=body.file.device, inode=body.file.inode, count=body.count))


def opened_name(record: RingRecord, name: GivenName, flags: int) -> Resolved:
    follow = not flags & (os.O_NOFOLLOW | os.O_EXCL)
    place = record.resolve(name, follow=follow, absent=record.header.error == errno.ENOENT)
    # A failed open is expected to have missing folders, so they do not make its path doubtful.
    return place._replace(source=pb.PATH_SOURCE_RESOLVED) if place.source == pb.PATH_SOURCE_JOINED else place


def emit_open(record: RingRecord, place: Resolved, flags: int, file: FileId | None) -> None:
    asked = 0 if flags & os.O_PATH else flags
    event = pb.Open(
        path=place.path,
        path_source=place.source,
        read=not flags & os.O_PATH and asked & os.O_ACCMODE != os.O_WRONLY,
        write=asked & os.O_ACCMODE != os.O_RDONLY,
        create=bool(asked & os.O_CREAT),
        truncate=bool(asked & os.O_TRUNC),
        append=bool(asked & os.O_APPEND),
    )
    if file is not None:
        event.created = bool(file.fmode & _FMODE_CREATED) or asked & os.O_TMPFILE == os.O_TMPFILE
        event.type, event.device, event.inode = file_type(file.mode, file.rdev), file.device, file.inode
        event.hard_linked = event.type == pb.FILE_TYPE_FILE and file.links > 1
    elif flags & os.O_DIRECTORY:
        event.type = pb.FILE_TYPE_DIRECTORY
    record.emit(open=event)


def partial_read(record: RingRecord) -> None:
    body = record.body(PartialReadRecord)
    part = pb.PartialRead(device=body.device, inode=body.inode, read_bytes=body.bytes, size_bytes=body.size)
    record.emit(partial_read=part)
