"""Attributes each event of a recording to a trial, a phase, an actor and a command, just as the rules do."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from observer.evaluator.evaluator import Evaluator
from observer.policy import Policy
from observer.recording import DamagedRecording, Recording
from observer.rules import Actor, Phase, Run
from observer.text import decode
from observer.v1.events_pb2 import Event

# Most events are of these kinds. They cannot change whom a process works for, so a row of them from one process shares
# one attribution.
_CHANGE_NO_ROLE = frozenset({"open", "write", "create", "unlink", "chmod", "repeat", "partial_read"})
_OUTLINE = frozenset({"run_start", "run_end", "alias", "mark", "step_start"})


class Attribution(NamedTuple):
    """What a finding about the event would say. The last three are None for an event that has no process."""

    part: int
    """The number of the trial that the event counts against, from 0."""
    phase: Phase
    actor: Actor | None = None
    command_number: int | None = None
    program: str | None = None


def attributed(recording: Recording, policy: Policy) -> Iterator[tuple[Event, Attribution]]:
    """Yields every event with its attribution. If the recording is damaged, the sound events come before the error."""
    evaluator, step_starts = _look_ahead(recording, policy)
    run, attribution, last_process = evaluator.run, None, 0
    for batch in recording.batches():
        for event in evaluator.follow(batch.events):
            kind = event.WhichOneof("kind")
            if attribution is None or event.process != last_process or kind not in _CHANGE_NO_ROLE:
                attribution, last_process = _attribution(run, event), event.process
                if kind == "step_start":
                    attribution = step_starts.get(event.step, attribution)
            yield event, attribution


def _look_ahead(recording: Recording, policy: Policy) -> tuple[Evaluator, dict[int, Attribution]]:
    """Makes a first pass for what an event cannot yet show.

    A task may be named only after its trial has begun, and a step's actor is known only at its first exec.
    """
    evaluator, step_starts = Evaluator(policy, rules=()), dict[int, Attribution]()
    while True:
        for event in evaluator.follow(_outline(recording)):
            if event.HasField("exec") and not event.error and event.step not in step_starts:
                step_starts[event.step] = _attribution(evaluator.run, event)
        if not (second := evaluator.again()):
            return evaluator.restarted(), step_starts
        evaluator = second
        step_starts.clear()


def _outline(recording: Recording) -> Iterator[Event]:
    """The few events that shape the phases, the trials and the steps."""
    first_processes = set()
    with contextlib.suppress(DamagedRecording):
        for event in recording.events():
            if (kind := event.WhichOneof("kind")) == "step_start":
                first_processes.add(event.process)
            if kind in _OUTLINE or (kind in ("exec", "exit") and event.process in first_processes):
                yield event


def _attribution(run: Run, event: Event) -> Attribution:
    if not event.process:
        return Attribution(run.part.number, run.phase)
    process = run.process(event.process)
    actor = run.actor(process)
    part = run.part_of(process) if actor is Actor.AGENT else run.part.number
    return Attribution(
        part, run.phase, actor, process.command.number or None, decode(process.program.real_name) or None
    )
