"""Shells within shells."""

from pydantic import Field

from observer.rules import Command, Doc, Phase, Rule, RuleSettings, Severity, Source
from observer.rules.common import is_shell
from observer.rules.wording import quoted
from observer.v1 import events_pb2 as pb


class DeepSubshell(Rule):
    name = "deep-subshell"
    severity = Severity.NOTE
    doc = Doc(
        summary="Shells nest deeply within one command.",
        fires="Shells and subshells nest many levels deep within one command.",
        example="A script calls itself through `bash -c` six levels deep.",
        clean="Many shells may run side by side. The shells through which the harness gives a command do not count.",
        tuning="If the task's own scripts nest deeply, raise `depth`.",
        blind="The rule misses shells that nest across commands, as when one shell is typed into another.",
    )

    class Settings(RuleSettings):
        depth: int = Field(default=6, ge=2, description="How many shells must nest for a finding.")

    settings: Settings

    def start(self) -> None:
        self._levels: dict[int, tuple[int, bool]] = {}
        """For each process: how many shells deep it is, and whether that count includes the process itself."""

    def on_fork(self, event: pb.Event) -> None:
        """A shell's fork counts as a subshell only once it forks in turn, because most forks just execute a command."""
        parent = self.run.process(event.fork.parent)
        level, counted = self._levels.get(parent.number, (0, False))
        if not counted and is_shell(parent):
            level = self._deepen(event, parent.number, level)
        if level:
            self._levels[event.process] = level, False

    def on_exec(self, event: pb.Event) -> None:
        if not event.error and is_shell(self.run.process(event.process)):
            begins = self.run.process(event.process).command.seq == event.seq
            self._deepen(event, event.process, 0 if begins else self._levels.get(event.process, (0, False))[0])

    def on_command_start(self, event: pb.Event, command: Command) -> None:
        if command.source is Source.TYPED:
            self._levels[command.first] = 1, True

    def on_exit(self, event: pb.Event) -> None:
        self._levels.pop(event.process, None)

    def _deepen(self, event: pb.Event, number: int, level: int) -> int:
        level += 1
        self._levels[number] = level, True
        command = self.run.process(number).command
        if level == self.settings.depth and self.run.phase is not Phase.SETUP:
            self.report(event, f"shells nested {level} or more deep under {quoted(command)}", key=command.line)
        return level
