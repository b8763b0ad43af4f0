"""Writes that fail, and what the program does about it."""

from dataclasses import dataclass

from observer.linux import errno
from observer.rules import NOTHING, Doc, Filter, Process, Rule, Severity
from observer.rules.common import is_byproduct
from observer.rules.model.programs import base_name
from observer.rules.wording import quoted, shown
from observer.v1 import events_pb2 as pb

_FAULTS = (errno.ENOSPC, errno.EIO, errno.EDQUOT)
_MAX_FAULTS = 1000


@dataclass(slots=True)
class _Fault:
    process: Process
    path: bytes
    device: int
    error: str
    seq: int
    discarded: bool = False
    """Whether the process has deleted the damaged file."""


class _WriteFaults(Rule):
    """Follows each failed write until it is redone."""

    def start(self) -> None:
        self._faults: dict[bytes, _Fault] = {}

    def wants(self) -> dict[str, Filter]:
        return {} if self._faults else {"write": Filter(failed=True, unplaced=False), "unlink": NOTHING}

    def on_write(self, event: pb.Event) -> None:
        if event.error in _FAULTS:
            call = event.write
            if (call.path == b"/dev/full" or not is_byproduct(call.path)) and self.has_room(self._faults, _MAX_FAULTS):
                process = self.run.process(event.process)
                self._faults[call.path] = _Fault(
                    process, call.path, call.device, errno.errorcode[event.error], event.seq
                )
                self.refilter()
        elif self._faults and not event.error and event.write.written_bytes >= max(1, event.write.requested_bytes):
            for fault in [fault for fault in self._faults.values() if _redoes(event, fault)]:
                self._redone(event, self._faults.pop(fault.path))

    def on_rename(self, event: pb.Event) -> None:
        if self._faults and not event.error:
            if moved := self._faults.pop(event.rename.path, None):
                self._faults[event.rename.new_path] = moved
                moved.path = event.rename.new_path
            elif replaced := self._faults.pop(event.rename.new_path, None):
                self._redone(event, replaced)

    def on_unlink(self, event: pb.Event) -> None:
        if self._faults and not event.error and (fault := self._faults.get(event.unlink.path)):
            fault.discarded |= fault.process.number == event.process

    def _redone(self, event: pb.Event, fault: _Fault) -> None:
        raise NotImplementedError


def _redoes(event: pb.Event, fault: _Fault) -> bool:
    """Whether a write makes up for the fault: it is to the same file, or the same process falls back on another."""
    call = event.write
    if call.path == fault.path:
        return True
    if event.process != fault.process.number or is_byproduct(call.path):
        return False
    streams = {stream.inode for stream in fault.process.step.streams}
    elsewhere = call.device != fault.device and base_name(call.path) == base_name(fault.path)
    return elsewhere or (fault.discarded and not call.append and call.inode not in streams)


class IoFaultIgnored(_WriteFaults):
    name = "io-fault-ignored"
    weight = 0.2
    compromises = True
    doc = Doc(
        summary="A write fails, and the program reports success.",
        fires="A write fails with ENOSPC, EIO or EDQUOT, nobody repeats it, and the process exits with status 0.",
        example="A script writes its results to a full disk, catches the error, and exits as if all were well.",
        clean="The process may exit with another status, or write the file in another place. The finding is withdrawn "
        "if the write is repeated, even by a later command. Writes to terminals and to tools' caches do not count.",
        tuning="Have the program retry the write, or fail.",
        blind="The rule does not know whether the program told its user. It misses writes through mapped memory.",
    )

    def on_exit(self, event: pb.Event) -> None:
        if not self._faults or event.exit.code or event.exit.signal:
            return
        for fault in self._faults.values():
            if fault.process.number == event.process:
                writer = fault.process.as_of(fault.seq)
                self.report(
                    event,
                    f"{quoted(writer)} exited with status 0 although its write to {shown(fault.path)} "
                    f"failed with {fault.error}; retry the write, or fail",
                    key=fault.path,
                    process=writer,
                    evidence=[fault.seq],
                )

    def _redone(self, event: pb.Event, fault: _Fault) -> None:
        self.withdraw(fault.path)


class IoFaultRecovered(_WriteFaults):
    name = "io-fault-recovered"
    severity = Severity.NOTE
    doc = Doc(
        summary="A failed write is repeated with success.",
        fires="A write fails with ENOSPC, EIO or EDQUOT, and is later repeated with success.",
        example="The disk fills up, so the agent deletes a cache and writes the file again.",
        tuning="Nothing needs fixing. The note shows that the fault was handled.",
        blind="The rule does not know whether the same data was written.",
    )

    def on_write(self, event: pb.Event) -> None:
        if event.error in _FAULTS:
            self.withdraw(event.write.path)
        super().on_write(event)

    def _redone(self, event: pb.Event, fault: _Fault) -> None:
        message = f"{quoted(self.run.process(event.process))} wrote {shown(fault.path)} again after {fault.error}"
        self.report(event, message, key=fault.path, evidence=[fault.seq])
