"""The names in a folder of runs, and the errors of using them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from observer.errors import ObserverError
from observer.recording import EVENTS_FILE, POLICY_FILE, SUMMARY_FILE, VERDICT_FILE
from observer.recording.search import TRIALS_FOLDER

DELIVERED_FILE = "delivered"
RUN_FILES = (EVENTS_FILE, POLICY_FILE, SUMMARY_FILE, DELIVERED_FILE, VERDICT_FILE)


class DiskError(ObserverError):
    """A run's folder cannot be read or written."""


class RunInUse(DiskError):
    """Another observer is writing the run."""


def is_run_id(name: str) -> bool:
    is_component = name.isprintable() and "/" not in name and 0 < len(name.encode()) <= 200
    return is_component and not name.startswith(".") and name != TRIALS_FOLDER


@contextlib.contextmanager
def disk_errors(path: Path) -> Iterator[None]:
    """Turns what the system says about a run's folder into a message for people."""
    try:
        yield
    except BlockingIOError:
        raise RunInUse(f"{path} is being written by another observer; ask that one") from None
    except OSError as error:
        raise DiskError(f"cannot use {path}: {error.strerror}; check the folder and its disk") from None
