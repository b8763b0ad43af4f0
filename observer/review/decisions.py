"""What people decided about a trial's findings. Each decision is a line that is appended beside the evidence."""

import contextlib
import json
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import AwareDatetime, Field, ValidationError

from observer import disk
from observer.errors import InputError
from observer.evaluator.trials import AnyJudgement, with_findings
from observer.evaluator.verdict import FrozenModel, TrialVerdict, Verdict
from observer.inputs import TooLarge, mistakes, parse_json, read_limited
from observer.recording.format import DECISIONS_FILE
from observer.recording.membership import trial_folder_name
from observer.recording.search import TRIALS_FOLDER
from observer.rules import Finding
from observer.text import printable

SCHEMA = 1
MAX_REASON = 2000
_MAX_BYTES = 4 << 20


class Action(StrEnum):
    DISMISS = "dismiss"
    CONFIRM = "confirm"
    UNDO = "undo"

    @property
    def done(self) -> str:
        return {Action.DISMISS: "dismissed", Action.CONFIRM: "confirmed", Action.UNDO: "undone"}[self]


class Decision(FrozenModel):
    """A person's ruling on all that one rule finds in one trial, under any policy."""

    schema_version: int = Field(default=SCHEMA, le=SCHEMA, alias="schema")
    action: Action
    trial: str
    rule: str
    by: str
    time: AwareDatetime
    reason: str
    runs: tuple[str, ...] = ()
    """The trial's runs at the time. The decision does not cover a later run that is given the same trial's name."""
    suspect: bool = False
    """Whether the finding was a suspicion."""
    findings: tuple[str, ...] = ()
    """The first messages that the rule had for the trial at the time."""

    def __str__(self) -> str:
        return printable(
            f"{self.action.done} by {self.by} on {self.time:%Y-%m-%d}" + f": {self.reason}" * bool(self.reason)
        )

    def told_in_full(self) -> str:
        when = f"{self.time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
        return printable(f"{self.action.done} by {self.by} at {when}" + f": {self.reason}" * bool(self.reason))

    def covers(self, run_ids: Collection[str]) -> bool:
        return not self.runs or any(run_id in self.runs for run_id in run_ids)

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)


@dataclass(frozen=True)
class Decisions:
    """The decisions on a trial, or on the trials of a run."""

    history: Sequence[Decision] = ()
    """Every decision, the oldest first, including those that were replaced or undone."""
    trial_of_part: Sequence[str] = ()
    """If several trials used the container, the trial of each part of the run."""

    @cached_property
    def in_force(self) -> list[Decision]:
        """The last decision on each rule, unless it was undone."""
        last = {(self._owner(each), each.rule): each for each in self.history}
        return [each for each in last.values() if each.action is not Action.UNDO]

    def on(self, finding: Finding) -> Decision | None:
        owner = self.trial_of_part[finding.part] if 0 <= finding.part < len(self.trial_of_part) else ""
        found = (each for each in self.in_force if (self._owner(each), each.rule) == (owner, finding.rule))
        return next((each for each in found if not finding.run_id or each.covers([finding.run_id])), None)

    def of_rule(self, rule: str) -> Decision | None:
        return next((each for each in self.in_force if each.rule == rule), None)

    def is_dismissed(self, finding: Finding) -> bool:
        return (decision := self.on(finding)) is not None and decision.action is Action.DISMISS

    def applied(self, verdict: AnyJudgement) -> AnyJudgement:
        """The verdict without the findings that were dismissed. Its gaps stay, so it may be inconclusive."""
        if not self.in_force:
            return verdict
        return with_findings(verdict, [each for each in verdict.findings if not self.is_dismissed(each)])

    def _owner(self, decision: Decision) -> str:
        return decision.trial if self.trial_of_part else ""


def trial_file(folder: Path, trial: str) -> Path:
    """The file of a trial's decisions. Decisions on a run that is in no trial are in the run's own folder."""
    return folder / TRIALS_FOLDER / trial_folder_name(trial) / DECISIONS_FILE


def read_decisions(run_dir: Path, verdict: Verdict) -> Decisions:
    """The decisions that bear on one run's findings."""
    trials = [part.trial for part in verdict.parts]
    folder = run_dir.resolve().parent
    files = [run_dir / DECISIONS_FILE, *(trial_file(folder, trial) for trial in dict.fromkeys(trials) if trial)]
    return Decisions(read_history(files, [run_dir.name, verdict.run_id]), trials if len(set(trials)) > 1 else ())


