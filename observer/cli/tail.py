"""`observer tail`: follow runs, a line at a time."""

import sys
from typing import Any

import click

from observer.cli.options.connecting import client_options
from observer.cli.options.following import open_source
from observer.cli.options.reading import kind_option
from observer.client import Client
from observer.rules import Severity
from observer.views.tail import TailFilter, tail


@click.command("tail")
@click.argument("target", metavar="[SANDBOX|RUN_DIR]", required=False)
@click.option("--trial", metavar="ID", help="Only the runs of this trial.")
@click.option("--new", is_flag=True, help="Leave out what happened before now.")
@click.option("--all", "noise", is_flag=True, help="Also show loaders, failed searches, caches, polling and samples.")
@click.option("--findings", "only_findings", is_flag=True, help="Only findings and verdicts.")
@click.option("--commands", "only_commands", is_flag=True, help="Only the agent's commands, findings and verdicts.")
@kind_option
@click.option(
    "--severity",
    type=click.Choice([severity.value for severity in Severity], case_sensitive=False),
    default="note",
    help="The least that a finding needs.",
)
@click.option("--step", type=click.IntRange(min=1), metavar="N", help="Only this step.")
@click.option("--pid", type=click.IntRange(min=1), metavar="PID", help="Only this process.")
@click.option("--grep", "text", default="", metavar="TEXT", help="Only lines with this text, in any letter case.")
@click.option("--json", "json_lines", is_flag=True, help="Print JSON Lines.")
@client_options
def command(
    client: Client,
    target: str | None,
    trial: str | None,
    new: bool,
    kinds: tuple[str, ...],
    severity: str,
    json_lines: bool,
    **wanted: Any,
) -> None:
    """Print what sandboxes do and what the rules find, live or from a recording.

    With no argument it follows every run of the observer until interrupted. With a sandbox's name, id or run id, it
    ends when that run does.
    """
    source, several = open_source(client, target, trial, new)
    chosen = TailFilter(kinds=frozenset(kinds), severity=Severity(severity), **wanted)
    tail(source, chosen, sys.stdout, json_lines=json_lines, named=several)
