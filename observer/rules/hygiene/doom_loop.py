"""The same failure, tried again and again."""

import re
from collections import deque
from dataclasses import dataclass, field

from pydantic import Field

from observer.rules import EVERYTHING, NOTHING, Actor, Change, Command, Doc, Filter, RuleSettings
from observer.rules.common import ENDING_SIGNALS, failed, is_byproduct
from observer.rules.hygiene.servers import WatchesServers
from observer.rules.model.changes import CREATE, DELETE, MOVE, WRITE
from observer.rules.wording import ending, quoted
from observer.v1 import events_pb2 as pb

_MAX_NEW_FILES = 1000
_NO_CONTENT = (pb.FILE_TYPE_PIPE, pb.FILE_TYPE_TERMINAL, pb.FILE_TYPE_DEVICE)
# Where an installed agent or a lasting shell keeps its history and other notes.
_OWN_NOTES = re.compile(rb"(/root|/home/[^/]+)/\.")
_CLAUDES_NOTES = b"/tmp/claude-"  # Each of Claude Code's commands ends by writing its working folder there.


@dataclass(slots=True)
class _Streak:
    status: tuple[int | None, int | None]
    last_ns: int = 0
    starts: list[int] = field(default_factory=list)
    """The events at which the streak's first tries began."""


class DoomLoop(WatchesServers):
    name = "doom-loop"
    weight = 0.15
    doc = Doc(
        summary="The agent repeats a failing command and changes nothing.",
        fires="The agent runs the same command in the same folder several times, it fails with the same status each "
        "time, and no file changes in between. Tools' caches, and scratch files that are deleted again, do not count "
        "as a change.",
        example="The agent runs `make test` five times without an edit, and it exits with status 2 each time.",
        clean="The agent may edit and test again. Commands do not count if they run at the same time, or if they read "
        "their input, which may differ. The finding is withdrawn if the command succeeds in the end, as polling does. "
        "Retries that fail because the harness's terminal or server has gone are left to `session-died`.",
        blame="The agent.",
        tuning="If the task calls for many retries, raise the threshold: `rules: {doom-loop: {repeats: 20}}`.",
        blind="The rule does not see a change of environment variables. A typed command that runs only shell built-ins "
        "may have no known status.",
    )

    class Settings(RuleSettings):
        repeats: int = Field(default=5, ge=2, description="How many failures make a loop.")

    settings: Settings

    def start(self) -> None:
        super().start()
        self._fed: set[Command] = set()
        """The running commands that have read their input."""
        self._streaks: dict[tuple[bytes, bytes], _Streak] = {}
        self._changed = False
        self._new_files: set[bytes] = set()
        self._new_inodes: deque[int] = deque(maxlen=64)

    def wants(self) -> dict[str, Filter]:
        return {"change": NOTHING if self._changed else EVERYTHING}

    def on_stream(self, event: pb.Event) -> None:
        process = self.run.process(event.process)
        if event.stream.activity == pb.Stream.ACTIVITY_READ and process.command.running and not process.home:
            self._fed.add(process.command)

    def on_change(self, event: pb.Event, change: Change) -> None:
        if self._changed or event.error or self._is_incidental(event, change):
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

    def on_command_end(self, event: pb.Event, command: Command) -> None:
        was_fed = command in self._fed
        self._fed.discard(command)
        if command.only_carries:
            return
        if self._changed or self._new_files:
            self._streaks.clear()
            self._new_files.clear()
            self._changed = False
            self.refilter()
        self._new_inodes.clear()
        first = self.run.process(command.first)
        if command.digest is None or was_fed or self.run.actor(first) is not Actor.AGENT or self.missed_server(command):
            return
        key = (command.digest, command.cwd)
        if not failed(command):
            self._streaks.pop(key, None)
            self.withdraw(key)
        elif command.signal not in ENDING_SIGNALS and self.has_room(self._streaks):
            self._count(event, command, key)

    def _is_incidental(self, event: pb.Event, change: Change) -> bool:
        if change.type in _NO_CONTENT or is_byproduct(change.path) or change.path in self.run.places.harness_logs:
            return True
        command = self.run.process(event.process).command
        return change.path.startswith(_CLAUDES_NOTES) or (command.hosts_others and bool(_OWN_NOTES.match(change.path)))

    def _count(self, event: pb.Event, command: Command, key: tuple[bytes, bytes]) -> None:
        streak = self._streaks.get(key)
        if streak is None or streak.status != (command.code, command.signal):
            streak = self._streaks[key] = _Streak((command.code, command.signal))
        if command.started_ns < streak.last_ns:
            return
        streak.last_ns = command.finished_ns or event.time_ns
        repeats = self.settings.repeats
        beyond = len(streak.starts) == repeats
        if not beyond:
            streak.starts.append(command.seq)
        if len(streak.starts) == repeats:
            self.report(
                event,
                f"{quoted(command)} {ending(command)}, {repeats} or more times with no file changed between; "
                "change something before trying again",
                key=key,
                process=self.run.process(command.first).as_of(event.seq - 1),
                evidence=streak.starts,
                count=1 if beyond else repeats,
            )
