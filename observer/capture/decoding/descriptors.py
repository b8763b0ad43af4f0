"""Descriptors, and the use of a step's standard streams."""

import stat

from observer.capture.decoding.record import RingRecord
from observer.capture.records import TERMINAL_GROUP, DescriptorsRecord, FileId, StreamRecord
from observer.v1 import events_pb2 as pb

_FMODE_READ, _FMODE_WRITE = 1, 2
_TERMINAL_MAJORS = (4, 5, *range(136, 144))  # as IS_TERMINAL in records.h
_TYPES: dict[int, pb.FileType] = {
    stat.S_IFREG: pb.FILE_TYPE_FILE,
    stat.S_IFDIR: pb.FILE_TYPE_DIRECTORY,
    stat.S_IFIFO: pb.FILE_TYPE_PIPE,
    stat.S_IFSOCK: pb.FILE_TYPE_SOCKET,
    stat.S_IFCHR: pb.FILE_TYPE_DEVICE,
    stat.S_IFBLK: pb.FILE_TYPE_BLOCK_DEVICE,
    stat.S_IFLNK: pb.FILE_TYPE_SYMLINK,
}
_UNNAMED = {pb.FILE_TYPE_PIPE: b"pipe", pb.FILE_TYPE_SOCKET: b"socket"}


def file_type(mode: int, rdev: int = 0) -> pb.FileType:
    if stat.S_ISCHR(mode & 0xFFFF) and rdev >> 20 in _TERMINAL_MAJORS:
        return pb.FILE_TYPE_TERMINAL
    return _TYPES.get(stat.S_IFMT(mode & 0xFFFF), pb.FILE_TYPE_OTHER)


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
