"""The last words of `run` and `watch`."""

import sys
from contextlib import suppress
from pathlib import Path

from observer.cli.messages import complain
from observer.errors import ObserverError
from observer.evaluator import Gate, Verdict
from observer.store import Run
from observer.store.run import DiskError
from observer.text import printable
from observer.views.verdict import print_verdict


class Outcome:
    """Collects the runs of one command."""

    def __init__(self) -> None:
        self.runs: list[Run] = []

    def judged(self, run: Run, verdict: Verdict) -> None:
        self.runs.append(run)

    def report(self, status: int, *, check: bool) -> int:
        """Prints each verdict, and returns the status to exit with."""
        gates = set()
        for run in sorted(self.runs, key=lambda run: run.id):
            if run.saved and not run.path.exists():  # retention took it, or the command moved it
                complain(f"{run.path} is no longer there")
            with suppress(DiskError):
                verdict = run.verdict()  # a mark may have revised it
                print_verdict(verdict, sys.stderr)
                print(f"  recording  {printable(_short(run.path))}", file=sys.stderr)
            gates.add(run.progress.gate)
        if unsaved := [run for run in self.runs if not run.saved]:
            raise ObserverError(f"{unsaved[0].path} could not be written in full; free some space on its disk")
        if not self.runs:
            complain("no sandbox was observed; check the selectors and DOCKER_HOST")
        return Gate.worst(gates or [Gate.INCONCLUSIVE]).exit_code if check else status


def _short(path: Path) -> str:
    with suppress(OSError, ValueError):  # the command may have removed the working folder
        return str(path.relative_to(Path.cwd()))
    return str(path)
