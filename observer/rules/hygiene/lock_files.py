"""Locks that work by merely existing, such as git's `index.lock`. Nothing releases one when its maker is killed."""

from dataclasses import dataclass
from typing import NamedTuple

from observer.bounded import forget_oldest
from observer.rules import Actor, Blame, Process, Run, Source
from observer.rules.common import ENDING_SIGNALS
from observer.rules.wording import ending, quoted
from observer.v1 import events_pb2 as pb

LOCK_ENDINGS = (b"lock", b".lck", b"LOCK")
_MAX_TRACKED = 10_000


@dataclass(slots=True)
class _Made:
    process: Process
    seq: int
    blame: Blame


class StaleFile(NamedTuple):
    path: bytes
    origin: str
    blame: Blame
    evidence: list[int]


class LockFiles:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._made: dict[bytes, _Made] = {}
        self._refused: dict[int, StaleFile] = {}
        """The stale lock file that each process last ran into, by the process's number."""

    def note_making(self, event: pb.Event, path: bytes) -> None:
        process = self._run.process(event.process)
        self._made[path] = _Made(process, event.seq, Blame.of(self._run.actor(process)))
        self._refused.pop(process.number, None)
        forget_oldest(self._made, _MAX_TRACKED)

    def note_removal(self, path: bytes) -> None:
        self._made.pop(path, None)

    def note_signal(self, event: pb.Event) -> None:
        """Blames the harness for a lock file if the harness kills its maker, as it does at a time limit."""
        call, sender = event.signal, self._run.process(event.process)
        if not self._made or event.error or not call.explicit or call.signal not in ENDING_SIGNALS:
            return
        wraps_step = sender.command.source is Source.STEP and sender.program.line.startswith(b"timeout\0")
        is_harness = wraps_step and not sender.ancestors
        if not event.process or is_harness or self._run.actor(sender) is not Actor.AGENT:
            for made in self._made.values():
                if made.process.number == call.target:
                    made.blame = Blame.HARNESS

    def note_refusal(self, event: pb.Event, path: bytes) -> None:
        made, victim = self._made.get(path), self._run.process(event.process)
        if made and not made.process.alive and not made.process.command.running:
            origin = f"{quoted(made.process.as_of(made.seq))} left behind when it {ending(made.process)}"
            self._refused[victim.number] = StaleFile(path, origin, made.blame, [made.seq, event.seq])
        elif not made and b"/.git/" in path:
            self._refused[victim.number] = StaleFile(path, "was there from the start", Blame.ENVIRONMENT, [event.seq])
        forget_oldest(self._refused, _MAX_TRACKED)

    def refused(self, process: Process) -> StaleFile | None:
        """Returns and forgets the stale lock file that an exiting process last ran into."""
        return self._refused.pop(process.number, None)
