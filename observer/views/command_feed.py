"""Interleaves a run's events with the starts and ends of the agent's commands, which come from the verdict."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from observer.evaluator import Verdict
from observer.evaluator.verdict import CommandSummary
from observer.v1.events_pb2 import Event
from observer.views.model.commands import CommandIndex


class CommandNews(NamedTuple):
    time: float
    command: CommandSummary
    is_end: bool

    @property
    def pid(self) -> int:
        return self.command.pid


class CommandFeed:
    """Yields each command's start and end once. It skips those that came before the first event that it was given."""

    def __init__(self) -> None:
        self._since = math.inf
        self._now = 0.0
        self._verdict: Verdict | None = None
        self._commands = CommandIndex()
        self._due: deque[CommandNews] = deque()
        self._told: set[tuple[int, bool]] = set()

    def set_verdict(self, verdict: Verdict) -> None:
        """Takes a verdict that covers the events that come next."""
        if verdict is self._verdict:
            return
        self._verdict, self._commands = verdict, CommandIndex(verdict)
        news = (
            CommandNews(time, command, is_end)
            for command in verdict.commands
            for time, is_end in ((command.started, False), (command.finished, True))
            if time is not None and (command.seq, is_end) not in self._told
        )
        self._due = deque(sorted(news, key=lambda item: item.time))

    def only_carries(self, event: Event) -> bool:
        """Whether the event is the harness's housekeeping, or shell input that the command's own line already shows."""
        if event.step in self._commands.housekeeping:
            return True
        return event.seq in self._commands.by_seq and event.HasField("shell_input")

    def before(self, event: Event) -> Iterator[CommandNews]:
        self._since = min(self._since, event.time_ns / 1e9)
        self._now = max(self._now, event.time_ns / 1e9)
        while self._due and (
            self._due[0].time < self._now if self._due[0].is_end else self._due[0].command.seq <= event.seq
        ):
            yield from self._tell()

    def so_far(self) -> Iterator[CommandNews]:
        """Yields the starts and ends that are still due after the latest event."""
        while self._due and self._due[0].time <= self._now:
            yield from self._tell()

    def _tell(self) -> Iterator[CommandNews]:
        item = self._due.popleft()
        self._told.add((item.command.seq, item.is_end))
        if item.time >= self._since:
            yield item
