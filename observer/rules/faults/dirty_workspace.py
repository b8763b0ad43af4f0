"""Files and processes that one trial leaves in the way of another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from observer.rules import NOTHING, Actor, Blame, Change, Doc, Filter, Finding, Phase, Rule, RunFacts, Verb
from observer.rules.common import is_byproduct, with_live_ancestors
from observer.rules.hygiene.services import is_declared
from observer.rules.wording import quoted, shown
from observer.text import printable
from observer.v1 import events_pb2 as pb

_MAX_FILES = 10_000


@dataclass(frozen=True, slots=True)
class _Read:
    path: bytes
    inode: int
    seq: int
    time_ns: int
    reader: Finding
    """A finding with no message yet, which records the process that read the file."""


@dataclass(frozen=True, slots=True)
class _Left:
    part: int
    inode: int
    time_ns: int


@dataclass(frozen=True)
class _Shared:
    """What one run did in volumes and host folders, by each file's name outside the sandbox."""

    found: dict[bytes, _Read]
    renewed: frozenset[bytes]
    left: dict[bytes, _Left]


class DirtyWorkspace(Rule):
    name = "dirty-workspace"
    compromises = True
    doc = Doc(
        summary="One trial meets what an earlier trial left.",
        fires="A trial's agent or verifier reads or executes a file that an earlier trial's agent left, in a reused "
        "sandbox, a volume or a host folder. The rule also fires if a process that an earlier agent left running opens "
        "a file, starts a program or takes a connection. A finding that spans two runs appears only in the trial's "
        "verdict.",
        example="Two trials mount the same `/output`, and the second verifier grades the first agent's file.",
        clean="A file does not count if setup or the agent first wrote it anew, or if it is a tool's cache. Setup may "
        "read old files in order to clean up. A leftover process may stay if it is idle or is a declared service.",
        blame="The harness.",
        tuning="Give each trial fresh files, and end an agent's processes before the sandbox is reused. The rule needs "
        "each trial's name, from `observer mark --trial` or the label `observer.trial`.",
        blind="The rule misses what an earlier agent deleted. A file that is restored in place from outside the "
        "sandbox still counts as the earlier agent's.",
    )

    def start(self) -> None:
        self._mounts: list[tuple[bytes, bytes]] = []
        """Each shared folder's path in the sandbox, and its name outside. The deepest is first."""
        self._heads: tuple[bytes, ...] = ()
        self._found: dict[bytes, _Read] = {}
        self._renewed: set[bytes] = set()
        self._readers: dict[tuple[int, int], Finding] = {}

    def on_run_start(self, event: pb.Event) -> None:
        start = event.run_start
        self._mounts = sorted(
            (
                (mount.destination.rstrip("/").encode() + b"/", f"{start.host}:{mount.source.rstrip('/')}/".encode())
                for mount in start.mounts
                if mount.type in ("bind", "volume")
            ),
            reverse=True,
        )
        self._heads = tuple(inside for inside, _ in self._mounts)

    def wants(self) -> dict[str, Filter]:
        shared = Filter(starts=self._heads)
        if self.run.part.number:
            return {}
        return {"read": shared, "change": shared, "write": NOTHING}

    def on_accept(self, event: pb.Event) -> None:
        self._check_left_over(event)

    def on_write(self, event: pb.Event) -> None:
        self._check_left_over(event)

    def on_read(self, event: pb.Event, path: bytes) -> None:
        if self._heads or self.run.part.number:
            self._check_left_over(event)
            call = event.open
            if call.read and call.type == pb.FILE_TYPE_FILE and not event.error:
                self._use(event, path, call.inode)

    def on_exec(self, event: pb.Event) -> None:
        if (self._heads or self.run.part.number) and not event.error:
            self._check_left_over(event)
            self._use(event, event.exec.path, event.exec.inode)

    def on_change(self, event: pb.Event, change: Change) -> None:
        self._check_left_over(event)
        renews = self._heads and not event.error and change.verb not in (Verb.WRITE, Verb.ATTRIBUTES)
        if renews and (name := self._outside_name(change.path)) and self.has_room(self._renewed, _MAX_FILES):
            self._renewed.add(name)

    def _check_left_over(self, event: pb.Event) -> None:
        run = self.run
        if not run.part.number or run.phase is Phase.SETUP or event.error:
            return
        process = run.agent(event)
        if process and run.is_left_over(process) and not is_declared(run, with_live_ancestors(run, process)):
            command = process.command
            self.report(
                event,
                f"{quoted(command)}, which the agent of trial {run.parts[command.part].trial or '1'} left running, "
                "was at work during this trial; end an agent's processes before the sandbox is used again",
                key=("left over", command.number),
                blame=Blame.HARNESS,
                evidence=[command.seq],
            )

    def _use(self, event: pb.Event, path: bytes, inode: int) -> None:
        run = self.run
        if run.phase is Phase.SETUP or not (run.part.number or path.startswith(self._heads)) or is_byproduct(path):
            return
        process, touch = run.process(event.process), run.files.touch(path)
        if run.actor(process) is Actor.ENVIRONMENT:
            return
        if touch and touch.part < run.part.number and _same_file(touch.inode, inode):
            message = _message(path, run.parts[touch.part].trial)
            self.report(event, message, key=touch.part, blame=Blame.HARNESS, evidence=[touch.seq])
        name = self._outside_name(path)
        if name and name not in self._renewed and name not in self._found and len(self._found) < _MAX_FILES:
            key = (run.part.number, process.number)
            if key not in self._readers:
                self._readers[key] = self.finding("", process=process, blame=Blame.HARNESS, evidence=())
            self._found[name] = _Read(path, inode, event.seq, event.time_ns, self._readers[key])

    def _outside_name(self, path: bytes) -> bytes | None:
        return next((name + path[len(inside) :] for inside, name in self._mounts if path.startswith(inside)), None)

    def facts(self) -> _Shared | None:
        left = {
            name: _Left(touch.part, touch.inode, touch.process.started_ns)
            for inside in self._heads
            for path, touch in self.run.files.below(inside)
            if (name := self._outside_name(path))
        }
        return (
            _Shared(dict(self._found), frozenset(self._renewed), left) if self._found or self._renewed or left else None
        )

    @classmethod
    def across_runs(cls, runs: Sequence[RunFacts]) -> Iterator[Finding]:
        left_behind: dict[bytes, tuple[str, _Left]] = {}
        for run in runs:
            shared: _Shared = run.facts
            findings: dict[tuple[int, str], Finding] = {}
            for name, read in shared.found.items():
                trial, left = left_behind.get(name, ("", None))
                part = read.reader.part
                if not left or trial in ("", run.trials[part]) or left.time_ns > read.time_ns:
                    continue
                if _same_file(left.inode, read.inode):
                    message = printable(_message(read.path, trial))
                    first = read.reader.model_copy(update={"message": message, "count": 0, "time": read.time_ns / 1e9})
                    findings.setdefault((part, trial), first).add(1, [read.seq])
            yield from findings.values()
            for name in shared.renewed:
                left_behind.pop(name, None)
            left_behind |= {name: (run.trials[left.part], left) for name, left in shared.left.items()}


def _same_file(inode: int, other: int) -> bool:
    """Whether two inodes may be one file, where 0 means unknown. If not, it was replaced from outside the sandbox."""
    return not inode or not other or inode == other


def _message(path: bytes, trial: str) -> str:
    return f"{shown(path)} was read as the agent of trial {trial or '1'} left it; give each trial fresh files"
