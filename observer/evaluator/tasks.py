"""Follows which task a run is in, and so which policy holds."""

from collections.abc import Mapping
from typing import NamedTuple

from observer.errors import InputError
from observer.events.messages import detached
from observer.policy import Policy
from observer.policy.tasks import task_policy
from observer.rules import Phase, Run
from observer.rules.model.programs import INITS
from observer.shell import SHELLS
from observer.v1 import events_pb2 as pb

# What keeps a container alive until the harness enters it.
_IDLE_PROGRAMS = INITS | SHELLS | {b"sleep", b"tail", b"cat", b""}
_MAX_IDLE_PROCESSES = 4
_MAX_ALIASES = 100_000


class LateTask(NamedTuple):
    """A policy that a trial was given only after it had left setup, by the mark numbered `seq`."""

    seq: int
    policy: Policy
    aliases: list[pb.Event]
    """The symlinks and hard links of the policy's paths. The observer looked for them only from that mark on."""


class TaskTracker:
    """Chooses the policy for each trial. A task's policy holds from the trial's start, even if a later mark names it.

    Events are not kept, so the tracker cannot go back. It notes such a task in `late`, and a second pass over the
    recording is given those notes as `foreseen`. The key of both is the number of the trial's part of the run.
    """

    def __init__(self, base: Policy, foreseen: Mapping[int, LateTask]) -> None:
        self.late: dict[int, LateTask] = {}
        self._base = self._chosen = base
        self._foreseen = foreseen
        self._task = self._text = ""
        self._named = self._given = False
        """Whether a mark in the present trial has named the task, and whether one has given a policy."""

    @property
    def first_policy(self) -> Policy:
        return self._foreseen[0].policy if 0 in self._foreseen else self._base

    def take_mark(self, run: Run, event: pb.Event) -> Policy:
        """Passes the mark to the run, and returns the policy that holds from it on."""
        mark, part_before, had_left_setup = event.mark, run.part, run.part.left_setup
        run.on_mark(event)
        if run.part is not part_before:
            had_left_setup = self._named = self._given = False
            self.begin_part(run)
        names, gives = "task" in mark.meta, mark.HasField("policy")
        first = (names and not self._named) or (gives and not self._given)
        before, task, text = self._chosen, mark.meta.get("task", self._task), self._text
        if gives:
            text = mark.policy
        elif task != self._task and (self._named or not self._given):
            # The policy that came in a mark was for the previous task, unless this trial got it before its task was
            # named.
            text = ""
        self._named, self._given = self._named or names, self._given or gives
        # Once the run has ended, a second policy has nothing left to judge, and must not change the score.
        if (task, text) != (self._task, self._text) and (first or run.ended_ns is None):
            self._task, self._text = task, text
            self._choose(run, event.seq)
        if foreseen := self._foreseen.get(run.part.number):
            return foreseen.policy if event.seq < foreseen.seq else self._chosen
        if first and had_left_setup and self._chosen != before:
            self.late[run.part.number] = LateTask(event.seq, self._chosen, [])
            if _agent_has_begun(run):
                detail = "the task was named after its agent had begun; `observer audit` judges all under its policy"
                run.add_gap(event, "late_task", detail)
        return self._chosen

    def take_alias(self, run: Run, event: pb.Event) -> None:
        run.on_alias(event)
        late = self.late.get(run.part.number)
        if late and run.gaps.has_room(late.aliases, _MAX_ALIASES, "the other names of a task's paths"):
            late.aliases.append(detached(event))

    def begin_part(self, run: Run) -> None:
        if foreseen := self._foreseen.get(run.part.number):
            for event in foreseen.aliases:
                run.on_alias(event)

    def _choose(self, run: Run, seq: int) -> None:
        try:
            self._chosen = task_policy(self._base, self._task, self._text)
        except InputError as error:
            run.gaps.add("unreadable_policy", str(error)[:500], seq)
            self._chosen = task_policy(self._base, self._task)


def _agent_has_begun(run: Run) -> bool:
    steps = [step for step in run.steps.values() if step.part == run.part.number and not step.health_check]
    if any(step.phase is Phase.AGENT and not step.entrypoint for step in steps):
        return True
    own = [process for process in run.processes.known.values() if process.step.entrypoint and process.step in steps]
    working = len(own) > _MAX_IDLE_PROCESSES or any(process.program.name not in _IDLE_PROGRAMS for process in own)
    return working and own[0].step.phase is Phase.AGENT
