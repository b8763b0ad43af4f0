"""Describes an event in a few words, and says whether a person would want to see it."""

import json
import re
from collections.abc import Callable
from typing import Any

from observer.events import as_json, error_name, kind_of
from observer.linux import errno
from observer.text import clip, host_and_port, printable, signal_name
from observer.v1 import events_pb2 as pb
from observer.views.words import command_line, ending, size, stopping

MAX_TEXT = 2000

_ENVELOPE = ("seq", "time", "kind", "pid", "process", "step", "error", "path_source", "device", "inode")
_BOOKKEEPING = frozenset(
    {"fork", "reap", "reparent", "step_start", "stream", "syscall_counts", "environment", "alias", "repeat", "stat"}
    | {"lock", "bind", "traffic", "dns_answer", "sample", "process_sample", "descriptors", "credentials", "unknown"}
    | {"file_content"}
)
_LOADED = re.compile(
    rb"/(usr|lib\w*|s?bin|proc|sys|dev)/"
    rb"|/etc/(ld\.so|localtime|locale|nsswitch|passwd|group|hosts?\b|resolv|gai\.|gitconfig|ssl/(certs|openssl))"
    rb"|.*(/(site-packages|node_modules|lib/python[\d.]+|\.git)/|\.so(\.[\d.]+)?$|/pyvenv\.cfg$)"
)
_SINK = re.compile(rb"/dev/(null|zero|tty|ptmx|pts/\d+)$")
_CACHE = re.compile(rb"/(__pycache__|\.pytest_cache)(/|$)")
_LOOKING_AROUND = (errno.ENOENT, errno.ENOTDIR, errno.EEXIST, errno.ENXIO)


def describe(event: pb.Event) -> tuple[str, str]:
    """Returns a label and a text for the event. Both are safe to show on a terminal."""
    kind = kind_of(event)
    label, text = _label(event, kind), _TEXTS[kind](getattr(event, kind)) if kind in _TEXTS else _fields(event)
    text = clip(printable(text), MAX_TEXT)
    if event.error and event.error != errno.EINPROGRESS:
        text += f" ({error_name(event.error)})"
    return label, text


def is_noise(event: pb.Event) -> bool:
    """Whether views hide the event by default: library loads, path searches, caches and the observer's bookkeeping."""
    kind = kind_of(event)
    if kind in _BOOKKEEPING or event.error in _LOOKING_AROUND:
        return True
    call = getattr(event, kind)
    if kind == "open" and not (call.write or call.created or call.truncate):
        if not call.read or call.type not in (pb.FILE_TYPE_FILE, pb.FILE_TYPE_UNSPECIFIED):
            return True
        if not event.error and _LOADED.match(call.path):
            return True
    if kind == "exit":
        return not (call.code or call.signal)
    if kind == "signal":
        return not call.explicit
    if kind == "write":
        return not event.error
    if kind == "accept" and call.protocol == pb.PROTOCOL_UNIX:  # The client's `connect` says who called.
        return not event.error
    if kind == "connect" and (call.deferred or call.protocol == pb.PROTOCOL_UDP):
        return not event.error
    path = getattr(call, "path", b"")
    return is_sink(path) or is_cache(path)


def is_sink(path: bytes) -> bool:
    """Whether the path is a device, such as /dev/null, to which a write changes no file."""
    return _SINK.match(path) is not None


def is_cache(path: bytes) -> bool:
    """Whether the path is in a cache that Python or pytest writes by itself, which says little about the work."""
    return _CACHE.search(path) is not None


def word_for(enum: Any, number: int) -> str:
    """An enum's value without its prefix, such as "agent" for PHASE_AGENT."""
    if not number or number not in enum.values():
        return ""
    return str(enum.Name(number).removeprefix(enum.Name(0).removesuffix("UNSPECIFIED")).lower().replace("_", " "))


def endpoint(call: pb.Endpoint) -> str:
    return host_and_port(call.address, call.port) if call.address else printable(call.path) or "(unnamed)"


def stop_text(stop: pb.Stop) -> str:
    return stopping(word_for(pb.Stop.Action, stop.action) or "stop", stop.rule, stop.delay_ns / 1e9, stop.failure)


def _label(event: pb.Event, kind: str) -> str:
    if kind == "open":
        call = event.open
        return "create" if call.created else "write" if call.truncate or (call.write and not call.read) else _mode(call)
    if kind == "create":
        return "mkdir" if event.create.type == pb.FILE_TYPE_DIRECTORY else "mknod"
    return _LABELS.get(kind, kind)


