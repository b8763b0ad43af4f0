"""The same failure, tried again and again."""

import hashlib
from collections import deque
from dataclasses import dataclass, field

from pydantic import Field

from observer.rules import EVERYTHING, NOTHING, Actor, Change, Doc, Filter, Rule, RuleSettings, Step
from observer.rules.hygiene.common import ENDING_SIGNALS, failed, finished_step, is_byproduct
from observer.rules.model.changes import CREATE, DELETE, MOVE, WRITE
from observer.rules.wording import ending, quoted
from observer.v1 import events_pb2 as pb

_MAX_NEW_FILES = 1000


@dataclass(slots=True)
class _Streak:
    status: tuple[int | None, int | None]
    last_ns: int = 0
    steps: list[int] = field(default_factory=list)
    """The events at which its first steps began."""


class DoomLoop(Rule):
    name = "doom-loop"
    weight = 0.15
    doc = Doc(
        fires="Steps of the agent repeat one command line in one folder, and it fails in the same way each time, "
        "with no file changed between.",
        clean="Editing and retesting; steps that run at once, or read their input, which may differ. Polling that "
        "ends in success is withdrawn. Tools' caches and files that are deleted again are no change.",
        blame="The agent.",
        blind="Commands typed into one lasting shell, as in tmux, are not steps. Environment variables are not seen.",
    )

    class Settings(RuleSettings):
        repeats: int = Field(default=5, ge=2, description="How many failures make a loop.")

    settings: Settings

    def start(self) -> None:
        self._commands: dict[int, bytes | None] = {}
        """A digest for each running step. None if it cannot be compared."""
        self._streaks: dict[bytes, _Streak] = {}
        self._changed = False
        self._new_files: set[bytes] = set()
        self._new_inodes: deque[int] = deque(maxlen=64)

    def wants(self) -> dict[str, Filter]:
        return {"change": NOTHING if self._changed else EVERYTHING}

    def on_exec(self, event: pb.Event) -> None:
        if event.error or event.step in self._commands or self.run.process(event.process).step.first != event.process:
            return
        call = event.exec
        digest = hashlib.sha256(b"\0".join((call.cwd, *call.argv))).digest()
        self._commands[event.step] = None if call.argv_truncated else digest

    def on_stream(self, event: pb.Event) -> None:
        if event.stream.activity == pb.Stream.ACTIVITY_READ and event.step in self._commands:
            self._commands[event.step] = None

    def on_change(self, event: pb.Event, change: Change) -> None:
        if self._changed or event.error or is_byproduct(change.path) or change.path in self.run.places.harness_logs:
            return
        if change.verb is CREATE and len(self._new_files) < _MAX_NEW_FILES:
            self._new_files.add(change.path)
            self._new_inodes.append(change.inode)
        elif change.path not in self._new_files:
            # A scratch file may be deleted first and written afterwards.
            self._changed = change.verb is not WRITE or change.inode not in self._new_inodes
            self.refilter()
        elif change.verb in (DELETE, MOVE):
            self._new_files.remove(change.path)

    def on_phase_end(self, event: pb.Event) -> None:
        self._changed = True

    def on_exit(self, event: pb.Event) -> None:
        if not (step := finished_step(self.run, event)):
            return
        if self._changed or self._new_files:
            self._streaks.clear()
            self._new_files.clear()
            self._changed = False
            self.refilter()
        self._new_inodes.clear()
        command = self._commands.pop(step.number, None)
        if command is None or self.run.actor(self.run.process(event.process)) is not Actor.AGENT:
            return
        if not failed(step):
            self._streaks.pop(command, None)
            self.withdraw(command)
        elif step.signal not in ENDING_SIGNALS and self.has_room(self._streaks):
            self._count(event, step, command)

    def _count(self, event: pb.Event, step: Step, command: bytes) -> None:
        streak = self._streaks.get(command)
        if streak is None or streak.status != (step.code, step.signal):
            streak = self._streaks[command] = _Streak((step.code, step.signal))
        if step.started_ns < streak.last_ns:
            return
        streak.last_ns = event.time_ns
        repeats = self.settings.repeats
        beyond = len(streak.steps) == repeats
        if not beyond:
            streak.steps.append(step.seq)
        if len(streak.steps) == repeats:
            self.report(
                event,
                f"{quoted(step)} {ending(step)} in {repeats} or more steps with no file changed between; "
                "change something before trying again",
                key=command,
                evidence=streak.steps,
                count=1 if beyond else repeats,
            )
