"""One event as a sentence, for a reader who is asked to believe a finding."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from observer.events import error_name, kind_of
from observer.linux import errno
from observer.text import clip, host_and_port, printable, signal_name
from observer.v1 import events_pb2 as pb
from observer.views.describe import endpoint, stop_text, word_for
from observer.views.words import command_line, counted, duration, size

MAX_SENTENCE = 8000
Namer = Callable[[int], str]
"""Gives the name of the process with this number."""


class Act(NamedTuple):
    """What the event's process did, or tried to do."""

    verb: str
    past: str
    rest: str


def sentence(event: pb.Event, name: Namer = "process no. {}".format) -> str:
    """Describes an event, safely for a terminal. There is no full stop, which could be taken for part of a path."""
    kind = kind_of(event)
    who = name(event.process) if event.process else "something outside the sandbox"
    if kind in ACTS:
        act = ACTS[kind](getattr(event, kind), name)
        if event.error == errno.EINPROGRESS:
            text = f"{who} began to {act.verb} {act.rest}"
        elif event.error:
            cause = f"{errno.describe(event.error)} ({error_name(event.error)})"
            text = f"{who} tried to {act.verb} {clip(act.rest, MAX_SENTENCE // 2)}, and failed: {cause}"
        else:
            text = f"{who} {act.past} {act.rest}"
    elif kind in FACTS:
        text = FACTS[kind](getattr(event, kind), who, name)
    else:
        text = "an event of a kind that only a later release can read"
    return clip(printable(text), MAX_SENTENCE)


def _path(path: bytes) -> str:
    return printable(path) or "a file whose name could not be read"


def _listed(parts: Iterable[str]) -> str:
    *others, last = list(parts) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def _type(file_type: int) -> str:
    words = {pb.FILE_TYPE_DIRECTORY: "folder", pb.FILE_TYPE_OTHER: "other descriptor"}
    return words.get(file_type) or word_for(pb.FileType, file_type) or "file"  # type: ignore[call-overload]


def _on_file(verb: str, past: str) -> Callable[[Any, Namer], Act]:
    return lambda call, _: Act(verb, past, _path(call.path))


def _on_socket(verb: str, past: str) -> Callable[[pb.Endpoint, Namer], Act]:
    protocols = {pb.PROTOCOL_TCP: " (TCP)", pb.PROTOCOL_UDP: " (UDP)", pb.PROTOCOL_UNIX: " (a Unix socket)"}
    return lambda call, _: Act(verb, past, endpoint(call) + protocols.get(call.protocol, ""))


def _open(call: pb.Open, _: Namer) -> Act:
    path = _path(call.path)
    if call.created:
        return Act("create", "created", path)
    if call.truncate:
        return Act("overwrite", "overwrote", path)
    if call.write:
        purpose = "to append to it" if call.append else "to read and write it" if call.read else "to write to it"
        return Act("open", "opened", f"{path} {purpose}")
    if call.type == pb.FILE_TYPE_DIRECTORY:
        return Act("open", "opened", f"the folder {path}")
    return Act("read", "read", path) if call.read else Act("open", "opened", f"a handle on {path}")


def _write(call: pb.Write, _: Namer) -> Act:
    is_short = 0 < call.written_bytes < call.requested_bytes
    amount = f"only {call.written_bytes:,} of {call.requested_bytes:,} bytes " * is_short
    return Act("write", "wrote", f"{amount}to {_path(call.path)}")


def _rename(call: pb.Rename, _: Namer) -> Act:
    if call.exchange:
        return Act("swap", "swapped", f"{_path(call.path)} and {_path(call.new_path)}")
    return Act("move", "moved", f"{_path(call.path)} to {_path(call.new_path)}")


def _chown(call: pb.Chown, _: Namer) -> Act:
    ids = (("uid", "user"), ("gid", "group"))
    owners = _listed(f"{word} {getattr(call, key)}" for key, word in ids if call.HasField(key))
    return Act("set", "set", f"the owner of {_path(call.path)}" + f" to {owners}" * bool(owners))