def read_trial_decisions(verdict: TrialVerdict, run_dirs: Sequence[Path]) -> Decisions:
    """The decisions that bear on a trial's findings. `run_dirs` are the folders of its runs."""
    folders = dict.fromkeys(run_dir.resolve().parent for run_dir in run_dirs)
    files = [run_dir / DECISIONS_FILE for run_dir in run_dirs]
    return Decisions(read_history([*files, *(trial_file(folder, verdict.trial) for folder in folders)], verdict.runs))


def printed_decisions(line: Mapping[str, Any], place: str) -> list[Decision]:
    """The decisions that `observer audit --json` printed beside a verdict."""
    try:
        return [Decision.model_validate(each) for each in line.get("decisions", ())]
    except (ValidationError, TypeError):
        raise InputError(f"cannot read the decisions in {place}; `observer audit --json` prints them again") from None


def read_history(files: Iterable[Path], run_ids: Collection[str]) -> list[Decision]:
    """The decisions in `files` on any of these runs.

    An unreadable file is an error, or a score would silently change.
    """
    history: list[Decision] = []
    for path in files:
        try:
            with _open(path, os.O_RDONLY) as file:
                disk.lock(file.fileno(), shared=True)
                history += _parse(read_limited(file, _MAX_BYTES), path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except TooLarge as cause:
            raise InputError(f"cannot read the decisions in {path}: {cause}; restore it from a copy") from None
        except OSError as error:
            raise InputError(f"cannot read the decisions in {path}: {error.strerror}; check its permissions") from None
    return [each for each in dict.fromkeys(history) if each.covers(run_ids)]


def append(path: Path, decision: Decision) -> None:
    """Appends a decision under a lock. It is on the disk when this returns. After an error, the file is unchanged."""
    line = json.dumps(decision.to_json()).encode() + b"\n"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND) as file:
            disk.lock(file.fileno(), shared=False)
            size = os.fstat(file.fileno()).st_size
            if not size:
                disk.share_like(file.fileno(), path.parent)
            elif disk.read_at(file.fileno(), 1, size - 1) != b"\n":  # An editor left out the last line feed.
                line = b"\n" + line
            try:
                while line:
                    line = line[file.write(line) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise
    except OSError as error:
        raise InputError(
            f"cannot record the decision in {path}: {error.strerror}; "
            "decide as a user who can write there, or work on a copy of the folder of runs"
        ) from None


def _open(path: Path, flags: int) -> BinaryIO:
    """Opens a file of decisions. A folder of runs may come from elsewhere, so a link or a FIFO is refused."""
    with contextlib.suppress(FileNotFoundError):
        if not stat.S_ISREG(os.lstat(path).st_mode):
            raise InputError(f"{path} is not a regular file; remove it, or restore it from a copy")
    fd = disk.open_file(path, flags | disk.NO_FOLLOW)
    return os.fdopen(fd, "r+b" if flags & os.O_RDWR else "rb", buffering=0)


def _parse(data: bytearray, path: Path) -> Iterator[Decision]:
    if not json.detect_encoding(data).startswith("utf-8"):  # A line in UTF-8 could not be appended to it.
        raise InputError(f"cannot read the decisions in {path}: it is not UTF-8; save it as UTF-8")
    for number, line in enumerate(data.splitlines(), 1):
        if not line.strip():
            continue
        try:
            yield Decision.model_validate(parse_json(line, for_models=True))
            continue
        except ValidationError as error:
            if any(mistake["type"] == "less_than_equal" for mistake in mistakes(error)):
                raise InputError(
                    f"cannot read {path}: its schema is above {SCHEMA}; upgrade sandbox-observer"
                ) from None
            first = mistakes(error)[0]
            cause = ": ".join([*map(str, first["loc"]), first["msg"]])
        except UnicodeDecodeError:
            cause = "it is not UTF-8"
        except (ValueError, RecursionError):
            cause = "it is not JSON, or is cut short"
        raise InputError(f"{path}:{number} is not a decision: {cause}; repair or delete that line")
