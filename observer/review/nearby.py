"""Looks for the folder of runs that goes with a harness's results."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from observer.recording import EVENTS_FILE
from observer.recording.search import TRIALS_FOLDER

DEFAULT_FOLDER = "observer-runs"
DAEMONS_FOLDER = Path("/var/lib/sandbox-observer")
_LEVELS = 3
_OF_A_HARBOR_TRIAL = ("agent", "verifier", "artifacts")
_ENTRIES_TRIED = 10


def folders_near(results: Path) -> Iterator[Path]:
    """Folders of runs in `results` or beside it, up to three levels above. Those with the default name come first.

    It never looks inside a trial's folder, where an agent may have been able to write.
    """
    places = [results, *itertools.islice(Path(os.path.abspath(results)).parents, _LEVELS)]
    yield from filter(_holds_runs, (place / DEFAULT_FOLDER for place in places))
    for place in places:
        yield from filter(_holds_runs, sorted(_entries(place)))
    yield from filter(_holds_runs, [*places, Path(DEFAULT_FOLDER), DAEMONS_FOLDER])


def _holds_runs(folder: Path) -> bool:
    if any(os.path.lexists(folder / name) for name in _OF_A_HARBOR_TRIAL):
        return False
    if os.path.isdir(folder / TRIALS_FOLDER):
        return True
    return any(os.path.lexists(child / EVENTS_FILE) for child in itertools.islice(_entries(folder), _ENTRIES_TRIED))


def _entries(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        yield from (folder / entry.name for entry in entries if entry.is_dir())
