"""`observer dismiss`: record that a finding is a false alarm."""

from typing import Any

import click

from observer.cli.options.deciding import decision_options, record
from observer.review.decisions import Action


@click.command("dismiss")
@decision_options
def command(**options: Any) -> None:
    """Record that what a rule found in a trial is a false alarm.

    The review then judges the trial without those findings. Recordings and verdicts stay as they are, and a trial
    whose evidence is missing still needs a rerun. PATH is the harness's results or the folder of runs.
    """
    record(Action.DISMISS, **options)
