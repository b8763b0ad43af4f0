"""`observer tail`: follow runs, a line at a time."""

import sys
import time
from typing import Any

import click

from observer.cli.options.following import Followed, following_options
from observer.cli.options.reading import kind_option
from observer.errors import InputError
from observer.rules import Actor, Phase, Severity
from observer.views.tail import TailFilter, tail


@click.command("tail")
@click.option("--new", is_flag=True, help="Leave out what happened before now.")
@click.option("--all", "noise", is_flag=True, help="Also show loaders, failed searches, caches, polling and samples.")
@click.option("--findings", "only_findings", is_flag=True, help="Only findings and verdicts.")
@click.option("--commands", "only_commands", is_flag=True, help="Only the agent's commands, findings and verdicts.")
@kind_option
@click.option(
    "--severity",
    type=click.Choice([severity.value for severity in Severity], case_sensitive=False),
    default="note",
    help="Only findings of at least this severity.",
)
@click.option(
    "--phase",
    "phases",
    type=click.Choice([phase.value for phase in Phase], case_sensitive=False),
    multiple=True,
    help="Only what happens in this phase. May be repeated.",
)
@click.option(
    "--actor",
    "actors",
    type=click.Choice([actor.value for actor in Actor], case_sensitive=False),
    multiple=True,
    help="Only what this actor's processes do. May be repeated.",
)
@click.option("--step", type=click.IntRange(min=1), metavar="N", help="Only this step.")
@click.option("--pid", type=click.IntRange(min=1), metavar="PID", help="Only this process.")
@click.option("--grep", "text", default="", metavar="TEXT", help="Only lines with this text, in any letter case.")
@click.option("--json", "json_lines", is_flag=True, help="Print JSON Lines.")
@following_options
def command(
    followed: Followed,
    new: bool,
    kinds: tuple[str, ...],
    phases: tuple[str, ...],
    actors: tuple[str, ...],
    severity: str,
    json_lines: bool,
    **wanted: Any,
) -> None:
    """Print what sandboxes do and what the rules find, live or from a recording.

    It finds a running `watch`, `run` or `daemon` by itself. With no argument, or a trial's name, it follows runs until
    interrupted. With a sandbox's name, id or run id, it ends when that run does.
    """
    if new and followed.run_dirs is not None:
        raise InputError(f"{followed.target} is a recording, and --new is for live runs; drop it")
    # Phases and actors follow from a run's whole past, so with those filters the past is read but not shown.
    needs_past = bool(phases or actors)
    chosen = TailFilter(
        kinds=frozenset(kinds),
        phases=frozenset(map(Phase, phases)),
        actors=frozenset(map(Actor, actors)),
        severity=Severity(severity),
        since=time.time() if new and needs_past else 0,
        **wanted,
    )
    with followed.open(skip_past=new and not needs_past) as (source, several):
        tail(source, chosen, sys.stdout, json_lines=json_lines, named=several)
