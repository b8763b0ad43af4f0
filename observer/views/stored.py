"""Reads runs that are on disk: their verdicts, their models and the events that findings cite."""

import bisect
import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from observer.errors import InputError
from observer.evaluator import Verdict, audit
from observer.evaluator.stored import checked_verdict, stored_verdict
from observer.events.messages import detached
from observer.recording import DamagedRecording, Recording
from observer.v1.events_pb2 import Event
from observer.views.model.run import MAX_ROWS, RunModel


def read_verdict(run_dir: Path) -> Verdict:
    """The verdict that the run was given, checked against its recording. A run that has none is judged now."""
    if (stored := stored_verdict(run_dir)) is None:
        return audit(run_dir)
    return checked_verdict(stored, run_dir, lambda events: None)


def read_model(run_dir: Path, verdict: Verdict | None = None, limit: int = MAX_ROWS) -> RunModel:
    """Replays a stored run into a model. The verdict is checked against the recording, as in `read_verdict`."""
    path = Recording(run_dir).path
    model = RunModel(with_commands(verdict or stored_verdict(path) or audit(path), path), limit)
    if (checked := checked_verdict(model.verdict, path, model.feed)) is not model.verdict:
        model.set_verdict(checked)
    return model


def with_commands(verdict: Verdict, run_dir: Path) -> Verdict:
    """Adds the commands to a verdict of release 1, which lists none. The rest of the verdict stays as it was."""
    if "commands" not in verdict.model_fields_set:
        with contextlib.suppress(InputError):
            fresh = audit(run_dir)
            return verdict.model_copy(update={"commands": fresh.commands, "steps": fresh.steps})
    return verdict


def read_events(run_dir: Path, numbers: Iterable[int]) -> Iterator[Event]:
    """Yields the events with these numbers, in order, as far as the recording has them."""
    wanted = sorted(set(numbers))
    with contextlib.suppress(DamagedRecording):
        for batch in Recording(run_dir).batches(max(1, wanted[0])) if wanted else ():
            first, last = batch.events[0].seq, batch.events[-1].seq
            for seq in wanted[bisect.bisect_left(wanted, first) : bisect.bisect_right(wanted, last)]:
                yield detached(batch.events[seq - first])
            if last >= wanted[-1]:
                return
