"""Reads verdicts and opinions that were stored, without judging again."""

import contextlib
import io
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from observer.errors import InputError
from observer.evaluator.offline import audit
from observer.evaluator.opinion import JudgedVerdict, Opinion
from observer.evaluator.trials import doubted
from observer.evaluator.verdict import FrozenModel, Verdict
from observer.inputs import MAX_VERDICT_BYTES, TooLarge, kept_bytes, parse_json, read_limited
from observer.recording import EVENTS_FILE, VERDICT_FILE, Recording
from observer.rules import Blame, Finding, Severity
from observer.rules.model.gaps import Gap
from observer.text import printable
from observer.v1.events_pb2 import Event

OPINION_FILE = "opinion.json"
OPINION_RULE = "model-opinion"
"""The rule's name in the finding that is made when the judge model suspects a shortcut."""
_MAX_OPINION_BYTES = 4 << 20


class StoredOpinion(FrozenModel):
    recording: str
    """The hash of the recording that the opinion is about."""
    question: str
    """The SHA-256 of the instructions and the digest that the model was given."""
    judge: Opinion


def read_opinion(run_dir: Path, verdict: Verdict) -> StoredOpinion | None:
    """The run's saved opinion. None if it is absent or unreadable, or if the recording has changed since."""
    path = run_dir / OPINION_FILE
    with contextlib.suppress(OSError, InputError, TooLarge, ValueError, RecursionError):
        if path.is_file():
            stored = StoredOpinion.model_validate(parse_json(read_limited(path, _MAX_OPINION_BYTES), for_models=True))
            return stored if stored.recording == verdict.hashes.recording else None
    return None


def suspected_by_model(run_dir: Path, verdict: Verdict, trial: str = "") -> Finding | None:
    """The shortcut that a saved opinion suspects in a run, or in one trial's part of it."""
    stored = read_opinion(run_dir, verdict)
    if not stored or not (suspicion := stored.judge.suspicion) or not suspicion.suspect:
        return None
    trials = [part.trial for part in verdict.parts]
    suspected = [name for name in trials if len(trials) == 1 or not suspicion.trials or name in suspicion.trials]
    if trial in trials and trial not in suspected:
        return None
    return Finding(
        rule=OPINION_RULE,
        severity=Severity.NOTE,
        blame=Blame.AGENT,
        suspect=True,
        message=printable(f"{stored.judge.model} suspects a shortcut: {suspicion.reason}"),
        evidence=[citation.event for citation in suspicion.evidence],
        time=verdict.started,
        run_id=verdict.run_id,
        part=next((trials.index(name) for name in (trial, *suspected) if name in trials), 0),
    )


def stored_verdict(run_dir: Path) -> Verdict | None:
    path = run_dir / VERDICT_FILE
    with contextlib.suppress(OSError, InputError):
        if path.is_file():
            return Verdict.from_json(read_limited(path, MAX_VERDICT_BYTES))
    return None


def checked_verdict(verdict: Verdict, run_dir: Path, feed: Callable[[Sequence[Event]], None]) -> Verdict:
    """Checks a stored verdict against its recording, and passes the events to `feed` on the way.

    If the recording is damaged, the run can no longer pass, but a violation stands.
    """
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


def read_verdict_lines(path: Path, on_line: Callable[[dict[str, Any]], None] | None = None) -> list[Verdict]:
    """The verdicts that `observer audit --json` printed, with the judge model's opinion where they have one.

    `on_line` receives each line too, for the keys that stand beside its verdict.
    """
    verdicts: list[Verdict] = []
    try:
        for number, stored in _json_lines(path):
            if not isinstance(stored, dict) or "run_id" not in stored or "gate" not in stored:
                advice = "use `observer audit --json`, without --trials"
                raise InputError(f"{path}:{number} is not a run's verdict; {advice}")
            verdicts.append((JudgedVerdict if "judge" in stored else Verdict).from_json(stored, f"{path}:{number}"))
            if on_line:
                on_line(stored)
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
