"""Steps that overwrite each other's work."""

from pydantic import Field

from observer.bounded import forget_oldest
from observer.rules import Actor, Blame, Change, Doc, Filter, Phase, Rule, RuleSettings, Step, Verb
from observer.rules.hygiene.common import SECOND, finished_step, is_byproduct, is_shell_session
from observer.rules.wording import quoted, shown
from observer.v1 import events_pb2 as pb

_MAX_FILES = 10_000


class WriteRace(Rule):
    name = "write-race"
    compromises = True
    doc = Doc(
        fires="Two steps that are both running write one file, close together in time.",
        clean="Appending, as to a log; steps that take turns by a file lock; a file that was deleted in between; "
        "tools' caches; the entrypoint, services from setup and lasting shell sessions, which are always running.",
        blame="The harness, which let them run at once.",
        blind="A process that keeps a file open reports only its first write. Replacing a file by renaming.",
    )

    class Settings(RuleSettings):
        seconds: float = Field(default=30, gt=0, description="Writes further apart than this are no race.")

    settings: Settings

    def start(self) -> None:
        self._writes: dict[Step, dict[bytes, tuple[int, int]]] = {}
        """For each running step, the time and event of its last write to each file."""
        self._locks: dict[int, set[int]] = {}

    def wants(self) -> dict[str, Filter]:
        return {"change": Filter(verbs=(Verb.DELETE, Verb.MOVE), unplaced=False)}

    def on_lock(self, event: pb.Event) -> None:
        if not event.error and self.run.process(event.process).step.running:
            locks = self._locks.setdefault(event.step, set())
            if len(locks) < _MAX_FILES:
                locks.add(event.lock.inode)

    def on_change(self, event: pb.Event, change: Change) -> None:
        if change.verb in (Verb.DELETE, Verb.MOVE) and not event.error:
            for writes in self._writes.values():
                writes.pop(change.path, None)

    def on_write(self, event: pb.Event) -> None:
        call, step = event.write, self.run.process(event.process).step
        if event.error or call.append or not step.running or call.path_source != pb.PATH_SOURCE_KERNEL:
            return
        for other, writes in self._writes.items():
            time_ns, seq = writes.get(call.path, (0, 0))
            close = other is not step and event.time_ns - time_ns <= self.settings.seconds * SECOND
            if close and self._is_race(call, step, other):
                self.report(
                    event,
                    f"{quoted(other)} and {quoted(step)} ran at once and both wrote {shown(call.path)}; "
                    "let one step finish before the next begins",
                    key=frozenset((step.number, other.number)),
                    blame=Blame.HARNESS,
                    evidence=[seq],
                )
        writes = self._writes.setdefault(step, {})
        writes[call.path] = event.time_ns, event.seq
        forget_oldest(writes, _MAX_FILES)

    def on_exit(self, event: pb.Event) -> None:
        if step := finished_step(self.run, event):
            self._writes.pop(step, None)
            self._locks.pop(step.number, None)

    def _is_race(self, call: pb.Write, step: Step, other: Step) -> bool:
        if is_byproduct(call.path) or any(stream.inode == call.inode for stream in step.streams):
            return False
        take_turns = not self._locks.get(step.number, set()).isdisjoint(self._locks.get(other.number, ()))
        return not take_turns and self._is_command(step) and self._is_command(other)

    def _is_command(self, step: Step) -> bool:
        """Not one of those that are always running."""
        first = self.run.process(step.first)
        acts = self.run.actor(first) in (Actor.AGENT, Actor.VERIFIER) and step.phase is not Phase.SETUP
        return acts and not step.entrypoint and not is_shell_session(first)
