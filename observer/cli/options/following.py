"""What `tail` and `top` follow: an observer's runs, or recordings."""

import contextlib
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from observer.cli.options.choosing import choose_socket, names_a_trial
from observer.cli.options.connecting import Command, tls_options, with_options
from observer.client import Client, Tls
from observer.client.transport import quieten_grpc
from observer.errors import InputError
from observer.recording import EVENTS_FILE
from observer.recording.membership import summarized_trials
from observer.recording.search import find_runs
from observer.views.source import Live, NewsSource, Replay

_FOLLOWING = (
    click.argument("target", metavar="[SANDBOX|TRIAL|RUN_DIR]", required=False),
    click.option("--trial", metavar="ID", help="Only the runs of this trial, which need not have begun."),
    click.option(
        "--socket",
        metavar="PATH",
        help="The observer's socket, or HOST:PORT. Default: OBSERVER_SOCKET, or else the one that is running here.",
    ),
    tls_options,
)


@dataclass(frozen=True)
class Followed:
    target: str | None
    trial: str | None
    socket: str | None
    tls: Tls | None

    @functools.cached_property
    def run_dirs(self) -> list[Path] | None:
        """The recordings that the target names, or None if it names a live sandbox or trial."""
        if not (target := self.target):
            return None
        run_dirs = find_runs([Path(target)])
        # A container may share its name with some folder here, and the engine writes its name as /NAME.
        is_path = "/" in target.removeprefix("/") or target in (".", "..", EVENTS_FILE)
        return run_dirs if is_path or any(os.path.lexists(run_dir / EVENTS_FILE) for run_dir in run_dirs) else None

    @contextlib.contextmanager
    def open(self, *, skip_past: bool = False) -> Iterator[tuple[NewsSource, bool]]:
        """Yields the source of news, and whether it may hold several runs."""
        target, trial = self.target, self.trial
        if (run_dirs := self.run_dirs) is not None:
            if trial and not (run_dirs := [each for each in run_dirs if trial in summarized_trials(each)]):
                raise InputError(
                    f"no run in {target} belongs to the trial {trial}; `observer audit --trials` lists them"
                )
            yield Replay(run_dirs), len(run_dirs) > 1
            return
        if target and trial:
            raise InputError(f"--trial and the sandbox {target} each choose the runs; give one of them")
        quieten_grpc()
        address = self.socket or os.environ.get("OBSERVER_SOCKET") or choose_socket(target, trial)
        with Client(address, tls=self.tls) as client:
            if target and names_a_trial(client, target):
                target, trial = None, target
            yield Live(client, target, trial, skip_past), not target


def following_options(command: Command) -> Command:
    """Passes `followed: Followed`."""

    @functools.wraps(command)
    def wrapper(target: str | None, trial: str | None, socket: str | None, tls: Tls | None, **arguments: Any) -> Any:
        return command(followed=Followed(target, trial, socket, tls), **arguments)

    return with_options(wrapper, _FOLLOWING)