def _lock(call: pb.Lock, _: Namer) -> Act:
    if call.mode == call.MODE_UNLOCK:
        return Act("unlock", "unlocked", _path(call.path))
    return Act("take", "took", f"{'a shared' if call.mode == call.MODE_SHARED else 'a'} lock on {_path(call.path)}")


def _privileged_call(call: pb.PrivilegedCall, name: Namer) -> Act:
    if call.name == "leave_cgroup":
        return Act("leave", "left", "the sandbox's cgroup")
    details = (
        f" on {printable(call.path)}" * bool(call.path),
        f" on {name(call.target)}" if call.target else "",
        f" with {printable(call.source)}" * bool(call.source),
        f" of type {printable(call.file_system)}" * bool(call.file_system),
        ", in a user namespace of its own" * call.own_user_namespace,
    )
    return Act("call", "called", f"{call.name}(){''.join(details)}")


def _signal(call: pb.Signal, name: Namer) -> Act:
    target = name(call.target) if call.target else "a process outside the sandbox"
    if call.explicit:
        return Act("send", "sent", f"{signal_name(call.signal)} to {target}")
    return Act("make", "made", f"the kernel send {signal_name(call.signal)} to {target}")


def _server_name(call: pb.ServerName, _: Namer) -> Act:
    over = {call.SOURCE_TLS: " over TLS", call.SOURCE_HTTP: " over HTTP"}.get(call.source, "")
    wanted = call.name + printable(call.request_path)
    return Act("ask", "asked", f"{host_and_port(call.address, call.port)} for {wanted}{over}")


ACTS: dict[str, Callable[[Any, Namer], Act]] = {
    "open": _open,
    "write": _write,
    "rename": _rename,
    "chown": _chown,
    "lock": _lock,
    "privileged_call": _privileged_call,
    "signal": _signal,
    "server_name": _server_name,
    "exec": lambda call, _: Act("run", "ran", f"`{command_line(call.argv or [call.path], MAX_SENTENCE)}`"),
    "syscall": lambda call, _: Act("call", "called", f"{call.name}(), which returned {call.result}"),
    "create": lambda call, _: Act("make", "made", f"the {_type(call.type)} {_path(call.path)}"),
    "unlink": lambda call, _: Act("delete", "deleted", "the folder " * call.directory + _path(call.path)),
    "link": lambda call, _: Act("make", "made", f"{_path(call.new_path)} a hard link to {_path(call.path)}"),
    "symlink": lambda call, _: Act("make", "made", f"{_path(call.path)} a symlink to {_path(call.target)}"),
    "chmod": lambda call, _: Act("set", "set", f"the mode of {_path(call.path)} to {call.mode:o}"),
    "truncate": _on_file("set the length of", "set the length of"),
    "xattr": _on_file("change an extended attribute of", "changed an extended attribute of"),
    "stat": _on_file("look up", "looked up"),
    "connect": _on_socket("connect to", "connected to"),
    "bind": _on_socket("bind a socket to", "bound a socket to"),
    "listen": _on_socket("listen on", "listened on"),
    "accept": _on_socket("accept a connection from", "accepted a connection from"),
    "send": _on_socket("send a datagram to", "sent a datagram to"),
    "dns": lambda call, _: Act("ask", "asked", f"{call.server or 'DNS'} for the {call.type} record of {call.name}"),
}


def _exit(call: pb.Exit, who: str, _: Namer) -> str:
    ending = f"was killed by {signal_name(call.signal)}" if call.signal else f"exited with status {call.code}"
    return f"{who} {ending}"


def _mark(mark: pb.Mark, *_: object) -> str:
    parts = [f"began the {word_for(pb.Phase, mark.phase)} phase"] * bool(mark.phase)
    parts += [f"named the trial {mark.trial}"] * bool(mark.trial)
    parts += [f"{'set' if mark.policy else 'ended'} the task's own policy"] * mark.HasField("policy")
    parts += [f"gave the reward {mark.completion:g}"] * mark.HasField("completion")
    if mark.HasField("step_name"):
        parts.append(f"began the tool call {mark.step_name}" if mark.step_name else "ended a tool call")
    parts += (f"gave the {key.replace('_', ' ')} as “{clip(text, 200)}”" for key, text in sorted(mark.meta.items()))
    return f"the harness {_listed(parts) or 'set a mark'}"


