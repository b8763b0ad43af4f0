"""What `tail` and `top` follow: an observer's runs, or recordings."""

import os
from pathlib import Path

from observer.client import Client
from observer.errors import InputError
from observer.recording import EVENTS_FILE
from observer.recording.search import find_runs
from observer.views.source import Live, NewsSource, Replay


def open_source(
    client: Client, target: str | None, trial: str | None, skip_past: bool = False
) -> tuple[NewsSource, bool]:
    """The source, and whether it may hold several runs."""
    run_dirs = find_runs([Path(target)]) if target else []
    # A container may share its name with some folder here, and the engine writes its name as /NAME.
    is_path = target and ("/" in target.removeprefix("/") or target in (".", "..", EVENTS_FILE))
    if not is_path and not any(os.path.lexists(run_dir / EVENTS_FILE) for run_dir in run_dirs):
        if target and trial:
            raise InputError(f"--trial and the sandbox {target} each choose the runs; give one of them")
        return Live(client, target, trial, skip_past), not target
    if trial or skip_past:
        raise InputError(f"{target} is a recording, and {'--trial' if trial else '--new'} is for live runs; drop it")
    return Replay(run_dirs), len(run_dirs) > 1
