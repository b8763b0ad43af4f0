"""The verdicts that `run` and `watch` print at their end, and their exit status."""

import sys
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
        self.gates: dict[str, Gate] = {}
        """By run id."""
        self.has_missed_some = False
        """The command was interrupted, or a container may have gone unrecorded."""

    def collect(self, update: RunUpdate) -> None:
        if update.result and (update.result.is_first or update.run_id in self.gates):
            self.gates[update.run_id] = update.result.verdict.gate

    def report(self, status: int, *, check: bool) -> int:
        """Prints each verdict, and returns the status to exit with."""
        for run_id in sorted(self.gates):
            path = self.store.path / run_id
            try:
                print_verdict(self.store.verdict(run_id), sys.stderr)
                print(f"  recording  {printable(_short(path))}", file=sys.stderr)
            except ObserverError:
                if path.exists():
                    raise
                complain(f"{path} is no longer there")  # Retention took it, or the command moved it.
        self.store.require_all_saved()
        if not self.gates:
            complain("no sandbox was observed; check the selectors and DOCKER_HOST")
        gates = set(self.gates.values())
        if not gates or self.has_missed_some:
            gates.add(Gate.INCONCLUSIVE)
        return Gate.worst(gates).exit_code if check else status


def _short(path: Path) -> str:
    with suppress(OSError, ValueError):  # the command may have removed the working folder
        return str(path.relative_to(Path.cwd()))
    return str(path)
