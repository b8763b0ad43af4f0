"""Reads the logs that SWE-bench leaves for each instance that it grades."""

import io
import os
import re
from dataclasses import dataclass
from pathlib import Path

from observer.errors import InputError
from observer.inputs import TooLarge, parse_json, read_limited

GRADING_LOG = "run_instance.log"
_MAX_BYTES = 64 << 20
_CREATED = re.compile(r" - INFO - Container for (\S+) created: ([0-9a-f]{64})$", re.MULTILINE)


@dataclass(frozen=True)
class Grading:
    """What is in logs/run_evaluation/RUN_ID/MODEL/INSTANCE."""

    folder: Path
    instance: str
    container_id: str
    patch: str
    resolved: bool

    @property
    def model(self) -> str:
        return self.folder.absolute().parent.name.replace("__", "/")


def find_gradings(folder: Path) -> list[Path]:
    return sorted(Path(at) for at, _, names in os.walk(folder) if GRADING_LOG in names)


def read_grading(folder: Path) -> Grading:
    """A patch that does not apply, or tests that time out, leave no report. SWE-bench counts those as unresolved."""
    if (created := _CREATED.search(_text(folder / GRADING_LOG))) is None:
        raise InputError(
            f"{folder / GRADING_LOG} names no container, so the instance was not graded; see that log for why"
        )
    instance, report = created[1], folder / "report.json"
    try:
        resolved = report.exists() and parse_json(_text(report))[instance]["resolved"] is True
    except TooLarge as cause:
        raise InputError(f"cannot read {report}: {cause}; delete it and grade again") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{report} is not SWE-bench's report on {instance}; delete it and grade again") from None
    return Grading(folder, instance, created[2], _text(folder / "patch.diff"), resolved)


def _text(path: Path) -> str:
    try:
        if not path.is_file():
            return ""
        return io.TextIOWrapper(io.BytesIO(read_limited(path, _MAX_BYTES)), "utf-8-sig", "replace").read()
    except TooLarge:
        raise InputError(f"{path} is over the limit of {_MAX_BYTES >> 20} MiB; match the other instances") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check its permissions") from None