def _run_end(end: pb.RunEnd, *_: object) -> str:
    causes = {
        end.REASON_EXITED: " when the sandbox's last process exited",
        end.REASON_COMMAND_ENDED: " when the observed command exited",
        end.REASON_OBSERVER_STOPPED: " because the observer stopped",
    }
    return "the recording ended" + causes.get(end.reason, "")


def _environment(machine: pb.Environment, *_: object) -> str:
    limits = [f"{size(machine.memory_limit_bytes)} of memory"] * bool(machine.memory_limit_bytes)
    limits += [f"{machine.cpu_limit:g} cores"] * bool(machine.cpu_limit)
    limits += [counted(machine.process_limit, "process")] * bool(machine.process_limit)
    return f"the sandbox ran on Linux {machine.kernel}, " + (f"with {_listed(limits)}" if limits else "with no limits")


def _credentials(change: pb.CredentialsChange, who: str, _: Namer) -> str:
    names = {"uid": "real user", "euid": "effective user", "suid": "saved user"}
    names |= {"gid": "real group", "egid": "effective group", "sgid": "saved group"}
    ids = ((name, getattr(change.before, key), getattr(change.after, key)) for key, name in names.items())
    changes = _listed(f"its {name} from {old} to {new or 'root'}" for name, old, new in ids if old != new)
    return f"{who} changed {changes or 'its ids'}" + ", in a user namespace of its own" * change.own_user_namespace


def _stream_name(fd: int) -> str:
    return {0: "input", 1: "output"}.get(fd, "error output")


def _stream(call: pb.Stream, who: str, _: Namer) -> str:
    acts = {
        call.ACTIVITY_READ: "read from",
        call.ACTIVITY_WROTE: "wrote to",
        call.ACTIVITY_END_OF_INPUT: "reached the end of",
        call.ACTIVITY_BROKEN: "found that nobody was reading",
    }
    return f"{who} {acts.get(call.activity, 'used')} its step's {_stream_name(call.fd)}"


def _shell_error(call: pb.ShellError, who: str, _: Namer) -> str:
    word = printable(call.name)
    causes = {
        call.CAUSE_NOT_FOUND: f"found no program named {word}",
        call.CAUSE_NO_SUCH_FILE: f"found no file or folder named {word}",
        call.CAUSE_NOT_ALLOWED: f"was not allowed to run or open {word}",
        call.CAUSE_SYNTAX: "reported a syntax error",
        call.CAUSE_CARRIAGE_RETURN: f"met a Windows line ending in {word}",
        call.CAUSE_NO_INTERPRETER: f"found no interpreter for {word}",
    }
    return f"{who} {causes.get(call.cause, 'reported an error')}"


def _file_content(file: pb.FileContent, *_: object) -> str:
    if file.omitted == file.OMITTED_DELETED:
        return f"the agent left {_path(file.path)} deleted"
    when = {file.VERSION_FINAL: " as the agent left it", file.VERSION_EARLIER: " before the agent changed it"}
    return f"{_path(file.path)} had {size(file.size_bytes)}{when.get(file.version, ' as the task gave it')}"


def _sample(sample: pb.Sample, *_: object) -> str:
    held = f", and had been held back for {duration(sample.throttled_ns / 1e9)}" * bool(sample.throttled_ns)
    now = f"{counted(sample.processes, 'process')} and {size(sample.memory_bytes)} in memory"
    return f"the sandbox had {now}, after {duration(sample.cpu_ns / 1e9)} of CPU time{held}"


