"""A trial as its harness recorded it, whichever harness that is."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from observer.errors import InputError
from observer.evaluator import Gate, TrialVerdict
from observer.inputs import TooLarge, parse_json, read_limited

if TYPE_CHECKING:
    from observer.review.results.attempts import Attempt

RESULT_FILE = "observer.json"
_MAX_BYTES = 256 << 20


@dataclass(frozen=True)
class Report:
    """What our integration left with the result."""

    name: str = ""
    run_ids: Sequence[str] = ()
    runs_folder: str = ""
    verdict: TrialVerdict | None = None
    """Kept only if it is not a pass, because a pass does not count without its recording."""

    @classmethod
    def of(cls, stored: object) -> "Report":
        if not isinstance(stored, dict) or not isinstance(stored.get("runs"), list):
            return cls()
        verdict = None
        if stored.get("gate") != Gate.PASS:
            with contextlib.suppress(InputError):
                verdict = TrialVerdict.from_json(stored | {"commands": []})
        name, folder = (str(stored.get(key) or "") for key in ("trial", "runs_folder"))
        return cls(name, list(map(str, stored["runs"])), folder, verdict)


@dataclass(frozen=True, kw_only=True)
class Result:
    id: str
    job: str
    path: Path
    """The harness's own file or folder for the trial."""
    root: Path
    """The job's folder, near which the recordings are looked for."""
    reward: float | None
    meta: dict[str, str] = field(default_factory=dict)
    report: Report = Report()
    other_name: str = ""
    """The trial name that its containers have if no integration marked them."""
    error: str = ""
    """What went wrong, if the harness says that anything did."""
    unfinished: str = ""
    """Why the harness has no final result for the trial."""
    trajectories: Sequence[Path] = ()
    attempt: "Attempt | None" = None
    """Set for harnesses without hooks, whose runs may still have to be matched."""


def read_object(path: Path) -> dict[str, Any] | None:
    """Reads a file that holds a JSON object. Returns None if there is no such file."""
    try:
        if not path.is_file():
            return None
        if isinstance(data := parse_json(read_limited(path, _MAX_BYTES)), dict):
            return data
        cause = "it holds no JSON object"
    except TooLarge as error:
        cause = str(error)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check its permissions") from None
    except (ValueError, RecursionError):
        cause = "it is not JSON, or is cut short"
    raise InputError(f"cannot read {path}: {cause}; restore it as it was written")


def at(data: object, *keys: str) -> Any:
    """The value under these keys of nested objects, or None."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def texts(**facts: object) -> dict[str, str]:
    return {key: str(value) for key, value in facts.items() if isinstance(value, str | int) and value != ""}


def completion(value: object) -> float | None:
    """The value, if it is a number from 0 to 1. Like the harnesses, it takes one that is written as text."""
    with contextlib.suppress(ValueError, OverflowError):
        if isinstance(value, int | float | str) and 0 <= float(value) <= 1:
            return float(value)
    return None
