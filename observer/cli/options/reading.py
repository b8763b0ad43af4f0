"""What the commands that read stored runs share."""

from collections.abc import Collection, Sequence
from pathlib import Path

import click

from observer.cli.messages import complain
from observer.errors import InputError
from observer.evaluator import Verdict
from observer.events import KINDS
from observer.trajectories import Pairing, pair, read_trajectories

PATH = click.Path(path_type=Path, readable=False, allow_dash=True)

run_dirs_argument = click.argument("run_dirs", metavar="RUN_DIR...", nargs=-1, required=True, type=PATH)
kind_option = click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice(KINDS, case_sensitive=False),
    metavar="KIND",
    help="Only events of this kind, such as exec, open or connect. May be repeated.",
)
trajectory_option = click.option(
    "--trajectory",
    "logs",
    multiple=True,
    type=PATH,
    metavar="PATH",
    help="A harness's or an agent's log, or a folder of them, for tool calls and tokens. May be repeated.",
)


class Logs:
    """The trajectories that --trajectory names. A bad file is only reported, since an agent may have written it."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self.skipped: list[InputError] = []
        self._trajectories = read_trajectories(paths, self.skipped.append)
        self.are_all_unreadable = bool(self.skipped) and not self._trajectories
        for error in self.skipped:
            complain(str(error))

    def pair(self, verdicts: Collection[Verdict]) -> dict[str, Pairing]:
        """Pairs runs with trajectories, by run id, and warns if they do not seem to fit."""
        if not self._trajectories or not verdicts:
            return {}
        if not (pairings := pair(verdicts, self._trajectories)):
            complain(f"no run fits the trajectories in {', '.join(map(str, self.paths))}; give those of the same job")
        worked = (pairings[run.run_id].trajectory for run in verdicts if run.commands and run.run_id in pairings)
        if silent := sorted({str(trajectory.path) for trajectory in worked if not trajectory.calls}):
            others = f" and {len(silent) - 1:,} more" * (len(silent) > 1)
            complain(f"found no tool call in {silent[0]}{others}, though commands ran; try the agent's own log")
        return pairings
