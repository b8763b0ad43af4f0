"""Opens, changes and writes that go through io_uring. Each becomes the event of the equivalent system call."""

import errno
import os
import stat
from typing import NamedTuple

from observer.capture.calls import CALLS, Call
from observer.capture.decoding import files, opens
from observer.capture.decoding.record import GivenName, RingRecord
from observer.capture.files.walk import Resolved
from observer.capture.gaps import gap
from observer.capture.records import ARG_ZERO, CallRecord, RingOp
from observer.v1 import events_pb2 as pb

_MAX_PENDING = 16_384
_OPENS = (RingOp.OPENAT, RingOp.OPENAT2)
_RESIZES = (RingOp.FALLOCATE, RingOp.FTRUNCATE)
_CHANGES: dict[int, Call] = {
    op: CALLS[name]._replace(flags=ARG_ZERO if CALLS[name].flags == ARG_ZERO else 0)
    for op, name in {
        RingOp.RENAMEAT: "renameat2",
        RingOp.UNLINKAT: "unlinkat",
        RingOp.MKDIRAT: "mkdirat",
        RingOp.SYMLINKAT: "symlinkat",
        RingOp.LINKAT: "linkat",
    }.items()
}


class _Request(NamedTuple):
    record: RingRecord
    body: CallRecord
    names: list[GivenName]


class RingRequests:
    """Joins each request with its result."""

    def __init__(self) -> None:
        self._pending: dict[int, _Request] = {}

    def request(self, record: RingRecord) -> None:
        body, names = record.body(CallRecord), []
        while record.has_more:
            names.append(record.given_name())
        if body.detail in self._pending:  # the kernel has reused the address
            _unfinished(self._pending.pop(body.detail).record)
        elif len(self._pending) >= _MAX_PENDING:
            _unfinished(self._pending.pop(next(iter(self._pending))).record)
        self._pending[body.detail] = _Request(record, body, names)

    def result(self, record: RingRecord) -> None:
        result = record.body(CallRecord)
        request = self._pending.pop(result.detail, None)
        if request is None or record.header.error == errno.ECANCELED:  # a lost request is a gap already
            return
        operation, place = request.record.header.call, record.path()
        starts = [record.start() for _ in request.names if record.has_more]
        if not record.header.error and starts != [name[:2] for name in request.names]:
            _unfollowed(record, "A process changed its directory or its mounts, or ended, while io_uring used a name.")
        if operation in _OPENS:
            _open(record, request, result, place)
        elif operation in _CHANGES:
            call, sent = _CHANGES[operation], request.record
            sent.header.time, sent.header.error = record.header.time, record.header.error
            files.MEANINGS[call.meaning](sent, call, sent.body(CallRecord))
        elif operation in _RESIZES:
            record.emit(truncate=pb.Truncate(path=place.path, path_source=place.source))
        else:
            _write(record, request.body.args[0])

    def finish(self) -> None:
        while self._pending:
            _unfinished(self._pending.popitem()[1].record)


def _open(record: RingRecord, request: _Request, result: CallRecord, place: Resolved) -> None:
    flags = request.body.args[0] & 0xFFFFFFFF
    named = opens.opened_name(record, request.names[0], flags)
    if result.file.fmode:  # there is no file if the open failed, or if the file went into the ring's own table
        opens.emit_open(record, place, flags, result.file)
        if named.path == place.path or flags & os.O_TMPFILE == os.O_TMPFILE:
            return
    # Requests that were submitted with this one can have closed the descriptor, and opened another file on it.
    opens.emit_open(record, named, flags, None)


def _write(record: RingRecord, requested: int) -> None:
    """Like the probes, reports a process's first write to a file in each phase, and each new outcome."""
    header, body = record.header, record.body(CallRecord)
    if not stat.S_ISREG(body.file.mode):
        _unfollowed(record, "A process wrote through io_uring to something that is not a file.", everything=True)
        return
    outcome = header.error or body.result < requested
    if record.context.is_first(("write", header.process, body.file.device, body.file.inode, outcome)):
        body.detail = requested
        files.MEANINGS["write"](record, CALLS["write"], body)


def _unfinished(request: RingRecord) -> None:
    _unfollowed(request, "A process opened or changed a file through io_uring, and the outcome was never seen.")


def _unfollowed(record: RingRecord, detail: str, *, everything: bool = False) -> None:
    record.emit_gap(gap(pb.Gap.REASON_IO_URING, detail, *(() if everything else (pb.Gap.EVIDENCE_FILES,))))
