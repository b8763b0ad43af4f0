import struct
import traceback
from collections.abc import Callable
from pathlib import Path

import structlog
from google.protobuf.message import DecodeError

from observer.capture.calls import CALLS_BY_ID
from observer.capture.decoding import blindness, descriptors, files, network, opens, processes, syscalls, user_events
from observer.capture.decoding.encoder import Encoding
from observer.capture.decoding.io_uring import RingRequests
from observer.capture.decoding.output import OutputBuffer
from observer.capture.decoding.record import Context, RingRecord
from observer.capture.decoding.shells import Shells
from observer.capture.decoding.shortcuts import Shortcuts
from observer.capture.files.dns_settings import DnsSettings
from observer.capture.files.resolver import Resolver
from observer.capture.files.root import Root
from observer.capture.gaps import gap
from observer.capture.records import CallRecord, Kind
from observer.capture.redaction import Redactor
from observer.text import clip, printable
from observer.v1.events_pb2 import Batch, Event, Gap

log = structlog.get_logger()

_MEANINGS = files.MEANINGS | processes.MEANINGS
_MALFORMED = (ValueError, LookupError, struct.error, DecodeError)


def _call(record: RingRecord) -> None:
    call = CALLS_BY_ID[record.header.call]
    _MEANINGS[call.meaning](record, call, record.body(CallRecord))


def _in_batch(event: bytes) -> bytes:
    """Wraps a serialized event as a Batch, by putting its tag and size before it. This avoids copying a message."""
    size, head = len(event), b"\n"
    while size >= 0x80:
        head += b"%c" % (size & 0x7F | 0x80)
        size >>= 7
    return b"%b%c%b" % (head, size, event)


class Decoder:
    """Decodes one sandbox's records. It keeps state, so the records must come in order."""

    def __init__(self, root: Root, clock_offset: int, public: bytes = b"", run_id: str = "") -> None:
        """What occurs in `public` is never taken for a secret. `run_id` is for the log."""
        self._run_id, self._faults = run_id, 0
        self.context = Context(root, Resolver(root), DnsSettings(root), clock_offset, redactor=Redactor(public))
        self._output = OutputBuffer(self.context)
        self._requests = RingRequests()
        self._programs = programs = processes.Programs()
        self._shells = Shells()
        self._decoders: dict[int, Callable[[RingRecord], None]] = {
            Kind.OPEN: opens.opened,
            Kind.FAILED_OPEN: opens.failed_open,
            Kind.REPEAT: opens.repeat,
            Kind.CALL: _call,
            Kind.STEP: processes.step,
            Kind.FORK: self._fork,
            Kind.TEXT: programs.text,
            Kind.EXEC: self._execute,
            Kind.EXIT: self._exit,
            Kind.COUNTS: syscalls.counts,
            Kind.CREDENTIALS: processes.credentials,
            Kind.SIGNAL: self._signal,
            Kind.OOM: processes.oom_kill,
            Kind.LEFT_CGROUP: processes.left_cgroup,
            Kind.SOCKET: network.endpoint,
            Kind.PAYLOAD: network.Payloads().decode,
            Kind.STREAM: descriptors.stream,
            Kind.OUTPUT: self._output.decode,
            Kind.DESCRIPTORS: descriptors.census,
            Kind.SYSCALL: syscalls.syscall,
            Kind.BLIND: blindness.blind_spot,
            Kind.MOUNT: files.mount,
            Kind.RING_REQUEST: self._requests.request,
            Kind.RING_RESULT: self._requests.result,
            Kind.SHELL_INPUT: self._shells.take_input,
            Kind.SHELL_COMPLAINT: self._shells.take_complaint,
            Kind.REFUSED_FORK: processes.refused_fork,
            Kind.PARTIAL_READ: opens.partial_read,
            Kind.USER: user_events.user_event,
        }

    def decode(self, records: bytes) -> bytes:
        """Returns a serialized Batch whose events have no `seq`. Never raises: what is malformed becomes a gap."""
        try:
            encoding = Encoding(records)
        except ValueError as error:
            return Batch(events=[self._fault(error)]).SerializeToString(deterministic=True)
        self.context.resolver.make_room()
        shortcut = Shortcuts(self.context.resolver, records, encoding.names).answer
        answers = [
            (need and shortcut(need, offset, folder, name)) or b"\0" + self.decode_one(records, offset)
            for need, offset, folder, name in encoding.questions
        ]
        return self.context.redactor.hide_names(encoding.finish(answers, self.context.clock_offset))

    def decode_one(self, records: bytes, offset: int) -> bytes:
        """The slow way, in Python alone: a serialized Batch of the events of the record at `offset`."""
        context = self.context
        events = context.events = []
        record = RingRecord(context, records, offset)
        try:
            self._decoders[record.header.kind](record)
        except _MALFORMED as error:
            events.append(self._fault(error, record.header.kind))
        if context.resolver.misled or context.resolver.overflowed:
            for event in self._resolver_gaps():
                record.emit_gap(event)
        return b"".join([_in_batch(event.SerializeToString(deterministic=True)) for event in events])

    def pause(self, *, final: bool = False) -> list[Event]:
        """Returns the events that were held back, at a mark or the end.

        What is reported once may then be reported again.
        """
        events = self.context.events = []
        self._output.flush()
        self.context.said.clear()
        if final:
            self._requests.finish()
            self.context.resolver.finish()
        return events + self._resolver_gaps()

    def _fault(self, error: Exception, kind: int | None = None) -> Event:
        """The gap for a record that cannot be decoded.

        A sandbox may cause many, so only the 1st, 10th, 100th... are logged.
        """
        self._faults += 1
        if str(self._faults).rstrip("0") == "1":
            place = traceback.extract_tb(error.__traceback__)[-1]
            cause = self.context.redactor.text(f"{type(error).__name__}: {error}".encode(errors="backslashreplace"))
            log.error(
                "cannot decode a record from the kernel, so the run has a gap; report this as a bug",
                run=self._run_id,
                kind=next((each.name.lower() for each in Kind if each == kind), kind),
                cause=clip(printable(cause), 200),
                at=f"{Path(place.filename).name}:{place.lineno}",
                so_far=self._faults,
            )
        return gap(Gap.REASON_OBSERVER_FAULT, "A record from the kernel could not be decoded.", lost_events=1)

    def _resolver_gaps(self) -> list[Event]:
        resolver, gaps = self.context.resolver, []
        if resolver.misled:
            detail = "A file was changed through a symlink that was altered before the observer could read it."
            gaps.append(gap(Gap.REASON_UNRESOLVED_PATH, detail, Gap.EVIDENCE_FILES))
        if resolver.overflowed:
            gaps.append(gap(Gap.REASON_TABLE_FULL, "There were too many symlinks to follow.", Gap.EVIDENCE_FILES))
        resolver.misled = resolver.overflowed = False
        return gaps

    def _fork(self, record: RingRecord) -> None:
        self._shells.take_fork(record)
        processes.fork(record)

    def _execute(self, record: RingRecord) -> None:
        self._shells.forget(record)
        self._programs.execute(record)
        self._shells.take_exec(self.context.events[-1])

    def _signal(self, record: RingRecord) -> None:
        processes.signal(record)
        self._shells.take_signal(self.context.events[-1].signal)

    def _exit(self, record: RingRecord) -> None:
        self._shells.forget(record)
        process = self.context.processes.get(record.header.process)
        if process and process.leads_step:
            self._output.flush(process.step)
            self.context.wants_sample = True
        processes.exited(record)
