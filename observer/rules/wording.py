"""Formats paths, commands and times for the messages of findings."""

from observer.rules.model.processes import Command, Process, Source, Step
from observer.text import clip, printable, signal_name

_MAX_PATH = 300
_MAX_COMMAND = 80


def shown(path: bytes, by_name: bytes = b"") -> str:
    """A path for a message, with the other name by which it was reached."""
    if len(path) > _MAX_PATH:
        path = path[: _MAX_PATH // 2] + b"..." + path[-_MAX_PATH // 2 :]
    elif by_name not in (b"", path):
        return f"{printable(path)} (as {shown(by_name)})"
    return printable(path)


def quoted(subject: Process | Step | Command) -> str:
    """The subject's command line, short enough for a sentence.

    A lasting shell and its subshells are named by the line that was typed, since `bash` would tell a reader nothing.
    """
    if isinstance(subject, Process):
        command = subject.command
        is_typed = command.source is Source.TYPED and subject.program.seq < command.seq
        line = command.line if is_typed else subject.program.command
    else:
        line = subject.command if isinstance(subject, Step) else subject.line
    return f"`{clip(line, _MAX_COMMAND) or '?'}`"


def seconds(duration_ns: int) -> str:
    return f"{duration_ns / 1e9:.1f} s"


def ending(subject: Process | Step | Command) -> str:
    return f"died of {signal_name(subject.signal)}" if subject.signal else f"exited with status {subject.code}"
