"""Steps, forks, execs, exits, signals and privileged calls."""

import mmap
import os
import posixpath
from itertools import islice

from observer.bounded import forget_oldest
from observer.capture.calls import Call
from observer.capture.decoding.descriptors import descriptor
from observer.capture.decoding.record import RingRecord
from observer.capture.gaps import gap
from observer.capture.processes import MAX_PROCESSES, LiveProcess
from observer.capture.records import (
    ARG_ZERO,
    BlobState,
    CallRecord,
    CredentialsRecord,
    ExecRecord,
    ExitRecord,
    ForkRecord,
    Form,
    Ids,
    Op,
    SignalRecord,
    StepRecord,
    TextRecord,
)
from observer.capture.syscalls import NAMES
from observer.v1 import events_pb2 as pb

_MAX_EXECS_UNDER_WAY = 1024
_CLONE_NEWUSER = 0x10000000
_PTRACE_BEGINNINGS = (0, 16, 0x4206)  # TRACEME, ATTACH, SEIZE: a debugger then makes thousands of other requests


def _add(record: RingRecord, process: LiveProcess) -> None:
    table = record.context.processes
    if len(table) >= MAX_PROCESSES:
        for oldest in list(islice(table, MAX_PROCESSES // 10)):
            table.remove(oldest)
        detail = "There were too many processes to follow, so the oldest are no longer sampled."
        record.emit_gap(gap(pb.Gap.REASON_TABLE_FULL, detail, pb.Gap.EVIDENCE_ACTIVITY))
    table.add(process)


def step(record: RingRecord) -> None:
    body, header, context = record.body(StepRecord), record.header, record.context
    start = pb.StepStart(sandbox_pid=body.sandbox_pid, late=bool(body.late))
    for fd, file in enumerate(() if body.late else body.streams):
        path = record.path().path
        if file.fmode:
            start.streams.append(descriptor(fd, file, path))
    context.root.open(header.pid)
    context.resolver.step_started()
    context.dns.refresh()
    _add(record, LiveProcess(header.process, header.pid, header.step, 0, body.start, body.sandbox_pid, True))
    context.wants_sample |= header.step == 1
    record.emit(step_start=start)


def fork(record: RingRecord) -> None:
    body, header = record.body(ForkRecord), record.header
    _add(record, LiveProcess(header.process, header.pid, header.step, body.parent, body.start, body.sandbox_pid))
    record.emit(fork=pb.Fork(parent=body.parent, sandbox_pid=body.sandbox_pid))


def _credentials(ids: Ids) -> pb.Credentials:
    return pb.Credentials(uid=ids.uid, euid=ids.euid, suid=ids.suid, gid=ids.gid, egid=ids.egid, sgid=ids.sgid)


class Programs:
    """Joins the pieces of text that come before an exec."""

    def __init__(self) -> None:
        self._texts: dict[tuple[int, bool], bytes] = {}

    def text(self, record: RingRecord) -> None:
        body = record.body(TextRecord)
        key = (record.header.process, bool(body.is_environment))
        earlier = self._texts.pop(key, b"") if body.offset else b""
        forget_oldest(self._texts, _MAX_EXECS_UNDER_WAY)  # their execs were lost
        self._texts[key] = earlier + record.blob()[0] if len(earlier) == body.offset else earlier

    def execute(self, record: RingRecord) -> None:
        body, redactor = record.body(ExecRecord), record.context.redactor
        if environment := self._texts.pop((record.header.process, True), b""):
            redactor.learn(environment)
        text = self._texts.pop((record.header.process, False), b"")
        path, cwd, name = record.path(), record.path(), record.given_name()
        emulator = b""
        if body.added_arguments:
            emulator, path = path.path, record.path() if body.file.mode else record.name(follow=True)
        argv = text.removesuffix(b"\0").split(b"\0")[body.added_arguments :] if text else []
        script = record.resolve(name, follow=True) if body.is_script else None
        _, directory, string = name
        given = string[0][string[2] :].lstrip(b"/")
        named = directory[0] + b"/" + given if directory[1] == BlobState.WHOLE else string[0]
        record.emit(
            exec=pb.Exec(
                path=path.path,
                path_source=path.source,
                argv=redactor.argv(argv) if argv else [],
                argv_truncated=len(text) != body.argv_bytes,
                cwd=cwd.path,
                filename=posixpath.normpath(named),
                script=script.path if script else b"",
                device=body.file.device,
                inode=body.file.inode,
                credentials=_credentials(body.ids),
                hard_linked=body.file.links > 1,
                emulator=emulator,
            )
        )


def exited(record: RingRecord) -> None:
    body, processes = record.body(ExitRecord), record.context.processes
    end = pb.Exit(cpu_ns=body.cpu, peak_memory_bytes=body.peak_pages * mmap.PAGESIZE)
    if os.WIFSIGNALED(body.status & 0xFFFF):
        end.signal = os.WTERMSIG(body.status & 0xFFFF)
    else:
        end.code = os.WEXITSTATUS(body.status & 0xFFFF)
    record.emit(exit=end)
    if process := processes.get(record.header.process):
        for orphan in processes.bury(process, body.heir):
            event = record.emit(reparent=pb.Reparent(parent=body.heir))
            event.process, event.pid, event.step = orphan.number, orphan.pid, orphan.step


def credentials(record: RingRecord) -> None:
    body = record.body(CredentialsRecord)
    before, after, own = _credentials(body.before), _credentials(body.after), bool(body.own_user_namespace)
    record.emit(credentials=pb.CredentialsChange(before=before, after=after, own_user_namespace=own))


def signal(record: RingRecord) -> None:
    body = record.body(SignalRecord)
    record.emit(signal=pb.Signal(signal=body.signal, target=body.target, explicit=bool(body.is_explicit)))


def refused_fork(record: RingRecord) -> None:
    record.emit(refused_fork=pb.RefusedFork())


def oom_kill(record: RingRecord) -> None:
    record.emit(oom_kill=pb.OomKill(limit_bytes=record.context.memory_limit()))


def left_cgroup(record: RingRecord) -> None:
    record.emit(privileged_call=pb.PrivilegedCall(name="leave_cgroup"))


def _failed_exec(record: RingRecord, call: Call, body: CallRecord) -> None:
    path, source, _ = record.name(follow=True)
    record.emit(exec=pb.Exec(path=path, path_source=source))


def _wait(record: RingRecord, call: Call, body: CallRecord) -> None:
    processes = record.context.processes
    child = processes.named(body.detail)
    if child and child.exited:  # otherwise it has only stopped or continued
        processes.remove(child)
        record.emit(reap=pb.Reap(child=child.number))


def _target(record: RingRecord, call: Call, body: CallRecord) -> int:
    process = None if call.value == ARG_ZERO else record.context.processes.named(body.args[call.value] & 0xFFFFFFFF)
    return process.number if process else 0


def _refused_signal(record: RingRecord, call: Call, body: CallRecord) -> None:
    number = body.args[call.flags] & 0xFFFFFFFF
    record.emit(signal=pb.Signal(signal=number, target=_target(record, call, body), explicit=True))


def _privileged(record: RingRecord, call: Call, body: CallRecord) -> None:
    name, target = NAMES[record.header.call], _target(record, call, body)
    if name == "ptrace" and body.detail not in _PTRACE_BEGINNINGS:
        return
    if name.startswith("process_vm") and not record.context.is_first((name, record.header.process, target)):
        return
    event = pb.PrivilegedCall(name=name, flags=body.detail, target=target)
    asks_for_one = (call.op == Op.CLONE or name == "unshare") and body.detail & _CLONE_NEWUSER
    event.own_user_namespace = bool(body.own_user_namespace or asks_for_one)
    if call.fd != ARG_ZERO:
        event.path = record.name(follow=True).path
    if call.form in (Form.MOUNT, Form.FILE_SYSTEM):
        event.file_system = record.blob()[0]
    if call.form == Form.MOUNT:
        event.source = record.context.redactor.text(record.blob()[0])
    record.emit(privileged_call=event)


MEANINGS = {"exec": _failed_exec, "wait": _wait, "kill": _refused_signal, "privileged": _privileged}
