"""Changes, locks and writes."""

import fcntl
import os
import stat
from collections.abc import Callable

from observer.capture.calls import Call
from observer.capture.decoding.descriptors import file_type
from observer.capture.decoding.record import GivenName, RingRecord, place_of
from observer.capture.files.tree import is_private
from observer.capture.files.views import Spot
from observer.capture.files.walk import Resolved
from observer.capture.gaps import gap
from observer.capture.records import ARG_ZERO, NO_MOUNT, CallRecord, MountRecord
from observer.v1 import events_pb2 as pb

_AT_SYMLINK_NOFOLLOW, _AT_REMOVEDIR, _AT_SYMLINK_FOLLOW = 0x100, 0x200, 0x400
_RENAME_EXCHANGE = 2
_STANDARD_DESCRIPTORS = {b"fd:0": 1, b"fd:1": 2, b"fd:2": 4}  # as the resolver names them, with their bits in `streams`
_UNCHANGED_IDS = (0xFFFF, 0xFFFFFFFF)  # -1, to the 16-bit calls and to the others
_WAITING_COMMANDS = (fcntl.F_SETLKW, 14, 38)  # and F_SETLKW64, F_OFD_SETLKW
_FCNTL_MODES = {fcntl.F_RDLCK: pb.Lock.MODE_SHARED, fcntl.F_WRLCK: pb.Lock.MODE_EXCLUSIVE}
_FLOCK_MODES = {fcntl.LOCK_SH: pb.Lock.MODE_SHARED, fcntl.LOCK_EX: pb.Lock.MODE_EXCLUSIVE}


def mount(record: RingRecord) -> None:
    body = record.body(MountRecord)
    top = Spot(body.id, place_of(record.blob()))
    point = None if body.parent == NO_MOUNT else Spot(body.parent, place_of(record.blob()))
    record.context.resolver.mounted(body.view, top, point)


def _stat(record: RingRecord, call: Call, body: CallRecord) -> None:
    path, source, _ = record.name(follow=False)
    record.emit(stat=pb.Stat(path=path, path_source=source))


def _flags(call: Call, body: CallRecord) -> int:
    return 0 if call.flags == ARG_ZERO else int(body.args[call.flags])


def _changed(record: RingRecord, *, follow: bool = False) -> Resolved:
    """Resolves the next name in the record of a call that changes the tree."""
    return _relied_on(record, record.name(follow=follow))


def _relied_on(record: RingRecord, resolved: Resolved) -> Resolved:
    if not record.header.error:
        record.context.resolver.changed(resolved)
        if resolved.source == pb.PATH_SOURCE_JOINED and not record.header.pid:
            detail = "A file was changed, and symlinks cannot be resolved from outside the sandbox's PID namespace."
            record.emit_gap(gap(pb.Gap.REASON_NO_ACCESS, detail, pb.Gap.EVIDENCE_FILES))
    return resolved


def _subject(record: RingRecord, call: Call, body: CallRecord) -> Resolved:
    place = _changed(record, follow=call.follows and not _flags(call, body) & _AT_SYMLINK_NOFOLLOW)
    # Images link their log files to /dev/stdout.
    is_stream = body.streams & _STANDARD_DESCRIPTORS.get(place.path, 0)
    return place._replace(source=pb.PATH_SOURCE_ANONYMOUS) if is_stream else place


def _took_effect(record: RingRecord, *places: Resolved) -> bool:
    """Whether the call succeeded, at places that the resolver's model can hold."""
    known = (pb.PATH_SOURCE_KERNEL, pb.PATH_SOURCE_RESOLVED, pb.PATH_SOURCE_JOINED)
    return not record.header.error and all(place.source in known or is_private(place.path) for place in places)


def _create(record: RingRecord, kind: pb.FileType) -> None:
    made = _changed(record)
    if _took_effect(record, made):
        record.context.resolver.made(made.path)
    record.emit(create=pb.Create(path=made.path, path_source=made.source, type=kind))


def _mkdir(record: RingRecord, call: Call, body: CallRecord) -> None:
    _create(record, pb.FILE_TYPE_DIRECTORY)


def _mknod(record: RingRecord, call: Call, body: CallRecord) -> None:
    _create(record, file_type(stat.S_IFMT(body.args[call.value] & 0xFFFF) or stat.S_IFREG))


def _remove(record: RingRecord, *, directory: bool) -> None:
    gone = _changed(record)
    record.emit(unlink=pb.Unlink(path=gone.path, path_source=gone.source, directory=directory))
    if _took_effect(record, gone):
        record.context.resolver.removed(gone.path, directory=directory)


def _unlink(record: RingRecord, call: Call, body: CallRecord) -> None:
    _remove(record, directory=bool(_flags(call, body) & _AT_REMOVEDIR))


def _rmdir(record: RingRecord, call: Call, body: CallRecord) -> None:
    _remove(record, directory=True)


