"""Reads runs that are on disk: their verdicts, their models and the events that findings cite."""

import bisect
import contextlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from observer.errors import InputError
from observer.evaluator import Verdict, audit
from observer.evaluator.opinion import JudgedVerdict
from observer.events.messages import detached
from observer.recording import VERDICT_FILE, DamagedRecording, Recording
from observer.v1.events_pb2 import Event
from observer.views.model import RunModel

_MAX_LINES_BYTES = 512 << 20


def read_verdict(run_dir: Path) -> Verdict:
    """The verdict that the run was given. One that has none that can be read is judged now."""
    path = run_dir / VERDICT_FILE
    with contextlib.suppress(OSError, InputError):
        if path.is_file():
            return Verdict.from_json(path.read_bytes())
    return audit(run_dir)


def read_verdict_lines(path: Path) -> list[Verdict]:
    """The verdicts that `observer audit --json` printed, with an evaluator model's marks where they have them."""
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_LINES_BYTES + 1)
        if len(data) > _MAX_LINES_BYTES:
            raise InputError(f"{path} is larger than {_MAX_LINES_BYTES >> 20} MiB; split it")
        text = data.decode(json.detect_encoding(data))
        lines = [text] if path.name == VERDICT_FILE else text.split("\n")
        objects = {number: json.loads(line) for number, line in enumerate(lines, 1) if line.strip()}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check its permissions") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path} is not JSON Lines; name runs, or what `observer audit --json` printed") from None
    verdicts: list[Verdict] = []
    for number, stored in objects.items():
        if not isinstance(stored, dict) or "run_id" not in stored or "gate" not in stored:
            raise InputError(f"{path}:{number} is not a run's verdict; use `observer audit --json`, without --trials")
        verdicts.append((JudgedVerdict if "judge" in stored else Verdict).from_json(stored, f"{path}:{number}"))
    return verdicts


def read_model(run_dir: Path, verdict: Verdict | None = None) -> RunModel:
    """A recording that is not the one that its verdict was given for is judged again."""
    recording = Recording(run_dir)
    model = RunModel(verdict or read_verdict(recording.path))
    sound = False
    with contextlib.suppress(DamagedRecording):
        for batch in recording.batches():
            model.feed(batch.events)
        sound = True
    if not sound or model.last_seq != model.verdict.usage.events:
        model.judge(audit(recording.path))
    return model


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