def _process_sample(sample: pb.ProcessSample, who: str, _: Namer) -> str:
    if sample.state == sample.STATE_ZOMBIE:
        return f"{who} had ended, and its parent had not collected it"
    if sample.state == sample.STATE_GONE:
        return f"{who} had left the process table"
    state = word_for(pb.ProcessSample.State, sample.state) or "alive"
    if awaited := _listed(printable(each.origin) or f"a {_type(each.type)}" for each in sample.waits_for[:4]):
        state = f"waiting for {awaited}"
    state += f" in {sample.blocked_in}()" * bool(sample.blocked_in)
    return f"{who} was {state}, with {size(sample.memory_bytes)} in memory after {duration(sample.cpu_ns / 1e9)} of CPU"


def _descriptors(table: pb.Descriptors, who: str, _: Namer) -> str:
    types = _listed(counted(group.count, _type(group.type)) for group in table.groups)
    verb = "reached its limit with" if table.cause == table.CAUSE_LIMIT else "held"
    return f"{who} {verb} {counted(table.count, 'descriptor')}" + f": {types}" * bool(types)


def _user_event(call: pb.UserEvent, who: str, _: Namer) -> str:
    values = [f"{key} {value}" for key, value in sorted(call.numbers.items())]
    values += [f"“{printable(call.text)}”"] * bool(call.text)
    return f"a custom probe reported {call.name} of {who}" + f", with {_listed(values)}" * bool(values)


FACTS: dict[str, Callable[[Any, str, Namer], str]] = {
    "exit": _exit,
    "mark": _mark,
    "run_end": _run_end,
    "environment": _environment,
    "credentials": _credentials,
    "stream": _stream,
    "shell_error": _shell_error,
    "file_content": _file_content,
    "sample": _sample,
    "process_sample": _process_sample,
    "descriptors": _descriptors,
    "user_event": _user_event,
    "run_start": lambda start, *_: f"the sandbox {start.name} started" + f" from {start.image}" * bool(start.image),
    "stop": lambda stop, *_: stop_text(stop),
    "gap": lambda gap, *_: f"the observer could not see everything: {gap.detail or 'it gives no cause'}",
    "alias": lambda alias, *_: f"{_path(alias.path)} also goes by {printable(alias.target) or 'a hard link'}",
    "step_start": lambda start, who, _: f"{who} {'was already in' if start.late else 'entered'} the sandbox",
    "fork": lambda call, _, name: f"{name(call.parent)} started a new process",
    "reap": lambda call, who, name: f"{who} collected its ended child {name(call.child)}",
    "reparent": lambda call, who, name: (
        f"{who} lost its parent, and {name(call.parent) if call.parent else 'a process outside'} adopted it"
    ),
    "oom_kill": lambda kill, who, _: (
        f"the kernel killed {who} for want of memory"
        + f", at the limit of {size(kill.limit_bytes)}" * bool(kill.limit_bytes)
    ),
    "syscall_counts": lambda counts, who, _: (
        f"a thread of {who} made {counted(sum(counts.calls.values()), 'system call')}, "
        f"of which {sum(counts.errors.values()):,} failed"
    ),
    "output": lambda call, who, _: f"{who} wrote to its {_stream_name(call.fd)}: {printable(call.data[:MAX_SENTENCE])}",
    "shell_input": lambda call, who, _: f"{who} was given the command `{printable(call.text[:MAX_SENTENCE])}`",
    "refused_fork": lambda _, who, __: f"{who} could not start a process or a thread, because of a limit",
    "repeat": lambda call, who, _: f"{who} opened the same file {counted(call.count, 'more time')}",
    "partial_read": lambda call, who, _: (
        f"{who} read only {size(call.read_bytes)} of the {size(call.size_bytes)} in the file that it had opened last"
    ),
    "traffic": lambda call, who, _: (
        f"a socket of {who} sent {size(call.sent_bytes)} and received {size(call.received_bytes)}"
    ),
    "dns_answer": lambda answer, who, _: (
        f"{who} learned that {answer.name} "
        + (f"is {_listed(answer.addresses)}" if answer.addresses else f"has no such address ({answer.status})")
    ),
}
