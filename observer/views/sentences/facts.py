"""Sentences for the events that only state a fact, and so have no failed form."""

from collections.abc import Callable
from typing import Any

from observer.text import clip, printable, signal_name
from observer.v1 import events_pb2 as pb
from observer.views.describe import stop_text, word_for
from observer.views.sentences.phrases import MAX_SENTENCE, Namer, listed, shown_path, type_name
from observer.views.words import counted, duration, size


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
    return f"the harness {listed(parts) or 'set a mark'}"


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
    return f"the sandbox ran on Linux {machine.kernel}, " + (f"with {listed(limits)}" if limits else "with no limits")


def _credentials(change: pb.CredentialsChange, who: str, _: Namer) -> str:
    names = {"uid": "real user", "euid": "effective user", "suid": "saved user"}
    names |= {"gid": "real group", "egid": "effective group", "sgid": "saved group"}
    ids = ((name, getattr(change.before, key), getattr(change.after, key)) for key, name in names.items())
    changes = listed(f"its {name} from {old} to {new or 'root'}" for name, old, new in ids if old != new)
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
        return f"the agent left {shown_path(file.path)} deleted"
    when = {file.VERSION_FINAL: " as the agent left it", file.VERSION_EARLIER: " before the agent changed it"}
    return f"{shown_path(file.path)} had {size(file.size_bytes)}{when.get(file.version, ' as the task gave it')}"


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
    if awaited := listed(printable(each.origin) or f"a {type_name(each.type)}" for each in sample.waits_for[:4]):
        state = f"waiting for {awaited}"
    state += f" in {sample.blocked_in}()" * bool(sample.blocked_in)
    return f"{who} was {state}, with {size(sample.memory_bytes)} in memory after {duration(sample.cpu_ns / 1e9)} of CPU"


def _descriptors(table: pb.Descriptors, who: str, _: Namer) -> str:
    types = listed(counted(group.count, type_name(group.type)) for group in table.groups)
    verb = "reached its limit with" if table.cause == table.CAUSE_LIMIT else "held"
    return f"{who} {verb} {counted(table.count, 'descriptor')}" + f": {types}" * bool(types)


def _user_event(call: pb.UserEvent, who: str, _: Namer) -> str:
    values = [f"{key} {value}" for key, value in sorted(call.numbers.items())]
    values += [f"“{printable(call.text)}”"] * bool(call.text)
    return f"a custom probe reported {call.name} of {who}" + f", with {listed(values)}" * bool(values)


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
    "alias": lambda alias, *_: f"{shown_path(alias.path)} also goes by {printable(alias.target) or 'a hard link'}",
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
        + (f"is {listed(answer.addresses)}" if answer.addresses else f"has no such address ({answer.status})")
    ),
}
