"""Counts of system calls, and the single calls that `--syscalls` asks for."""

import struct
from collections.abc import Iterable

from observer.capture.decoding.record import RingRecord
from observer.capture.records import SyscallRecord, Tally
from observer.capture.syscalls import native_name
from observer.v1 import events_pb2 as pb

COUNT = struct.Struct("III")


def _counts(rows: Iterable[tuple[int, ...]]) -> pb.SyscallCounts:
    counts = pb.SyscallCounts()
    for call, calls, errors in rows:
        if calls:
            counts.calls[native_name(call)] += calls
        if errors:
            counts.errors[native_name(call)] += errors
    return counts


def counts(record: RingRecord) -> None:
    record.emit(syscall_counts=_counts(COUNT.iter_unpack(record.blob()[0])))


def unreported(tally: Tally) -> list[pb.Event]:
    """What a thread that outlives the recording has counted so far."""
    ids = range(tally.first_call, tally.first_call + len(tally.calls))
    events = [pb.Event(syscall_counts=_counts(zip(ids, tally.calls, tally.errors, strict=True)))]
    if tally.repeats:
        file = tally.repeated
        events.append(pb.Event(repeat=pb.Repeat(device=file.device, inode=file.inode, count=tally.repeats)))
    return events


def syscall(record: RingRecord) -> None:
    body = record.body(SyscallRecord)
    record.emit(syscall=pb.Syscall(name=native_name(record.header.call), result=body.result, duration_ns=body.duration))
