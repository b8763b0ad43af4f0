"""Descriptors, and the use of a step's standard streams."""

from observer.capture import native
from observer.capture.decoding.record import RingRecord
from observer.capture.records import TERMINAL_GROUP, DescriptorsRecord, FileId, StreamRecord
from observer.v1 import events_pb2 as pb

_FMODE_READ, _FMODE_WRITE = 1, 2
_UNNAMED = {pb.FILE_TYPE_PIPE: b"pipe", pb.FILE_TYPE_SOCKET: b"socket"}


def file_type(mode: int, rdev: int = 0) -> pb.FileType:
    kind: pb.FileType = native.library().file_type(mode, rdev)
    return kind


def descriptor(fd: int, file: FileId, path: bytes) -> pb.Descriptor:
    kind = file_type(file.mode, file.rdev)
    if kind in _UNNAMED and not path.startswith(b"/"):
        path = b"%s:[%d]" % (_UNNAMED[kind], file.inode)  # as /proc names it
    read, write = bool(file.fmode & _FMODE_READ), bool(file.fmode & _FMODE_WRITE)
    return pb.Descriptor(fd=fd, type=kind, origin=path, inode=file.inode, read=read, write=write)


def census(record: RingRecord) -> None:
    counts: dict[pb.FileType, int] = {}
    for group, count in enumerate(record.body(DescriptorsRecord).groups):
        if count:
            kind = pb.FILE_TYPE_TERMINAL if group == TERMINAL_GROUP else file_type(group << 12)
            counts[kind] = counts.get(kind, 0) + count
    groups = [pb.Descriptors.Group(type=kind, count=counts[kind]) for kind in sorted(counts, key=lambda k: -counts[k])]
    groups[0].origin = record.path().path or _UNNAMED.get(groups[0].type, b"")
    cause = pb.Descriptors.CAUSE_LIMIT if record.header.error else pb.Descriptors.CAUSE_GROWTH
    record.emit(descriptors=pb.Descriptors(cause=cause, count=sum(counts.values()), groups=groups))


def stream(record: RingRecord) -> None:
    body = record.body(StreamRecord)
    record.emit(stream=pb.Stream(fd=body.fd, activity=body.activity))
