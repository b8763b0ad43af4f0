"""Events as the rows of one table, for queries and exports."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from observer.errors import InputError
from observer.evaluator.attribution import attributed
from observer.evaluator.offline import policy_for_run
from observer.policy import Policy
from observer.recording import Recording
from observer.review import Run
from observer.review.selection import Selection
from observer.rules import Phase
from observer.v1.events_pb2 import Event

ENVELOPE_COLUMNS = ("seq", "time", "kind", "pid", "process", "step", "error")
FIELD_COLUMNS = ("path", "new_path", "read", "write", "created", "argv", "code", "signal", "port", "address", "name")
"""The fields that queries ask for most. An event's other fields are JSON in the column `details`."""
_OWN_COLUMNS = frozenset(ENVELOPE_COLUMNS + FIELD_COLUMNS)


class Labels(NamedTuple):
    """The trial, phase, command and program to which an event belongs."""

    trial: str | None
    task: str | None
    phase: str
    actor: str | None
    command_number: int | None
    program: str | None


@dataclass(frozen=True)
class EventSource:
    """One run's recording, and what is needed to label its events."""

    path: Path
    run_id: str
    first_phase: Phase
    policy: Policy | None
    """None means the policy that is stored with the run."""
    trials: Mapping[int, tuple[str | None, str | None]]
    """For each part of the run, the id of the trial that it counts for, and its task."""
    left_out: Collection[int] = ()
    """The parts of the run that the filters did not choose."""

    def events(self) -> Iterator[tuple[Event, Labels]]:
        recording = Recording(self.path)
        try:
            policy, knows_roles = policy_for_run(self.policy, recording), True
        except InputError:  # Only the policy says which programs are the harness's.
            policy, knows_roles = Policy(phase=self.first_phase.value), False
        last, labels = None, None
        for event, whose in attributed(recording, policy):
            if whose != last:
                last, labels = whose, None
                if whose.part not in self.left_out:
                    trial, task = self.trials.get(whose.part, (None, None))
                    actor = whose.actor.value if whose.actor and knows_roles else None
                    labels = Labels(trial, task, whose.phase.value, actor, whose.command_number, whose.program)
            if labels:
                yield event, labels


def event_sources(selection: Selection) -> list[EventSource]:
    sources = []
    for path, verdict in selection.recorded().items():
        owners = selection.trials_of(Run(path, verdict))
        trials: dict[int, tuple[str | None, str | None]] = {}
        for number, part in enumerate(verdict.parts):
            trial = owners.get(number)
            trials[number] = (
                (selection.review.label(trial), trial.task or None) if trial else (None, part.meta.get("task"))
            )
        left_out = () if selection.is_whole else trials.keys() - owners.keys()
        first_phase = verdict.first_phase or next((step.phase for step in verdict.steps), Phase.AGENT)
        sources.append(EventSource(path, verdict.run_id, first_phase, selection.policy, trials, left_out))
    return sources


def details(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a flat event that have no column of their own."""
    return {key: value for key, value in flat.items() if key not in _OWN_COLUMNS}