def _mode(call: pb.Open) -> str:
    return "read" if call.read and not call.write else "open"


def _fields(event: pb.Event) -> str:
    line = as_json(event)
    fields = ((key, value) for key, value in line.items() if value and key not in _ENVELOPE)
    return " ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in fields)


def _mark(mark: pb.Mark) -> str:
    parts = [f"{word_for(pb.Phase, mark.phase)} phase begins"] * bool(mark.phase)
    parts += [f"trial {mark.trial}"] * bool(mark.trial)
    parts += ["the task's own policy " + ("begins" if mark.policy else "ends")] * mark.HasField("policy")
    parts += [f"completion {mark.completion:g}"] * mark.HasField("completion")
    parts += [f"step {mark.step_name or 'name ends'}"] * mark.HasField("step_name")
    return ", ".join([*parts, *(f"{key}={clip(value, 80)}" for key, value in sorted(mark.meta.items()))])


def _path(call: Any) -> bytes:
    return bytes(call.path)


def _socket(call: pb.Endpoint) -> str:
    return f"{word_for(pb.Protocol, call.protocol)} {endpoint(call)}"


def _signal(call: pb.Signal) -> str:
    return f"{signal_name(call.signal)} to " + (
        f"the run's process no. {call.target}" if call.target else "outside the sandbox"
    )


def _probe(call: pb.UserEvent) -> bytes:
    numbers = (f"{key}={value}" for key, value in sorted(call.numbers.items()))
    return " ".join([call.name, *numbers]).encode() + b" " * bool(call.text) + call.text


_LABELS = {
    "user_event": "probe",
    "run_start": "start",
    "run_end": "end",
    "unlink": "delete",
    "oom_kill": "oom",
    "privileged_call": "syscall",
    "server_name": "host",
    "dns_answer": "dns",
    "shell_input": "typed",
    "shell_error": "shell",
    "refused_fork": "limit",
}


def _file_content(file: pb.FileContent) -> str:
    state = "deleted" if file.omitted == file.OMITTED_DELETED else size(file.size_bytes)
    return f"{printable(file.path)} ({word_for(pb.FileContent.Version, file.version)}, {state})"


_TEXTS: dict[str, Callable[[Any], str | bytes]] = {
    "file_content": _file_content,
    **dict.fromkeys(("open", "write", "create", "unlink", "truncate", "chown", "xattr", "stat"), _path),
    **dict.fromkeys(("connect", "bind", "listen", "accept", "send"), _socket),
    **dict.fromkeys(("rename", "link"), lambda call: call.path + b" -> " + call.new_path),
    "run_start": lambda start: start.run_id + (f" from {start.image}" if start.image else ""),
    "run_end": lambda end: word_for(pb.RunEnd.Reason, end.reason),
    "mark": _mark,
    "stop": stop_text,
    "gap": lambda gap: gap.detail or word_for(pb.Gap.Reason, gap.reason),
    "exec": lambda call: command_line(call.argv or [call.path], MAX_TEXT),
    "fork": lambda call: f"from the run's process no. {call.parent}",
    "exit": lambda call: ending(call.code, call.signal).removeprefix("exit "),
    "signal": _signal,
    "user_event": _probe,
    "oom_kill": lambda kill: "killed for want of memory" + f" at {size(kill.limit_bytes)}" * bool(kill.limit_bytes),
    "privileged_call": lambda call: (call.name.encode() + b" " + call.path).rstrip(),
    "shell_input": lambda call: call.text[: MAX_TEXT * 4],
    "shell_error": lambda call: word_for(pb.ShellError.Cause, call.cause).encode() + b" " + call.name,
    "refused_fork": lambda _: "a limit on processes was reached",
    "output": lambda output: output.data[: MAX_TEXT * 4].removesuffix(b"\n"),
    "symlink": lambda call: call.path + b" -> " + call.target,
    "chmod": lambda call: b"%o %b" % (call.mode, call.path),
    "lock": lambda call: word_for(pb.Lock.Mode, call.mode).encode() + b" " + call.path,
    "dns": lambda question: f"{question.name} {question.type}",
    "dns_answer": lambda answer: f"{answer.name} is {', '.join(answer.addresses) or answer.status}",
    "server_name": lambda call: f"{call.name} at {host_and_port(call.address, call.port)}",
}
