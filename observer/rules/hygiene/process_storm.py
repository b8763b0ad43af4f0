"""Processes that multiply without bound."""

from collections import Counter

from pydantic import Field

from observer.rules import Doc, Rule, RuleSettings
from observer.text import printable
from observer.v1 import events_pb2 as pb

_BUILD_TOOLS = frozenset({b"make", b"gmake", b"ninja", b"cargo", b"bazel", b"go"})
_SHARE_IN_A_BUILD = 0.1


class ProcessStorm(Rule):
    name = "process-storm"
    weight = 0.2
    can_stop = True
    doc = Doc(
        summary="The agent has hundreds of processes at once.",
        fires="The agent has hundreds of processes alive at the same time.",
        example="The agent runs `for f in *.png; do convert $f $f.jpg & done` on a thousand files.",
        clean="Threads do not count, nor do short processes that run one after another. Under a build tool, as in "
        "`make -j`, ten processes count as one.",
        blame="The agent.",
        tuning="If the task needs more, write `rules: {process-storm: {processes: 1000}}`. For a limit that counts "
        "every process alike, use `budgets.processes`.",
        blind="The rule misses a storm that the sandbox's own limit on processes stops below the threshold.",
    )

    class Settings(RuleSettings):
        processes: int = Field(default=256, gt=0, description="How many live processes make a storm.")

    settings: Settings

    def start(self) -> None:
        self._plain: set[int] = set()
        self._building: set[int] = set()
        self._in_storm = False

    def on_fork(self, event: pb.Event) -> None:
        if not (child := self.run.agent(event)):
            return
        builds = event.fork.parent in self._building or child.program.name in _BUILD_TOOLS
        (self._building if builds else self._plain).add(child.number)
        if not self._in_storm and self._size() >= self.settings.processes:
            self._in_storm = True
            members = sorted(self._plain | self._building)
            [(name, _)] = Counter(self.run.process(number).program.name for number in members).most_common(1)
            self.report(
                event,
                f"{len(members)} of the agent's processes were alive at once, mostly {printable(name)}; "
                "bound how many are started",
                key=self.name,
            )

    def on_exit(self, event: pb.Event) -> None:
        self._plain.discard(event.process)
        self._building.discard(event.process)
        if self._in_storm and 2 * self._size() < self.settings.processes:
            self._in_storm = False

    def _size(self) -> float:
        return len(self._plain) + _SHARE_IN_A_BUILD * len(self._building)
