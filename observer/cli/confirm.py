"""`observer confirm`: record that a finding is right."""

from typing import Any

import click

from observer.cli.options.deciding import decision_options, record
from observer.review.decisions import Action


@click.command("confirm")
@decision_options
def command(**options: Any) -> None:
    """Record that what a rule found in a trial is right. A confirmed suspicion counts as cheating.

    Recordings and verdicts stay as they are. PATH is the harness's results or the folder of runs.
    """
    record(Action.CONFIRM, **options)
