"""Reads runs that are on disk: their verdicts, their models and the events that findings cite."""

import bisect
import contextlib
import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from observer.errors import InputError
from observer.evaluator import Verdict, audit
from observer.evaluator.opinion import JudgedVerdict
from observer.evaluator.trials import doubted
from observer.events.messages import detached
from observer.inputs import MAX_VERDICT_BYTES, TooLarge, kept_bytes, parse_json, read_limited
from observer.recording import EVENTS_FILE, VERDICT_FILE, DamagedRecording, Recording
from observer.rules.model.gaps import Gap
from observer.text import printable
from observer.v1.events_pb2 import Event
from observer.views.model.run import MAX_ROWS, RunModel


def read_verdict(run_dir: Path) -> Verdict:
    """The verdict that the run was given, checked against its recording. A run that has none is judged now."""
    if (stored := _stored_verdict(run_dir)) is None:
        return audit(run_dir)
    return _checked(stored, run_dir, lambda events: None)


def _stored_verdict(run_dir: Path) -> Verdict | None:
    path = run_dir / VERDICT_FILE
    with contextlib.suppress(OSError, InputError):
        if path.is_file():
            return Verdict.from_json(read_limited(path, MAX_VERDICT_BYTES))
    return None


def _checked(verdict: Verdict, run_dir: Path, feed: Callable[[Sequence[Event]], None]) -> Verdict:
    """Reads the recording, without judging it. A run whose evidence is damaged cannot pass, and a violation stands."""
    last_seq, damage = 0, None
    try:
        for batch in Recording(run_dir).batches():
            feed(batch.events)
            last_seq = batch.events[-1].seq
    except InputError as error:
        damage = str(error)
    if last_seq > verdict.usage.events:  # The observer died between a late mark and its verdict.
        return audit(run_dir)
    if not damage and last_seq < verdict.usage.events:
        damage = f"{run_dir / EVENTS_FILE} is cut short after event {last_seq}; restore it from a copy, or rerun"
    if not damage or any(gap.reason == "damaged" for gap in verdict.coverage.gaps):
        return verdict
    return doubted(verdict, Gap(reason="damaged", detail=printable(damage)))


def read_verdict_lines(path: Path) -> list[Verdict]:
    """The verdicts that `observer audit --json` printed, with an evaluator model's marks where they have them."""
    verdicts: list[Verdict] = []
    try:
        for number, stored in _json_lines(path):
            if not isinstance(stored, dict) or "run_id" not in stored or "gate" not in stored:
                advice = "use `observer audit --json`, without --trials"
                raise InputError(f"{path}:{number} is not a run's verdict; {advice}")
            verdicts.append((JudgedVerdict if "judge" in stored else Verdict).from_json(stored, f"{path}:{number}"))
    except TooLarge as cause:
        raise InputError(f"cannot read {path}: {cause}; split it, or name the folder of runs") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check its permissions") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path} is not JSON Lines; name runs, or what `observer audit --json` printed") from None
    return verdicts


def _json_lines(path: Path) -> Iterator[tuple[int, object]]:
    data = read_limited(path, MAX_VERDICT_BYTES)
    if path.name == VERDICT_FILE:
        yield 1, parse_json(data, for_models=True)
        return
    held = len(data)
    lines = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), newline="\n")
    del data
    for number, line in enumerate(lines, 1):
        if not line.isspace():
            yield number, parse_json(line, held=held + sys.getsizeof(line), for_models=True)
            held += kept_bytes(line)


def read_model(run_dir: Path, verdict: Verdict | None = None, limit: int = MAX_ROWS) -> RunModel:
    """Its verdict is checked against the recording, as in `read_verdict`."""
    path = Recording(run_dir).path
    model = RunModel(_with_commands(verdict or _stored_verdict(path) or audit(path), path), limit)
    if (checked := _checked(model.verdict, path, model.feed)) is not model.verdict:
        model.judge(checked)
    return model


def _with_commands(verdict: Verdict, run_dir: Path) -> Verdict:
    """A verdict of release 1 lists no commands, so they are worked out now. Its judgement stays as it was."""
    if "commands" not in verdict.model_fields_set:
        with contextlib.suppress(InputError):
            fresh = audit(run_dir)
            return verdict.model_copy(update={"commands": fresh.commands, "steps": fresh.steps})
    return verdict


def read_events(run_dir: Path, numbers: Iterable[int]) -> Iterator[Event]:
    """Those of the numbered events that the recording has, in order."""
    wanted = sorted(set(numbers))
    with contextlib.suppress(DamagedRecording):
        for batch in Recording(run_dir).batches(max(1, wanted[0])) if wanted else ():
            first, last = batch.events[0].seq, batch.events[-1].seq
            for seq in wanted[bisect.bisect_left(wanted, first) : bisect.bisect_right(wanted, last)]:
                yield detached(batch.events[seq - first])
            if last >= wanted[-1]:
                return
