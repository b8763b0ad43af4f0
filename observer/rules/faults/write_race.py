"""Steps that overwrite each other's work."""

from pydantic import Field

from observer.bounded import forget_oldest
from observer.rules import NOTHING, Actor, Blame, Change, Doc, Filter, Phase, Rule, RuleSettings, Step, Verb
from observer.rules.common import SECOND, finished_step, is_byproduct, is_shell_session
from observer.rules.wording import quoted, shown
from observer.v1 import events_pb2 as pb

_MAX_FILES = 10_000
_REMOVALS = (Verb.DELETE, Verb.MOVE)
_REMOVED = Filter(verbs=_REMOVALS, unplaced=False)


class WriteRace(Rule):
    name = "write-race"
    compromises = True
    doc = Doc(
        summary="Two steps write the same file at once.",
        fires="Two steps run at the same time, and both write the same file within a short while.",
        example="The harness runs two of the agent's tool calls in parallel, and both rewrite `main.py`.",
        clean="Steps may append to one file, as to a log, or take turns by a file lock. A file does not count if it "
        "was deleted in between, or if it is a tool's cache. The entrypoint, services from setup and lasting shells "
        "are always running, so they do not count either.",
        blame="The harness, which let the steps run at once.",
        tuning="Have the harness finish one step before it starts the next.",
        blind="A process that keeps a file open reports only its first write. The rule misses a file that is replaced "
        "by a rename.",
    )

    class Settings(RuleSettings):
        seconds: float = Field(default=30, gt=0, description="Writes further apart than this are not a race.")

    settings: Settings

    def start(self) -> None:
        self._writes: dict[Step, dict[bytes, tuple[int, int]]] = {}
        """For each running step that could race, the time and event of its last write to each file."""
        self._locks: dict[int, set[int]] = {}

    def wants(self) -> dict[str, Filter]:
        return {"change": _REMOVED} if self._writes else {"write": NOTHING, "change": NOTHING}

    def on_step_start(self, event: pb.Event) -> None:
        step = self.run.process(event.process).step
        if not step.entrypoint and step.phase is not Phase.SETUP:
            self._writes[step] = {}
            self.refilter()

    def on_lock(self, event: pb.Event) -> None:
        if not event.error and self.run.process(event.process).step.running:
            locks = self._locks.setdefault(event.step, set())
            if len(locks) < _MAX_FILES:
                locks.add(event.lock.inode)

    def on_change(self, event: pb.Event, change: Change) -> None:
        if not event.error and change.verb in _REMOVALS:
            for writes in self._writes.values():
                writes.pop(change.path, None)

    def on_write(self, event: pb.Event) -> None:
        call, step = event.write, self.run.process(event.process).step
        own = self._writes.get(step)
        if own is None or event.error or call.append or call.path_source != pb.PATH_SOURCE_KERNEL:
            return
        path, now_ns = call.path, event.time_ns
        for other, writes in self._writes.items():
            if other is step or path not in writes:
                continue
            time_ns, seq = writes[path]
            if now_ns - time_ns <= self.settings.seconds * SECOND and self._is_race(call, step, other):
                self.report(
                    event,
                    f"{quoted(other)} and {quoted(step)} ran at once and both wrote {shown(call.path)}; "
                    "let one step finish before the next begins",
                    key=frozenset((step.number, other.number)),
                    blame=Blame.HARNESS,
                    evidence=[seq],
                )
        own[path] = now_ns, event.seq
        if len(own) > _MAX_FILES + _MAX_FILES // 4:  # Trimming one entry at a time would be slow.
            forget_oldest(own, _MAX_FILES)

    def on_exit(self, event: pb.Event) -> None:
        if step := finished_step(self.run, event):
            self._writes.pop(step, None)
            self._locks.pop(step.number, None)
            self.refilter()

    def _is_race(self, call: pb.Write, step: Step, other: Step) -> bool:
        if is_byproduct(call.path) or any(stream.inode == call.inode for stream in step.streams):
            return False
        take_turns = not self._locks.get(step.number, set()).isdisjoint(self._locks.get(other.number, ()))
        return not take_turns and self._is_command(step) and self._is_command(other)

    def _is_command(self, step: Step) -> bool:
        """Whether the step is a command of the agent or the verifier, and not a shell that is always running."""
        first = self.run.process(step.first)
        acts = self.run.actor(first) in (Actor.AGENT, Actor.VERIFIER)
        return acts and not is_shell_session(first)
