"""`observer digest`: a run in a few pages, for a language model."""

import sys
from pathlib import Path

import click

from observer.cli.options.reading import PATH
from observer.judge.digest import DEFAULT_BUDGET, MIN_BUDGET, digest
from observer.views.stored import read_model


@click.command("digest")
@click.argument("run_dir", type=PATH)
@click.option(
    "--budget",
    type=click.IntRange(min=MIN_BUDGET),
    default=DEFAULT_BUDGET,
    show_default=True,
    metavar="BYTES",
    help="The most to print.",
)
def command(run_dir: Path, budget: int) -> None:
    """Summarize a run for any LLM judge: its steps, failures, recoveries and leaks, with event numbers."""
    sys.stdout.buffer.write(digest(read_model(run_dir), budget).text.encode())