def _doubting_moved_starts(names: list[GivenName], places: list[Resolved]) -> list[Resolved]:
    """Makes a rename's path unknown if the rename may have moved the folder that the path starts from.

    A folder can be renamed from inside it. The kernel then gives a relative name's start in its new place.
    """
    starts = [(directory[0], string[0].rstrip(b"/").rpartition(b"/")[0]) for _, directory, string in names]
    if starts[0] == starts[1]:  # Both names are in the same parent, which has not moved.
        return places
    ends = {place.path.rpartition(b"/")[2] for place in places}
    return [
        place._replace(source=pb.PATH_SOURCE_UNKNOWN)
        if not place.path.startswith(start + b"/")
        and not is_private(place.path)
        and ends.intersection(start.split(b"/"))
        else place
        for place, (start, _) in zip(places, starts, strict=True)
    ]


def _rename(record: RingRecord, call: Call, body: CallRecord) -> None:
    names = [record.given_name(), record.given_name()]
    places = [_relied_on(record, record.resolve(name, follow=False)) for name in names]
    old, new = places if record.header.error else _doubting_moved_starts(names, places)
    exchange = bool(_flags(call, body) & _RENAME_EXCHANGE)
    if _took_effect(record, old, new):
        record.context.resolver.renamed(old.path, new.path, exchange=exchange)
    record.emit(
        rename=pb.Rename(
            path=old.path, path_source=old.source, new_path=new.path, new_path_source=new.source, exchange=exchange
        )
    )


def _link(record: RingRecord, call: Call, body: CallRecord) -> None:
    old, new = _changed(record, follow=bool(_flags(call, body) & _AT_SYMLINK_FOLLOW)), _changed(record)
    if _took_effect(record, new):
        record.context.resolver.linked(old.path, new.path)
    record.emit(link=pb.Link(path=old.path, path_source=old.source, new_path=new.path, new_path_source=new.source))


def _symlink(record: RingRecord, call: Call, body: CallRecord) -> None:
    link, target = _changed(record), record.given_name().string[0]
    if _took_effect(record, link):
        record.context.resolver.made(link.path, target)
    record.emit(symlink=pb.Symlink(path=link.path, path_source=link.source, target=target))


def _truncate(record: RingRecord, call: Call, body: CallRecord) -> None:
    path, source, _ = _subject(record, call, body)
    record.emit(truncate=pb.Truncate(path=path, path_source=source))


def _chmod(record: RingRecord, call: Call, body: CallRecord) -> None:
    path, source, _ = _subject(record, call, body)
    record.emit(chmod=pb.Chmod(path=path, path_source=source, mode=body.args[call.value] & 0o7777))


def _chown(record: RingRecord, call: Call, body: CallRecord) -> None:
    path, source, _ = _subject(record, call, body)
    given = (number & 0xFFFFFFFF for number in body.args[call.value : call.value + 2])
    uid, gid = (None if number in _UNCHANGED_IDS else number for number in given)
    record.emit(chown=pb.Chown(path=path, path_source=source, uid=uid, gid=gid))


def _xattr(record: RingRecord, call: Call, body: CallRecord) -> None:
    path, source, _ = _subject(record, call, body)
    record.emit(xattr=pb.Xattr(path=path, path_source=source))


def _lock(record: RingRecord, body: CallRecord, mode: pb.Lock.Mode, *, blocking: bool) -> None:
    (path, source, _), file, context = record.path(), body.file, record.context
    if record.header.error and context.is_first(("lock", record.header.process, file.inode)):
        context.wants_sample = True  # to learn who holds it
    record.emit(
        lock=pb.Lock(path=path, path_source=source, device=file.device, inode=file.inode, mode=mode, blocking=blocking)
    )


def _flock(record: RingRecord, call: Call, body: CallRecord) -> None:
    operation = body.args[1] & 0xF
    mode = _FLOCK_MODES.get(operation & ~fcntl.LOCK_NB, pb.Lock.MODE_UNLOCK)
    _lock(record, body, mode, blocking=not operation & fcntl.LOCK_NB)


def _fcntl(record: RingRecord, call: Call, body: CallRecord) -> None:
    mode = _FCNTL_MODES.get(body.detail, pb.Lock.MODE_UNLOCK)
    _lock(record, body, mode, blocking=body.args[1] & 0xFFFFFFFF in _WAITING_COMMANDS)


def _write(record: RingRecord, call: Call, body: CallRecord) -> None:
    (path, source, _), file = record.path(), body.file
    record.emit(
        write=pb.Write(
            path=path,
            path_source=source,
            device=file.device,
            inode=file.inode,
            requested_bytes=body.detail,
            written_bytes=max(body.result, 0),
            append=bool(file.flags & os.O_APPEND),
        )
    )


MEANINGS: dict[str, Callable[[RingRecord, Call, CallRecord], None]] = {
    "stat": _stat,
    "mkdir": _mkdir,
    "mknod": _mknod,
    "unlink": _unlink,
    "rmdir": _rmdir,
    "rename": _rename,
    "link": _link,
    "symlink": _symlink,
    "truncate": _truncate,
    "chmod": _chmod,
    "chown": _chown,
    "xattr": _xattr,
    "flock": _flock,
    "fcntl": _fcntl,
    "write": _write,
}
