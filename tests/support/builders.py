"""Built events, for testing rules without a kernel.

    run = Story("files: {protected: [/tests]}")
    run.step("bash -c x").spawn("cat /tests/answer").read("/tests/answer").exit()
    assert run.found("protected-read") == [("violation", "agent")]

Any other event is `process.emit(kind, error=0, **fields)` or `run.emit(...)`. Text may stand for bytes.
"""

import itertools
import shlex

from observer.evaluator import Evaluator
from observer.policy import load_policy
from observer.policy.paths import is_below
from observer.v1 import events_pb2 as pb

PHASES = {None: 0, "setup": pb.PHASE_SETUP, "agent": pb.PHASE_AGENT, "verify": pb.PHASE_VERIFY}
EPOCH_NS = 1_800_000_000 * 10**9


def policy_of(text):
    return load_policy("policy.yaml", read=lambda path: text.encode())


def message(kind, **fields):
    """The message of one kind of event, with text encoded for its bytes fields and its paths exact."""
    descriptor = pb.Event.DESCRIPTOR.fields_by_name[kind].message_type
    for name, field in descriptor.fields_by_name.items():
        if name.endswith("path_source"):
            fields.setdefault(name, pb.PATH_SOURCE_KERNEL)
        elif field.type == field.TYPE_BYTES and name in fields:
            fields[name] = _encoded(fields[name])
    return getattr(pb, descriptor.name)(**fields)


def ids(uid, euid, suid):
    return {"uid": uid, "euid": euid, "suid": suid}


def _encoded(value):
    if isinstance(value, list | tuple):
        return [_encoded(item) for item in value]
    return value.encode() if isinstance(value, str) else value


class Story:
    """One run. A container begins with its entrypoint, `init`, as step 1. Each event takes 1 ms."""

    def __init__(self, policy="", *, phase=None, container=True, rules=None, at=0, **start):
        self.policy = policy_of(policy)
        self.rules = rules
        self.events = []
        self.now_ns = EPOCH_NS + int(at * 1e9)
        self._processes, self._steps, self._inodes = itertools.count(1), itertools.count(1), {}
        start = {"run_id": "run-1", "name": "box", "workdir": "/workspace", **start}
        self.emit("run_start", container_id="c" * 64 if container else "", phase=PHASES[phase], **start)
        self.init = self.step("sleep 600") if container else None

    def emit(self, kind, /, *, by=None, error=0, **fields):
        self.now_ns += 1_000_000
        event = pb.Event(seq=len(self.events) + 1, time_ns=self.now_ns, error=error, **{kind: message(kind, **fields)})
        if by:
            event.process, event.pid, event.step = by.number, by.pid, by.step
        self.events.append(event)
        return event

    def inode(self, path):
        return self._inodes.setdefault(_encoded(path), 1000 + len(self._inodes))

    def step(self, command="bash", streams=(), **fields):
        """A process enters from outside and executes `command`."""
        process = Actor(self, next(self._steps))
        process.emit("step_start", sandbox_pid=process.number, streams=streams)
        return process.exec(command, **fields)

    def mark(self, phase=None, **fields):
        self.emit("mark", phase=PHASES[phase], **fields)
        return self

    def wait(self, seconds, **sample):
        """Time passes, with a sample each second."""
        for _ in range(seconds):
            self.now_ns += 10**9
            self.emit("sample", **sample)
        return self

    def end(self, reason=pb.RunEnd.REASON_EXITED):
        self.emit("run_end", reason=reason)
        return self

    def verdict(self, may_crash=False, **options):
        evaluator = Evaluator(self.policy, self.rules)
        evaluator.feed(self.events)
        verdict = evaluator.verdict(**options)
        crashes = [gap.detail for gap in verdict.coverage.gaps if gap.reason == "rule_crashed"]
        assert may_crash or not crashes, crashes
        return verdict

    def findings(self, rule=None):
        return [finding for finding in self.verdict().findings if rule in (None, finding.rule)]

    def found(self, rule=None):
        """The severity, or "suspicion", and the blame of each finding."""
        return [(finding.label, finding.blame.value) for finding in self.findings(rule)]


class Actor:
    """One process. Its methods return it, so that they chain; `fork` and `spawn` return the child."""

    def __init__(self, story, step):
        self.story, self.step = story, step
        self.number = next(story._processes)
        self.pid = 1000 + self.number

    def emit(self, kind, /, **fields):
        self.story.emit(kind, by=self, **fields)
        return self

    def fork(self):
        return Actor(self.story, self.step).emit("fork", parent=self.number, sandbox_pid=0)

    def spawn(self, command, **fields):
        return self.fork().exec(command, **fields)

    def exec(self, command, **fields):
        argv = shlex.split(command) if isinstance(command, str) else command
        path = argv[0] if argv[0].startswith("/") else f"/usr/bin/{argv[0]}"
        filename = fields.get("script", path)
        return self.emit("exec", **{"path": path, "filename": filename, "argv": argv, "cwd": "/workspace", **fields})

    def exit(self, code=0, *, signal=None, **fields):
        return self.emit("exit", **({"signal": signal} if signal else {"code": code}), **fields)

    def type(self, text, terminal=True):
        """The process is a lasting shell, and reads a command."""
        return self.emit("shell_input", text=text, terminal=terminal)

    def complain(self, cause, name=""):
        return self.emit("shell_error", cause=f"CAUSE_{cause.upper()}", name=name)

    def reap(self, child):
        return self.emit("reap", child=child.number)

    def open(self, path, **fields):
        if not fields.get("error"):
            fields = {"type": pb.FILE_TYPE_FILE, "device": 1, "inode": self.story.inode(path), **fields}
        return self.emit("open", path=path, **fields)

    def read(self, path, **fields):
        return self.open(path, read=True, **fields)

    def write(self, path, **fields):
        """Overwrites a file that exists."""
        self.open(path, write=True, create=True, truncate=True, **fields)
        if fields.get("error"):
            return self
        return self.emit("write", path=path, device=1, inode=self.story.inode(path), requested_bytes=1, written_bytes=1)

    def create(self, path, **fields):
        return self.write(path, created=True, **fields)

    def mkdir(self, path, **fields):
        return self.emit("create", path=path, type=pb.FILE_TYPE_DIRECTORY, **fields)

    def unlink(self, path, **fields):
        return self.emit("unlink", path=path, **fields)

    def rename(self, path, new_path, **fields):
        if not fields.get("error"):
            old, new, inodes = _encoded(path), _encoded(new_path), self.story._inodes
            self.story.inode(old)
            inodes.update({new + name[len(old) :]: inodes[name] for name in inodes if is_below(name, old)})
        return self.emit("rename", path=path, new_path=new_path, **fields)

    def connect(self, address, port, protocol=pb.PROTOCOL_TCP, **fields):
        return self.emit("connect", address=address, port=port, protocol=protocol, **fields)

    def listen(self, port, address="127.0.0.1", **fields):
        return self.emit("listen", address=address, port=port, protocol=pb.PROTOCOL_TCP, **fields)

    def kill(self, target, signal=15, **fields):
        return self.emit("signal", signal=signal, target=target.number, **{"explicit": True, **fields})
