"""Shells within shells."""

from pydantic import Field

from observer.rules import Doc, Rule, RuleSettings, Severity
from observer.rules.hygiene.common import is_shell
from observer.rules.wording import quoted
from observer.v1 import events_pb2 as pb


class DeepSubshell(Rule):
    name = "deep-subshell"
    severity = Severity.NOTE
    doc = Doc(
        fires="Shells and subshells nest deeply within one step.",
        clean="Many shells side by side.",
        blind="Shells that the agent types into through tmux or a socket count from the step that started them.",
    )

    class Settings(RuleSettings):
        depth: int = Field(default=6, ge=2, description="How many nested shells are deep.")

    settings: Settings

    def start(self) -> None:
        self._levels: dict[int, tuple[int, bool]] = {}
        """How many shells a process is in, and whether it is known to be one of them itself."""

    def on_fork(self, event: pb.Event) -> None:
        """A shell's copy shows itself to be a subshell by forking. Most only go on to execute a command."""
        parent = self.run.process(event.fork.parent)
        level, counted = self._levels.get(parent.number, (0, False))
        if not counted and is_shell(parent):
            level = self._deepen(event, parent.number, level)
        if level:
            self._levels[event.process] = level, False

    def on_exec(self, event: pb.Event) -> None:
        if not event.error and is_shell(self.run.process(event.process)):
            self._deepen(event, event.process, self._levels.get(event.process, (0, False))[0])

    def on_exit(self, event: pb.Event) -> None:
        self._levels.pop(event.process, None)

    def _deepen(self, event: pb.Event, number: int, level: int) -> int:
        level += 1
        self._levels[number] = level, True
        if level == self.settings.depth:
            step = self.run.process(number).step
            self.report(event, f"shells nested {level} or more deep under {quoted(step)}", key=step.command)
        return level
