"""`observer digest`: a run in a few pages, for a language model."""

import sys
from pathlib import Path

import click

from observer.cli.options.reading import PATH
from observer.judge.digest import DEFAULT_BUDGET, MIN_BUDGET
from observer.judge.work import whole_digest
from observer.recording import Recording
from observer.review.decisions import read_decisions
from observer.views.stored import read_model


@click.command("digest")
@click.argument("run_dir", type=PATH)
@click.option(
    "--budget",
    type=click.IntRange(min=MIN_BUDGET),
    default=DEFAULT_BUDGET,
    show_default=True,
    metavar="BYTES",
    help="The digest's greatest size.",
)
def command(run_dir: Path, budget: int) -> None:
    """Summarize a run for a judge model: its commands, failures, leaks, lineage and diffs, with event numbers."""
    model = read_model(run_dir)
    decisions = read_decisions(Recording(run_dir).path, model.verdict).in_force
    sys.stdout.buffer.write(whole_digest(run_dir, model, budget, decisions).text.encode())
