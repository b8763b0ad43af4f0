"""The verdicts that `run` and `watch` print at their end, and their exit status."""

import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from observer.cli.messages import complain
from observer.errors import ObserverError
from observer.evaluator import Gate
from observer.store import RunStore, RunUpdate
from observer.text import printable
from observer.views.verdict import print_verdict


class RunCollector:
    """Collects the runs of one command."""

    def __init__(self, store: RunStore) -> None:
        self.store = store
        self.started = time.time()
        self.gates: dict[str, Gate] = {}
        """The gate of each finished run, by run id."""
        self.has_left_setup = False
        """Whether any run has left the setup phase."""
        self.has_missed_some = False
        """The command was interrupted, or a container may have gone unrecorded."""

    def collect(self, update: RunUpdate) -> None:
        if update.result and (update.result.is_first or update.run_id in self.gates):
            self.gates[update.run_id] = update.result.verdict.gate
            self.has_left_setup |= any(part.left_setup for part in update.result.verdict.parts)

    def report(self, status: int, *, check: bool) -> int:
        """Prints each verdict, and returns the status to exit with."""
        self.print_verdicts()
        self.store.require_all_saved()
        return self.exit_status(status, check=check)

    def print_verdicts(self) -> None:
        for run_id in sorted(self.gates):
            path = self.store.path / run_id
            try:
                print_verdict(verdict := self.store.verdict(run_id), sys.stderr)
                if trials := [part.trial for part in verdict.parts if part.trial and part.trial not in run_id]:
                    print(f"  trial      {printable(', '.join(dict.fromkeys(trials)))}", file=sys.stderr)
                print(f"  recording  {printable(shortened(path))}", file=sys.stderr)
            except ObserverError:
                if path.exists():
                    raise
                complain(f"{path} is no longer there")  # Retention deleted the run, or the command moved it.

    def exit_status(self, status: int, *, check: bool, more_gates: Iterable[Gate] = ()) -> int:
        gates = {*self.gates.values(), *more_gates}
        if not self.gates or self.has_missed_some:
            gates.add(Gate.INCONCLUSIVE)
        return Gate.worst(gates).exit_code if check else status


def shortened(path: Path) -> str:
    with suppress(OSError, ValueError):  # the command may have removed the working folder
        return str(path.relative_to(Path.cwd()))
    return str(path)
