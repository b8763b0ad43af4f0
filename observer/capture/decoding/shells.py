"""Joins the input of lasting shells into whole commands, and parses any shell's errors about what it could not run."""

import re
import signal
from dataclasses import dataclass, field

from observer.bounded import forget_oldest
from observer.capture.decoding.record import RingRecord
from observer.capture.records import ForkRecord, InputRecord
from observer.shell import CommandScanner, takes_commands_from_input
from observer.v1 import events_pb2 as pb

MAX_COMMAND_BYTES = 1 << 16
_MAX_SHELLS = 256
_ESCAPE = re.compile(rb"\x1b(\[[0-?]*[ -/]*[@-~]|O.|.)?")
_EDITING_KEY = re.compile(rb"([\x00-\x08\x0b-\x1f\x7f])")
_UNFINISHED_WORD = re.compile(rb"(?<!\S)\S*\Z")

# bash writes its own name and the message in one call. dash and busybox write the name separately.
_NAME = rb"(?<![^ '])(?P<name>[^ ']+)'?"
_COMPLAINTS = [
    (re.compile(pattern), cause)
    for pattern, cause in (
        (rb"\\r': |(\r|\^M)(: |\Z)", pb.ShellError.CAUSE_CARRIAGE_RETURN),
        (rb"(\A|: )([Ss]yntax error|unexpected EOF while|parse error near)", pb.ShellError.CAUSE_SYNTAX),
        (_NAME + rb": (bad interpreter|cannot execute: required file not found)", pb.ShellError.CAUSE_NO_INTERPRETER),
        (rb": command not found: " + _NAME, pb.ShellError.CAUSE_NOT_FOUND),
        (_NAME + rb": (command )?not found\Z", pb.ShellError.CAUSE_NOT_FOUND),
        (_NAME + rb": (No such file( or directory)?|Directory nonexistent)\Z", pb.ShellError.CAUSE_NO_SUCH_FILE),
        (rb"\Acan't cd to " + _NAME, pb.ShellError.CAUSE_NO_SUCH_FILE),
        (_NAME + rb": (Permission denied\Z|cannot execute binary file)", pb.ShellError.CAUSE_NOT_ALLOWED),
    )
]


@dataclass(slots=True)
class _Pending:
    """What a shell has read of its next command."""

    terminal: bool = False
    scanner: CommandScanner = field(default_factory=CommandScanner)
    text: bytearray = field(default_factory=bytearray)
    line: bytes = b""
    truncated: bool = False


class Shells:
    """The lasting shells of one sandbox. A command is held until it is whole, so that no secret is split in two."""

    def __init__(self) -> None:
        self._pending: dict[int, _Pending] = {}
        """The unfinished command of each shell that takes its commands from its input, by process."""

    def take_exec(self, event: pb.Event) -> None:
        """Notes a new lasting shell. The probes cannot tell such a shell from a script that reads data."""
        argv = event.exec.argv
        if not event.exec.script and takes_commands_from_input(argv[:]) and _may_be_shell(event.exec):
            self._pending[event.process] = _Pending()
            forget_oldest(self._pending, _MAX_SHELLS)

    def take_input(self, record: RingRecord) -> None:
        number, body = record.header.process, record.body(InputRecord)
        if not (pending := self._pending.pop(number, None)):
            return
        self._pending[number] = pending  # The shells that are in use are forgotten last.
        data, _ = record.pieces()
        pending.terminal = bool(body.is_terminal)
        *lines, rest = (data.replace(b"\r", b"\n") if pending.terminal else data).split(b"\n")
        is_complete = False
        for piece in lines:
            line, pending.line = pending.line + piece, b""
            is_complete = self._take_line(pending, _edited(line) if pending.terminal else line)
        pending.line = (pending.line + rest)[: MAX_COMMAND_BYTES + 1]
        pending.truncated |= len(data) < body.bytes
        # dash reads all that a pipe holds at once, so several commands may become one event.
        if is_complete:
            self._emit(record, number)

    def take_fork(self, record: RingRecord) -> None:
        """Emits a shell's pending command when it forks, which shows that the command is whole."""
        if self._pending:
            self._emit(record, record.body(ForkRecord).parent)

    def take_signal(self, call: pb.Signal) -> None:
        if call.signal == signal.SIGINT and call.target in self._pending:
            self._pending[call.target] = _Pending()

    def take_complaint(self, record: RingRecord) -> None:
        text = record.blob()[0].rstrip(b"\n")
        for pattern, cause in _COMPLAINTS:
            if found := pattern.search(text):
                self._emit(record, record.header.process)
                name = record.context.redactor.text(found.groupdict().get("name") or b"")
                record.emit(shell_error=pb.ShellError(cause=cause, name=name))
                return

    def forget(self, record: RingRecord) -> None:
        """Emits a shell's pending command and forgets the shell, at its exec or exit."""
        self._emit(record, record.header.process)
        self._pending.pop(record.header.process, None)

    def _take_line(self, pending: _Pending, line: bytes) -> bool:
        room = MAX_COMMAND_BYTES - len(pending.text)
        if len(line) < room and not pending.truncated:
            pending.text += line + b"\n"
        else:
            pending.text += b"" if pending.truncated else _UNFINISHED_WORD.sub(b"", line[:room])
            pending.truncated = True
            pending.scanner.simple_commands.clear()
            pending.scanner.operators.clear()
        return pending.scanner.take_line(line)

    def _emit(self, record: RingRecord, number: int) -> None:
        pending = self._pending.get(number)
        if not pending or not pending.text:
            return
        self._pending[number] = _Pending(line=pending.line)
        if (text := bytes(pending.text).strip()) and (shell := record.context.processes.get(number)):
            redacted = record.context.redactor.text(text)
            command = pb.ShellInput(text=redacted, truncated=pending.truncated, terminal=pending.terminal)
            event = record.emit(shell_input=command)
            event.process, event.pid = number, shell.pid


def _may_be_shell(call: pb.Exec) -> bool:
    return any(name.endswith(b"sh") for name in (call.path, call.filename, *call.argv[:2]))


def _edited(keys: bytes) -> bytes:
    """Applies Backspace, Ctrl-W and Ctrl-U. Only the shell knows what the arrow keys and Tab insert."""
    line = bytearray()
    for piece in _EDITING_KEY.split(_ESCAPE.sub(b"", keys)):
        if piece in (b"\x7f", b"\x08"):
            del line[-1:]
        elif piece == b"\x15":
            line.clear()
        elif piece == b"\x17":
            del line[line.rstrip().rfind(b" ") + 1 :]
        elif not _EDITING_KEY.fullmatch(piece):
            line += piece
    return bytes(line)
