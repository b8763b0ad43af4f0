"""Runs the `observer` command in another process, as a user would."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from observer.errors import InputError, ObserverError
from observer.sandboxes.invoker import invoker

_SECONDS_TO_STOP = 60


def give_to_invoker(folder: Path) -> None:
    """Gives a folder to the user who ran sudo, since the observer reads and writes there with that user's rights."""
    if user := invoker():
        for path in [*folder.rglob("*"), folder]:
            os.chown(path, user.uid, user.gid)


@contextmanager
def observer_process(
    arguments: list[str], log: Path, cwd: Path, stdin: int = subprocess.DEVNULL
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs `observer`. When the block ends, its process group is ended, with whatever a sandbox left."""
    with log.open("xb") as output:
        command = [sys.executable, "-P", "-m", "observer", *arguments]
        process = subprocess.Popen(command, stdin=stdin, stdout=output, stderr=output, cwd=cwd, start_new_session=True)
    with process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            try:
                process.wait(_SECONDS_TO_STOP)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)


def failure(process: subprocess.Popen[bytes], log: Path) -> ObserverError:
    """The error with which the process ended."""
    kind = InputError if process.returncode == InputError.exit_code else ObserverError
    return kind(log.read_text(errors="replace").strip().removeprefix("observer: "))
